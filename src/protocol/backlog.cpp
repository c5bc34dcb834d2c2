#include "protocol/backlog.hpp"

#include <utility>

namespace halyard::protocol {
namespace {

LaneId lane_of(const SendOperation& send) { return send.is_internal ? kInternalLane : send.id; }

}  // namespace

bool Backlog::is_ahead_of(const SendOperation& send) const {
  return send.role != kReply && send.role != kTagged && lanes_.contains(lane_of(send));
}

void Backlog::add(SendOperation& send) {
  const auto [entry, is_new] = lanes_.try_emplace(lane_of(send));
  entry->second.sends.push_back(send);
  if (!is_new) return;
  turns_.push_back(entry->second);
  receiver_knows_ = true;
  outbox_.post(FrameKind::waiting, entry->first);
}

void Backlog::remove(SendOperation& send, bool leaves) {
  leave_list<>(send);
  may_move_ = true;
  const auto entry = lanes_.find(lane_of(send));
  Lane& lane = entry->second;
  if (lane.sends.empty()) {
    lanes_.erase(entry);
  } else if (leaves && std::exchange(lane.is_wanted, false)) {
    leave_list<>(lane);
    turns_.push_back(lane);
    outbox_.post(FrameKind::waiting, entry->first);
  }
}

void Backlog::on_want(LaneId id) {
  if (const auto entry = lanes_.find(id); entry != lanes_.end()) {
    entry->second.is_wanted = may_move_ = true;
    leave_list<>(entry->second);
    turns_.push_front(entry->second);
  } else if (lanes_.empty() && std::exchange(receiver_knows_, false)) {
    outbox_.post(FrameKind::none_waiting);
  }
}

void Backlog::list_lanes() {
  list_is_due_ = false;
  for (const auto& [id, lane] : lanes_) outbox_.post(FrameKind::waiting, id);
}

}  // namespace halyard::protocol
