// The part of the sender that deals with sends whose payload is not ready.
#include "protocol/sender.hpp"

namespace halyard::protocol {

void Sender::release(SendOperation& send) {
  send.is_held = false;
  held_.on_change(send, queued_);
  if (send.is_held_back) streams_.advance(send.answered_call);
  if (const auto pull = early_pulls_.extract(send.serial)) {
    const auto& [targets, flags] = pull.mapped();
    on_pull(send.serial, targets ? &*targets : nullptr, flags);
  }
}

// A small one is pushed, so that it needs no receive, as if it had not been held.
[[gnu::noinline]] std::size_t Sender::announce_held(SendOperation& send, MessageOutline message) {
  dequeue(send, true);
  by_serial_.emplace(send.serial, &send);
  send.stage = Stage::announced;
  message.flags |= kAnnounced;
  const std::uint64_t cost = credit_cost(message.head_size() + send.size);
  if (send.size != 0 && wants_eager(send.protocol, send.size) && cost <= credit_) {
    credit_ -= cost;
    message.kind = FrameKind::push;
    early_pulls_[send.serial].targets.emplace();
  } else if (send.on_device) {
    prepare_link_for(send);
  }
  send_frame(message);
  return message.head_size();
}

}  // namespace halyard::protocol
