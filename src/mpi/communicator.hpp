#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "collective/bare.hpp"
#include "mpi/attributes.hpp"
#include "mpi/group.hpp"

namespace halyard::mpi {

struct Axis {
  int length = 1;
  bool is_periodic = false;
};

struct Comm : Attachments, std::enable_shared_from_this<Comm> {
  /// Once, before any use.
  void become(Communicator made);

  [[nodiscard]] Culprit as_culprit() const { return {.comm = handle, .handler = errhandler}; }

  MPI_Comm handle = MPI_COMM_NULL;
  Communicator native;
  detail::Object* target = nullptr;
  int rank = 0;
  int size = 0;
  std::shared_ptr<const Group> group;
  /// The same on all its ranks, and unlikely to be another's.
  std::size_t lineage = 0;
  std::size_t children = 0;
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;
  std::optional<std::vector<Axis>> grid;
};

extern constinit Table<MPI_Comm, std::shared_ptr<Comm>> communicators;

inline Comm& comm_of(MPI_Comm handle) {
  Comm& comm = *communicators[handle];
  if (comm.target == nullptr)
    fail(MPI_ERR_COMM, "the communicator's MPI_Comm_idup is not complete");
  return comm;
}

void open_communicators(Communicator everyone);
void close_communicators();

/// MPI_COMM_NULL for MPI_UNDEFINED.
MPI_Comm split(Comm& parent, int color, int key);

}  // namespace halyard::mpi
