#include "protocol/matcher.hpp"

#include "memory/measure.hpp"
#include "protocol/mailbox.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

bool has_expired(const Envelope& message) {
  return message.is_call && message.payload != Envelope::Payload::pulled &&
         message.call->has_expired();
}

bool hides_others(const Envelope& untagged) {
  return untagged.payload == Envelope::Payload::pulled ||
         untagged.receiver.counters().pending_calls != 0;
}

// The hidden messages are the last ones. Looking from both ends keeps a long run of either kind
// from being walked again for each message.
auto first_hidden(List<Envelope, ByPeer>& messages) {
  auto first = messages.begin();
  for (auto last = messages.end(); first != last && in_list<ByWorker>(*first); ++first, --last) {
    if (in_list<ByWorker>(*std::prev(last))) return last;
  }
  return first;
}

}  // namespace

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
    if (!named.messages.empty()) return post_to_stored(named, receive, place);
    if (receive.source->stopped()) [[unlikely]]
      return receive.finish(receive.source->stop_reason());
    if (in_list<Starved>(*receive.source)) [[unlikely]]
      receive.source->want(receive.id);
    post(named, receive, place);
  } else if (receive.is_tagged) {
    auto& tagged = static_cast<TaggedReceive&>(receive);
    tagged.mailbox->post(tagged, place);
  } else {
    auto& any = any_peer_[receive.id];
    any.asked_for = true;
    if (may_have_obstacle_ && fail_on_obstacle(receive)) [[unlikely]]
      return;
    if (!starved_.empty()) [[unlikely]]
      want_from_starved(receive.id);
    if (!any.messages.empty()) prepare(any);
    post(any, receive, place);
  }
}

[[gnu::noinline]] void Matcher::post_to_stored(Queues<ByPeer>& named, ReceiveOperation& receive,
                                               Place place) {
  if (named.messages.front().is_call) [[unlikely]] {
    reveal(receive.source->queues(), receive.id);  // That drops the expired calls.
    if (named.messages.empty()) return post(receive, place);
  }
  match(receive, named.messages.front());
}

// For a receive from any peer. True if it has finished.
[[gnu::noinline]] bool Matcher::fail_on_obstacle(ReceiveOperation& receive) {
  const bool has_lost_some = dropped_ids_.erase(receive.id) != 0;
  may_have_obstacle_ = is_drained_ || !dropped_ids_.empty();
  if (!has_lost_some && (!is_drained_ || has_message(receive.id))) return false;
  receive.finish(has_lost_some ? Error::messages_dropped : Error::draining);
  return true;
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
  auto& any = any_peer_[id];
  any.subscriber = subscriber;
  if (Subscriber* const taker = subscriber_of(any, id)) {
    offer_kept(any, *taker);
    want_from_starved(id);
  }
}

void Matcher::subscribe_to_others(Subscriber* subscriber) {
  others_ = subscriber;
  if (subscriber == nullptr) return;
  any_peer_.for_each([&](const auto& any) {
    if (!any.messages.empty() && subscriber_of(any, any.messages.front().id) == subscriber)
      offer_kept(any, *subscriber);
  });
  for (Starved& peer : starved_) peer.ask_what_waits();
}

void Matcher::offer_kept(const Queues<ByWorker>& any, Subscriber& subscriber) {
  for (const Envelope& message : any.messages) subscriber.on_message_kept(message.id);
}

// The set is bounded, because a program may use each id only once.
void Matcher::note_received(MessageId id) {
  constexpr std::size_t most_ids = 4096;
  if (received_ids_.size() < most_ids) received_ids_.emplace(id, true);
}

std::uint32_t Matcher::add(Mailbox& mailbox) {
  do {
    // The upper half of the ids is for companions.
    last_mailbox_ = (last_mailbox_ + 1) % Mailbox::companion_of(0);
  } while (last_mailbox_ == 0 || mailboxes_.contains(last_mailbox_));
  add_as(last_mailbox_, mailbox);
  return last_mailbox_;
}

