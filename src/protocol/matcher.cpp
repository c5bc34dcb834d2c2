#include "protocol/matcher.hpp"

#include "memory/measure.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {

void Matcher::start(ReceiveOperation& receive) {
  const auto [capacity, error] = measure(receive.pieces.views());
  if (error != kNoError) [[unlikely]]
    return receive.finish(error);
  receive.capacity = capacity;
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
  if (receive.source == nullptr) {
    auto& any = any_peer_[receive.id];
    any.asked_for = true;
    post(any, receive, place);
  } else {
    post(receive.source->queues()[receive.id], receive, place);
  }
}

template <class Scope>
void Matcher::post(Queues<Scope>& queues, ReceiveOperation& receive, Place place) {
  if (!queues.messages.empty()) {
    match(receive, queues.messages.front());
  } else if (receive.source != nullptr && receive.source->stopped()) [[unlikely]] {
    receive.finish(receive.source->stop_reason());
  } else if (place == Place::last) {
    queues.receives.push_back(receive);
  } else {
    queues.receives.push_front(receive);
  }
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

bool Matcher::match(ReceiveOperation& receive, Envelope& envelope) {
  if (receive.goal == ReceiveOperation::Goal::envelope) {
    remove(envelope);
    envelope.held = true;
    receive.envelope = &envelope;
    receive.finish({});
    return true;
  }
  if (envelope.size > receive.capacity) [[unlikely]] {
    *receive.info = envelope.info;
    receive.finish(Error::buffer_too_small);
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
