#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "communicator/mpi_support.hpp"
#include "messaging/polling.hpp"
#include "mpi/attributes.hpp"
#include "mpi/communicators/group.hpp"

namespace halyard::communicator {
struct MeetingPlace;
}

namespace halyard::mpi {

class SendBuffer;
struct Session;
struct Topology;

struct Comm : Attachments, std::enable_shared_from_this<Comm> {
  /// Binds the native communicator. Call once, before any use.
  void become(Communicator made);
  /// Takes up the thread level of its session, or else the world's.
  void follow_thread_level();
  /// With a fatal handler, any death in the job fails this communicator, and so ends the process.
  void set_errhandler(MPI_Errhandler handler);

  [[nodiscard]] Culprit as_culprit() const { return {.comm = handle, .handler = errhandler}; }

  [[nodiscard]] bool is_inter() const { return remote_group != nullptr; }

  MPI_Comm handle = MPI_COMM_NULL;
  Communicator native;
  detail::Object* target = nullptr;
  /// As `target`, but null for an inter-communicator, so that a collective needs only one test.
  detail::Object* intra_target = nullptr;
  int rank = 0;
  int size = 0;
  /// Messages name `peers` ranks, which are those of `native` from `first_peer` on. For an
  /// inter-communicator that is the remote group.
  int peers = 0;
  int first_peer = 0;
  detail::OwnSends own_sends{};
  std::shared_ptr<const RankSet> group;
  std::shared_ptr<const RankSet> remote_group;
  /// That of the job of `native`.
  std::shared_ptr<const communicator::MeetingPlace> place;
  /// An id that is the same on all ranks, and unlikely to equal another communicator's.
  std::size_t lineage = 0;
  std::size_t children = 0;
  /// Counted apart, because after a failure the ranks may differ in `children`.
  std::size_t shrinks = 0;
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;
  /// Null if it has none. Duplicates share it.
  std::shared_ptr<const Topology> topology;
  /// Null unless it stems from a session.
  std::shared_ptr<Session> session;
  /// For buffered sends. Null unless one is attached.
  std::shared_ptr<SendBuffer> send_buffer;
  // Counts live requests under the request table's lock, which is cheaper than a shared_ptr each.
  std::size_t requests = 0;
  /// Points to this communicator if it was freed while it had requests.
  std::shared_ptr<Comm> kept_for_requests;
};

extern constinit Table<MPI_Comm, std::shared_ptr<Comm>> communicators;

inline Comm& comm_of(MPI_Comm handle) {
  Comm& comm = *communicators[handle];
  if (comm.target == nullptr)
    fail(MPI_ERR_COMM, "the communicator's MPI_Comm_idup is not complete");
  return comm;
}

inline Comm& intra_comm_of(MPI_Comm handle) {
  Comm& comm = comm_of(handle);
  if (comm.is_inter()) fail(MPI_ERR_COMM, "this function takes no inter-communicator");
  return comm;
}

/// A target for polling the worker, which all communicators share.
inline detail::Object& worker() { return *communicators[MPI_COMM_SELF]->target; }

void open_communicators(Communicator everyone);
void close_communicators();

/// Returns MPI_COMM_NULL if `color` is MPI_UNDEFINED.
MPI_Comm split(Comm& parent, int color, int key);
MPI_Comm shrink(Comm& parent);

/// For a receive from any source that is interrupted; see `detail::Interrupted`.
Fault interruption_in(const Comm& comm, int error_class);

}  // namespace halyard::mpi