void Matcher::add_as(std::uint32_t id, Mailbox& mailbox) {
  mailboxes_.emplace(id, &mailbox);
  last_found_ = {};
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
  const bool is_hidden =
      lane.awaited_payloads != 0 ||
      (!lane.messages.empty() && (envelope.is_call || !in_list<ByWorker>(lane.messages.back())));
  lane.messages.push_back(envelope);
  if (is_hidden) [[unlikely]]
    return;
  auto& any = any_peer_[envelope.id];
  any.messages.push_back(envelope);
  if (Subscriber* const taker = subscriber_of(any, envelope.id))
    taker->on_message_kept(envelope.id);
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

// Drops expired calls, and hides messages that would overtake an awaited payload of their peer. It
// looks only at the message that is about to be taken, so a long queue of large messages costs
// linear time. An announced message need not be hidden, because its payload follows the awaited
// ones anyway.
[[gnu::noinline]] void Matcher::prepare(Queues<ByWorker>& any) {
  while (!any.messages.empty()) {
    Envelope& first = any.messages.front();
    if (has_expired(first)) [[unlikely]] {
      Receiver& receiver = first.receiver;
      const MessageId id = first.id;
      receiver.refuse(first, Refusal::expired);
      reveal(receiver.queues(), id);
      continue;
    }
    if (!first.receiver.holds_up_any_peer() || first.payload == Envelope::Payload::announced)
      return;
    auto& lane = first.receiver.queues()[first.id];
    if (lane.awaited_payloads == 0) return;
    hide(lane);
  }
}

[[gnu::noinline]] void Matcher::reveal(PeerQueues& peer, MessageId id) {
  while (!peer[id].messages.empty()) {
    Envelope& first = peer[id].messages.front();
    if (has_expired(first)) {
      first.receiver.refuse(first, Refusal::expired);
    } else if (!peer[id].receives.empty()) {
      match_first(peer[id].receives, first);
    } else {
      break;
    }
  }
  auto& lane = peer[id];
  if (lane.awaited_payloads != 0) return;
  auto& any = any_peer_[id];
  Subscriber* const taker = subscriber_of(any, id);
  for (auto next = first_hidden(lane.messages); next != lane.messages.end(); ++next) {
    if (next->payload == Envelope::Payload::pulled ||
        (next != lane.messages.begin() && next->is_call))
      break;
    any.messages.push_back(*next);
    if (taker != nullptr) taker->on_message_kept(id);
  }
  while (!any.receives.empty() && has_message(id)) match_first(any.receives, any.messages.front());
  // A receive that waited behind a hidden message has not yet asked the starved peers for one.
  if (!starved_.empty() && (!any.receives.empty() || taker != nullptr)) want_from_starved(id);
}

[[gnu::noinline]] bool Matcher::match(ReceiveOperation& receive, Envelope& envelope) {
  return !envelope.label && hides_others(envelope) ? match_and_reveal(receive, envelope)
                                                   : match_alone(receive, envelope);
}

[[gnu::noinline]] bool Matcher::match_and_reveal(ReceiveOperation& receive, Envelope& envelope) {
  PeerQueues& peer = envelope.receiver.queues();
  const MessageId id = envelope.id;
  if (!match_alone(receive, envelope)) return false;
  reveal(peer, id);
  return true;
}

[[gnu::noinline]] bool Matcher::match_alone(ReceiveOperation& receive, Envelope& envelope) {
  const bool takes_envelope = receive.goal == ReceiveOperation::Goal::envelope;
  const bool peeks = receive.goal == ReceiveOperation::Goal::peek;
  if (peeks || (!takes_envelope && envelope.size > receive.capacity &&
                !receive.make_room(envelope.size))) [[unlikely]] {
    *receive.info = envelope.info;
    receive.finish(peeks ? error_code{} : Error::buffer_too_small);
    return false;
  }
  remove(envelope);
  envelope.was_taken = true;
  if (takes_envelope) {
    envelope.held = true;
    receive.envelope = &envelope;
    receive.finish({});
  } else {
    envelope.receiver.deliver(envelope, receive);
  }
  return true;
}

Envelope& Matcher::take(MessageId id) {
  Envelope& envelope = any_peer_[id].messages.front();
  remove(envelope);
  envelope.held = envelope.was_taken = true;
  if (hides_others(envelope)) reveal(envelope.receiver.queues(), id);
  if (!starved_.empty()) [[unlikely]]
    want_from_starved(id);
  return envelope;
}

void Matcher::note_dropped(MessageId id) {
  // The set is bounded, because peers choose the ids. Beyond it, only the counter shows the loss.
  constexpr std::size_t most_ids = 65536;
  ++dropped_messages_;
  may_have_obstacle_ = true;
  if (dropped_ids_.size() < most_ids) dropped_ids_.insert(id);
}

WorkerCounters Matcher::counters() const {
  WorkerCounters counters{.dropped_messages = dropped_messages_};
  budget_.count(counters);
  return counters;
}

void Matcher::set_drained(bool is_drained) {
  is_drained_ = is_drained;
  may_have_obstacle_ = true;
  if (is_drained) fail_receives(Error::draining);
}

void Matcher::fail_receives(const error_code& error) {
  any_peer_.for_each([&](auto& queues) { finish_all(queues.receives, error); });
}

}  // namespace halyard::protocol
