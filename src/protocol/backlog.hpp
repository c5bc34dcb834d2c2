#pragma once

#include <algorithm>
#include <unordered_map>

#include "protocol/operation.hpp"
#include "protocol/outbox.hpp"

namespace halyard::protocol {

/// The sends that wait for credit, each in its lane. The receiver hears which lanes wait, and says
/// when it wants the next message of one. That message then needs no credit, so that messages
/// which nobody receives never hold up one that somebody does.
class Backlog {
 public:
  explicit Backlog(Outbox& outbox) : outbox_{outbox} {}

  [[nodiscard]] bool empty() const { return lanes_.empty(); }
  /// Whether an earlier send of its lane waits.
  [[nodiscard]] bool is_ahead_of(const SendOperation& send) const;

  void add(SendOperation& send);
  /// Takes out a send that leaves, or one that has ended.
  void remove(SendOperation& send, bool leaves);

  struct Next {
    SendOperation* send = nullptr;
    bool is_wanted = false;
  };
  /// The head of a lane that is wanted, or of one for which `has_credit` holds.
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
  /// For each return of credit, so that many lanes cost linear time. They take turns.
  static constexpr std::size_t kMostLooks = 64;

  struct Lane : ListHook<> {
    List<SendOperation> sends;
    bool is_wanted = false;
  };

  void list_lanes();

  Outbox& outbox_;
  std::unordered_map<LaneId, Lane> lanes_;
  /// Those that are wanted come first.
  List<Lane> turns_;
  bool may_move_ = false;
  bool list_is_due_ = false;
  /// The receiver has been told of a lane, and not yet that none waits any more.
  bool receiver_knows_ = false;
};

}  // namespace halyard::protocol
