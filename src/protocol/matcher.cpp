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
    if (named.messages.empty() && in_list<Starved>(*receive.source)) [[unlikely]]
      receive.source->want(receive.id);
    post(named, receive, place);
  } else if (receive.is_tagged) {
    auto& tagged = static_cast<TaggedReceive&>(receive);
    tagged.mailbox->post(tagged, place);
  } else {
    auto& any = any_peer_[receive.id];
    any.asked_for = true;
    if (!dropped_ids_.empty() && dropped_ids_.erase(receive.id) != 0) [[unlikely]]
      return receive.finish(Error::messages_dropped);
    if (!starved_.empty()) [[unlikely]]
      want_from_starved(receive.id);
    hide_overtakers(any);
    post(any, receive, place);
  }
}

// Asks every starved peer if no message of this id is stored. Otherwise the peers take turns.
[[gnu::noinline]] void Matcher::want_from_starved(MessageId id) {
  if (starved_.empty()) return;
  if (!has_message(id)) {
    for (Starved& peer : starved_) peer.want(id);
    return;
  }
  Starved& peer = starved_.front();
  starved_.pop_front();
  starved_.push_back(peer);
  peer.want(id);
}

bool Matcher::waits_for(PeerQueues& peer, MessageId id) {
  return next_receive(peer, id) != nullptr || (subscriber(id) != nullptr && !has_message(id));
}

void Matcher::subscribe(MessageId id, Subscriber* subscriber) {
  any_peer_[id].subscriber = subscriber;
  if (subscriber != nullptr) want_from_starved(id);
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
  last_found_ = {id, mailboxes_.get(id)};
}

void Matcher::offer_internal_call(Envelope& envelope) {
  if (internal_server_ == nullptr) return Receiver::release(envelope);
  envelope.held = envelope.was_taken = true;
  internal_server_->on_internal_call(envelope);
}

void Matcher::offer(Envelope& envelope) {
  if (envelope.label) {
    Mailbox* const mailbox = find_mailbox(envelope.label.mailbox);
    return mailbox != nullptr ? mailbox->offer(envelope) : Receiver::release(envelope);
  }
  PeerQueues& peer = envelope.receiver.queues();
  while (ReceiveOperation* receive = next_receive(peer, envelope.id)) {
    leave_list<>(*receive);
    if (match(*receive, envelope)) return;
  }
  auto& lane = peer[envelope.id];
  const bool is_hidden = lane.awaited_payloads != 0 ||
                         (!lane.messages.empty() && !in_list<ByWorker>(lane.messages.back()));
  lane.messages.push_back(envelope);
  if (is_hidden) [[unlikely]]
    return;
  auto& any = any_peer_[envelope.id];
  any.messages.push_back(envelope);
  if (any.subscriber != nullptr) any.subscriber->on_message_kept();
}

void Matcher::put_back(Envelope& envelope) {
  if (envelope.label) {
    Mailbox* const mailbox = find_mailbox(envelope.label.mailbox);
    return mailbox != nullptr ? mailbox->put_back(envelope) : Receiver::release(envelope);
  }
  PeerQueues& peer = envelope.receiver.queues();
  insert_in_order(peer[envelope.id].messages, envelope);
  hide(peer[envelope.id]);
  reveal(peer, envelope.id);
}

void Matcher::match_first(List<ReceiveOperation>& receives, Envelope& envelope) {
  ReceiveOperation& receive = receives.front();
  receives.pop_front();
  match(receive, envelope);
}

[[gnu::noinline]] void Matcher::hide(Queues<ByPeer>& lane) {
  for (Envelope& envelope : lane.messages) leave_list<ByWorker>(envelope);
}

// Hides messages that would overtake an awaited payload of their peer. It looks only at the message
// that is about to be taken, so a long queue of large messages costs linear time. An announced
// message need not be hidden, because its payload follows the awaited ones anyway.
void Matcher::hide_overtakers(Queues<ByWorker>& any) {
  while (!any.messages.empty()) {
    const Envelope& first = any.messages.front();
    if (!first.receiver.holds_up_any_peer() || first.payload == Envelope::Payload::announced)
      return;
    auto& lane = first.receiver.queues()[first.id];
    if (lane.awaited_payloads == 0) return;
    hide(lane);
  }
}

void Matcher::reveal(PeerQueues& peer, MessageId id) {
  while (!peer[id].messages.empty() && !peer[id].receives.empty())
    match_first(peer[id].receives, peer[id].messages.front());
  auto& lane = peer[id];
  if (lane.awaited_payloads != 0) return;
  auto& any = any_peer_[id];
  auto next = lane.messages.end();
  while (next != lane.messages.begin() && !in_list<ByWorker>(*std::prev(next))) --next;
  for (; next != lane.messages.end() && next->payload != Envelope::Payload::pulled; ++next) {
    any.messages.push_back(*next);
    if (any.subscriber != nullptr) any.subscriber->on_message_kept();
  }
  while (!any.receives.empty() && has_message(id)) match_first(any.receives, any.messages.front());
  // A receive that waited behind a hidden message has not yet asked the starved peers for one.
  if (!starved_.empty() && (!any.receives.empty() || any.subscriber != nullptr))
    want_from_starved(id);
}

[[gnu::noinline]] bool Matcher::match(ReceiveOperation& receive, Envelope& envelope) {
  const bool takes_envelope = receive.goal == ReceiveOperation::Goal::envelope;
  const bool peeks = receive.goal == ReceiveOperation::Goal::peek;
  if (peeks || (!takes_envelope && envelope.size > receive.capacity &&
                !receive.make_room(envelope.size))) [[unlikely]] {
    *receive.info = envelope.info;
    receive.finish(peeks ? error_code{} : Error::buffer_too_small);
    return false;
  }
  const bool hid_others = envelope.payload == Envelope::Payload::pulled && !envelope.label;
  remove(envelope);
  envelope.was_taken = true;
  if (takes_envelope) {
    envelope.held = true;
    receive.envelope = &envelope;
    receive.finish({});
  } else {
    envelope.receiver.deliver(envelope, receive);
  }
  if (hid_others) [[unlikely]]
    reveal(envelope.receiver.queues(), envelope.id);
  return true;
}

Envelope& Matcher::take(MessageId id) {
  Envelope& envelope = any_peer_[id].messages.front();
  remove(envelope);
  envelope.held = envelope.was_taken = true;
  if (!starved_.empty()) [[unlikely]]
    want_from_starved(id);
  return envelope;
}

void Matcher::note_dropped(MessageId id) {
  // The set is bounded, because peers choose the ids. Beyond it, only the counter shows the loss.
  constexpr std::size_t most_ids = 65536;
  ++dropped_messages_;
  if (dropped_ids_.size() < most_ids) dropped_ids_.insert(id);
}

WorkerCounters Matcher::counters() const {
  WorkerCounters counters{.dropped_messages = dropped_messages_};
  budget_.count(counters);
  return counters;
}

void Matcher::fail_receives(const error_code& error) {
  any_peer_.for_each([&](auto& queues) { finish_all(queues.receives, error); });
}

}  // namespace halyard::protocol
