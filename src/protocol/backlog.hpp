#pragma once

#include <algorithm>
#include <unordered_map>

#include "protocol/operation.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// The sends that wait for credit, in one queue per lane. The receiver is told which lanes wait,
/// and answers `want` when it has a receive for one. That lane's next message then needs no credit,
/// so messages that nobody receives never hold up one that somebody waits for.
class Backlog {
 public:
  explicit Backlog(Outbox& outbox) : outbox_{outbox} {}

  [[nodiscard]] bool empty() const { return lanes_.empty(); }
  /// Whether an earlier send of the same lane is waiting.
  [[nodiscard]] bool is_ahead_of(const SendOperation& send) const;

  void add(SendOperation& send);
  /// Removes a send. `leaves` is true if it is being sent, and false if it has ended unsent.
  void remove(SendOperation& send, bool leaves);

  struct Next {
    SendOperation* send = nullptr;
    bool is_wanted = false;
  };
  /// Returns the first send of a lane that is wanted, or for which `has_credit` is true, if any.
  template <class HasCredit>
  Next next(HasCredit has_credit) {
    if (list_is_due_) list_lanes();
    for (std::size_t looks = std::min(lanes_.size(), kMostLooks); may_move_ && looks != 0;
         --looks) {
      Lane& lane = turns_.front();
      const bool fits = has_credit(lane.sends.front());
      if (fits || lane.is_wanted) return {&lane.sends.front(), !fits};
      turns_.pop_front();
      turns_.push_back(lane);
    }
    may_move_ = false;
    return {};
  }

  void on_credit() { may_move_ = true; }
  void on_want(LaneId id);
  void on_list_request() { list_is_due_ = true; }

 private:
  /// Lanes take turns, this many per return of credit, so that many lanes cost linear time.
  static constexpr std::size_t kMostLooks = 64;

  struct Lane : ListHook<> {
    List<SendOperation> sends;
    bool is_wanted = false;
  };

  void list_lanes();

  Outbox& outbox_;
  std::unordered_map<LaneId, Lane> lanes_;
  /// The order in which lanes are tried. Wanted lanes come first.
  List<Lane> turns_;
  bool may_move_ = false;
  bool list_is_due_ = false;
  /// The receiver has been told of a lane, and not yet that none waits any more.
  bool receiver_knows_ = false;
};

}  // namespace halyard::protocol
