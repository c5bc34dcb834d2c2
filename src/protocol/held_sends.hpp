#pragma once

#include <map>
#include <tuple>

#include "protocol/operation.hpp"

namespace halyard::protocol {

/// The sends whose payload is not ready, and those that must not overtake them.
///
/// An untagged send waits behind the held ones of its id. A tagged one cannot wait, because it may
/// be what makes them ready, and cannot overtake, because a receive may take any tag. So it takes
/// the held sends of its mailbox along, and those are announced without their payloads.
class HeldSends {
 public:
  [[nodiscard]] bool empty() const { return lanes_.empty(); }

  // Each moves the sends that may go now to the end of `ready`.

  void add(SendOperation& send, List<SendOperation>& ready) {
    lanes_[lane_of(send)].push_back(send);
    send.is_parked = true;
    on_change(send, ready);
  }

  /// Call when a send is no longer held, or has left its list.
  void on_change(const SendOperation& send, List<SendOperation>& ready) {
    if (!send.is_parked) return;
    const auto lane = lanes_.find(lane_of(send));
    List<SendOperation>& sends = lane->second;
    const auto takes_along = [&] {
      return send.role == kTagged && !send.is_held && send.is_parked && in_list<>(send);
    };
    while (!sends.empty() && (!sends.front().is_held || takes_along())) {
      SendOperation& first = sends.front();
      sends.pop_front();
      first.is_parked = false;
      ready.push_back(first);
    }
    if (sends.empty()) lanes_.erase(lane);
  }

 private:
  /// The mailbox and the id, or else the serial of a send that has no order.
  using Lane = std::tuple<std::uint32_t, MessageId, std::uint64_t>;

  static Lane lane_of(const SendOperation& send) {
    if (send.role == kTagged) return {send.label.mailbox, 0, 0};
    return {0, send.id, send.role == kReply || send.is_internal ? send.serial : 0};
  }

  std::map<Lane, List<SendOperation>> lanes_;
};

}  // namespace halyard::protocol
