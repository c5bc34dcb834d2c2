#pragma once

#include <functional>

#include "mpi/communicators/communicator.hpp"
#include "mpi/communicators/processes.hpp"

// What the functions that make communicators share.

namespace halyard::mpi {

/// The `lineage` of the parent's child of that number.
std::size_t descendant_of(const Comm& parent, std::size_t number);
/// It has no handle yet, and has the parent's error handler, session and job.
std::shared_ptr<Comm> child_of(const Comm& parent, std::size_t lineage);
/// For a communicator that is made by a collective of all the parent's ranks.
std::shared_ptr<Comm> next_child_of(Comm& parent);
MPI_Comm publish_comm(const std::shared_ptr<Comm>& comm, Communicator native);

/// A tag for a meeting place, from a digest that all who meet have.
inline int tag_from(std::size_t digest) { return static_cast<int>(digest % INT32_MAX); }

/// Makes an inter-communicator of `local` and another group; see `communicator::Side`.
MPI_Comm bridge_from(const Comm& local, int leader,
                     std::function<communicator::Swap()> reach_other_leader);

/// Frees a communicator as MPI_Comm_free does, also if `last_words`, which may be null, fails.
void free_comm(MPI_Comm* handle, error_code (*last_words)(Comm&));

}  // namespace halyard::mpi
