#include "protocol/matcher.hpp"

#include "memory/measure.hpp"
#include "protocol/mailbox.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {

void Matcher::start(ReceiveOperation& receive) {
  const auto [capacity, error, on_device] = measure(receive.pieces.views());
  if (error != kNoError) [[unlikely]]
    return receive.finish(error);
  receive.capacity = capacity;
  receive.on_device = on_device;
  post(receive, Place::last);
}

void Matcher::restart(ReceiveOperation& receive) { post(receive, Place::first); }

Cancellation Matcher::cancel(ReceiveOperation& receive, const error_code& reason) {
  if (receive.envelope != nullptr) {
    receive.cancelled = reason;
    return Cancellation::too_late;
  }
  leave_list<>(receive);
  receive.finish(reason);
  return Cancellation::done;
}

void Matcher::post(ReceiveOperation& receive, Place place) {
  if (receive.source != nullptr) {
    auto& named = receive.source->queues()[receive.id];
    if (receive.source->stopped() && named.messages.empty()) [[unlikely]]
      return receive.finish(receive.source->stop_reason());
    post(named, receive, place);
  } else if (receive.is_tagged) {
    auto& tagged = static_cast<TaggedReceive&>(receive);
    tagged.mailbox->post(tagged, place);
  } else {
    auto& any = any_peer_[receive.id];
    any.asked_for = true;
    post(any, receive, place);
  }
}

std::uint32_t Matcher::add(Mailbox& mailbox) {
  do {
    ++last_mailbox_;
  } while (last_mailbox_ == 0 || !mailboxes_.emplace(last_mailbox_, &mailbox).second);
  last_found_ = {};
  return last_mailbox_;
}

void Matcher::remove_mailbox(std::uint32_t id) {
  mailboxes_.erase(id);
  last_found_ = {};
}

[[gnu::noinline]] void Matcher::look_up_mailbox(std::uint32_t id) {
  const auto found = mailboxes_.find(id);
  last_found_ = {id, found == mailboxes_.end() ? nullptr : found->second};
}

void Matcher::offer(Envelope& envelope, std::uint32_t mailbox) {
  if (Mailbox* found = find_mailbox(mailbox)) return found->offer(envelope);
  Receiver::release(envelope);
}

void Matcher::offer_access(Envelope& envelope) {
  if (access_server_ == nullptr) return Receiver::release(envelope);
  envelope.held = true;
  access_server_->on_access(envelope);
}

void Matcher::offer(Envelope& envelope) {
  PeerQueues& peer = envelope.receiver.queues();
  while (ReceiveOperation* receive = next_receive(peer, envelope.id)) {
    leave_list<>(*receive);
    if (match(*receive, envelope)) return;
  }
  peer[envelope.id].messages.push_back(envelope);
  auto& any = any_peer_[envelope.id];
  any.messages.push_back(envelope);
  if (any.subscriber != nullptr) any.subscriber->on_message_kept();
}

[[gnu::noinline]] bool Matcher::match(ReceiveOperation& receive, Envelope& envelope) {
  if (receive.goal == ReceiveOperation::Goal::envelope) {
    remove(envelope);
    envelope.held = true;
    receive.envelope = &envelope;
    receive.finish({});
    return true;
  }
  const bool peeks = receive.goal == ReceiveOperation::Goal::peek;
  if (peeks || (envelope.size > receive.capacity && !receive.make_room(envelope.size)))
      [[unlikely]] {
    *receive.info = envelope.info;
    receive.finish(peeks ? error_code{} : Error::buffer_too_small);
    return false;
  }
  remove(envelope);
  envelope.receiver.deliver(envelope, receive);
  return true;
}

Envelope& Matcher::take(MessageId id) {
  Envelope& envelope = any_peer_[id].messages.front();
  remove(envelope);
  envelope.held = true;
  return envelope;
}

void Matcher::fail_receives(const error_code& error) {
  any_peer_.for_each([&](auto& queues) { finish_all(queues.receives, error); });
}

}  // namespace halyard::protocol
