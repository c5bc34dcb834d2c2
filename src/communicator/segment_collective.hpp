#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "communicator/state.hpp"
#include "net/local_sockets.hpp"

namespace halyard::communicator {

/// A collective that may create shared segments. It takes up to three rounds, each an allgather:
/// what every rank asks for, the segments' handles, and whether all ranks have mapped theirs. If a
/// rank cannot open its segment, the maker passes the descriptor in two more rounds.
class SegmentCollective : public collective::PendingCollective {
 protected:
  struct AllocationRequest {
    std::int64_t first = 0;
    std::int64_t second = 0;
    job::MailboxIds mailboxes{};
    collective::SpareRings::Labels spare_rings{};
  };

  struct Segment {
    /// The rank that creates this rank's segment, or `kNobody`.
    int maker = kNobody;
    std::size_t size = 0;
  };

  SegmentCollective(CommunicatorState& communicator, Request& request, Timeout timeout,
                    detail::Collective what, const AllocationRequest& own);

  /// Returns this rank's segment. To end the collective instead, it completes the operation and
  /// returns nothing. All ranks must decide alike.
  virtual std::optional<Segment> on_requests() = 0;

  /// Must complete the operation. `error` is that of the first rank that could not create or map
  /// its segment.
  virtual void on_shared(SharedSegment segment, const error_code& error) = 0;

  /// Called on a segment's maker, before any other rank can map it.
  virtual void prepare(const SharedSegment& /*segment*/) {}

  /// For a constructor: adds a first round, which fills `records` with each rank's own.
  template <class Record>
  void gather_first(std::vector<Record>& records) {
    round_ = Round::first;
    gather(records);
  }

  /// For a collective that ends before `on_shared`: what this rank has mapped, which may be empty.
  SharedSegment take_segment() { return std::move(segment_); }

  [[nodiscard]] CommunicatorState& communicator() const { return communicator_; }
  /// Valid from `on_requests` on.
  [[nodiscard]] const AllocationRequest& asked(int rank) const {
    return requests_[static_cast<std::size_t>(rank)];
  }

 private:
  struct Report {
    SharedSegment::Handle handle;
    /// The rank that must pass its segment to the inbox, or `kNobody`.
    std::int64_t maker = kNobody;
    SegmentInbox::Name inbox{};
    collective::FailureRecord failure;
  };

  enum class Round : std::uint8_t { requests, handles, results, passed, taken, first };

  template <class Record>
  void gather(std::vector<Record>& records) {
    gather(records, sizeof(Record));
  }
  void gather(MutableView records, std::size_t each);
  template <class Action>
  void report_on(Action action);
  [[nodiscard]] error_code first_failure() const;
  void open_segment(Report& report);
  void pass_segment();
  bool on_call_done() final;

  CommunicatorState& communicator_;
  Round round_ = Round::requests;
  std::vector<AllocationRequest> requests_;
  std::vector<Report> reports_;
  int maker_ = kNobody;
  SharedSegment::Handle handle_;
  std::optional<SegmentInbox> inbox_;
  SharedSegment segment_;
};

}  // namespace halyard::communicator
