#pragma once

#include "mpi/messages/data.hpp"
#include "mpi/messages/request.hpp"
#include "mpi/messages/status.hpp"

// The operations that send and receive a message.

namespace halyard::mpi {

/// Up to this size, programs count on a send to complete whether or not it is ever received.
inline constexpr std::size_t kBuffered = std::size_t{16} << 10U;

struct Sending {
  using Result = void;

  Sending(const void* buffer, MPI_Count count, MPI_Datatype type, int destination, int its_tag,
          MPI_Comm handle, Protocol its_protocol)
      : comm{comm_of(handle)},
        data{buffer, count, type, Gaps::streamed},
        rank{destination},
        tag{its_tag},
        protocol{its_protocol} {
    if (has_peer()) check_rank(rank, comm.peers, "the destination");
    checked_count(tag, "the tag", MPI_ERR_TAG);
  }

  [[nodiscard]] bool has_peer() const { return rank != MPI_PROC_NULL; }

  [[nodiscard]] detail::TaggedSendDescriptor prepare() const {
    data.load();
    return {comm.target, data.view(), comm.first_peer + rank, tag, {}, protocol};
  }

  // A small send to a rank that has left is no error: a moment earlier it would have succeeded.
  void finish(const detail::RequestOf<Result>& request, MPI_Status* /*status*/) const {
    if (request.error &&
        (request.error != Error::peer_closed || finalize_policy() == FinalizePolicy::send))
      check(request.error);
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const {
    return protocol == Protocol::automatic && data.view().size() <= kBuffered
               ? FinalizePolicy::small_send
               : FinalizePolicy::send;
  }

  Comm& comm;
  Packed data;
  int rank;
  int tag;
  Protocol protocol;
};

/// Which messages a receive or a probe takes.
struct Wanted {
  Wanted(int its_source, int its_tag, MPI_Comm handle)
      : comm{comm_of(handle)}, source{its_source}, tag{its_tag} {
    if (has_peer() && source != MPI_ANY_SOURCE) check_rank(source, comm.peers, "the source");
    if (tag != MPI_ANY_TAG) checked_count(tag, "the tag", MPI_ERR_TAG);
  }

  [[nodiscard]] bool has_peer() const { return source != MPI_PROC_NULL; }

  [[nodiscard]] detail::TaggedReceiveDescriptor into(MutableView data) const {
    static_assert(MPI_ANY_SOURCE == any_source);
    return {.target = comm.target,
            .data = data,
            .rank = source == MPI_ANY_SOURCE ? source : comm.first_peer + source,
            .tag = tag == MPI_ANY_TAG ? any_tag : tag,
            .truncates = true,
            .own_sends = comm.own_sends};
  }

  Comm& comm;
  int source;
  int tag;
};

/// Fills the status, and throws if the message was truncated.
inline void report_received(const Status& found, int source, std::size_t room, MPI_Status* status) {
  describe(status, source, found.tag, static_cast<MPI_Count>(std::min(found.size, room)));
  if (found.size <= room) [[likely]]
    return;
  fail(MPI_ERR_TRUNCATE, "the message with tag ", found.tag, " from rank ", source, " has ",
       found.size, " bytes, but the buffer has ", room);
}

inline void deliver(const Status& found, int source, const Packed& data, MPI_Status* status) {
  const std::size_t room = data.view().size();
  if (data.has_copy()) [[unlikely]]
    data.store(std::min(found.size, room));
  report_received(found, source, room, status);
}

inline FinalizePolicy finalize_policy_of(const Packed& received) {
  return received.has_copy() ? FinalizePolicy::packed_receive : FinalizePolicy::nothing;
}

struct Receiving : Wanted {
  using Result = Status;

  Receiving(void* buffer, MPI_Count count, MPI_Datatype type, int from, int its_tag,
            MPI_Comm handle)
      : Wanted{from, its_tag, handle}, data{buffer, count, type, Gaps::streamed} {}

  [[nodiscard]] detail::TaggedReceiveDescriptor prepare() const { return into(data.view()); }

  void finish(const detail::RequestOf<Result>& request, MPI_Status* status) const {
    check(request.error);
    has_peer() ? deliver(request.result, request.result.source - comm.first_peer, data, status)
               : describe(status, MPI_PROC_NULL);
  }

  [[nodiscard]] FinalizePolicy finalize_policy() const { return finalize_policy_of(data); }

  Packed data;
};

/// Sends from a copy if the receive might overwrite the data. The standard forbids such buffers,
/// but programs pass them.
inline void keep_apart(Sending& out, const Receiving& in) {
  if (in.has_peer() && overlaps(out.data, in.data)) out.data.use_copy();
}

}  // namespace halyard::mpi
