#include "protocol/receiver.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "core/asio_errors.hpp"
#include "memory/measure.hpp"
#include "protocol/mailbox.hpp"

namespace halyard::protocol {

using Goal = ReceiveOperation::Goal;

namespace {

bool takes_directly(const ReceiveOperation& receive, std::uint64_t size) {
  return receive.goal == Goal::data && size <= receive.capacity && !receive.holds;
}

}  // namespace

ReceiveOperation* Receiver::direct_receive(MessageId id, std::uint64_t size, Label label) {
  if (!label) {
    ReceiveOperation* receive = matcher_.next_receive(queues_, id);
    return receive != nullptr && takes_directly(*receive, size) ? receive : nullptr;
  }
  Mailbox* mailbox = matcher_.find_mailbox(label.mailbox);
  TaggedReceive* receive = mailbox == nullptr ? nullptr : mailbox->next_receive(label.source, id);
  if (receive == nullptr || !takes_directly(*receive, size)) return nullptr;
  receive->found_source = label.source;
  return receive;
}

void Receiver::finish_direct(ReceiveOperation& receive, Bytes payload, std::uint64_t credit) {
  leave_list<>(receive);
  receive.finish(write_whole(receive, payload));
  window_.owe(credit);
}

error_code Receiver::write_whole(ReceiveOperation& receive, Bytes payload) {
  if (receive.on_device) [[unlikely]]
    return stage_whole(receive, payload);
  if (const auto pieces = receive.pieces.views(); pieces.size() == 1) [[likely]] {
    copy_.copy(static_cast<std::byte*>(pieces.front().data()), payload.data(), payload.size());
  } else {
    PieceCursor{pieces}.write(payload);
  }
  return {};
}

[[gnu::noinline]] error_code Receiver::stage_whole(ReceiveOperation& receive, Bytes payload) {
  const auto staging = io_.open_staging(payload.size());
  receive.route.ways |= trace::kStaged;
  PieceCursor cursor{receive.pieces.views()};
  staging->write(cursor, payload);
  return staging->finish(counters_);
}

// Apart, so that a message which meets its receive needs fewer registers.
[[gnu::noinline, gnu::flatten]] void Receiver::store_plain(MessageId id, Bytes payload, Label label,
                                                           std::uint64_t credit) {
  Envelope& envelope = Envelope::create(*this, id, payload, credit);
  MessageFrame::describe_plain(envelope.info, id_, id, payload.size());
  envelope.label = label;
  envelope.arrival = ++arrivals_;
  window_.store(credit);
  matcher_.offer(envelope);
}

bool Receiver::try_take_plain(MessageId id, Bytes payload, Label label) {
  const std::uint64_t credit = plain_credit_cost(payload.size(), label);
  if (stopped_ || payload.size() > limits::max_eager_size || !window_.has_room_for(credit))
    return false;
  if (ReceiveOperation* receive = direct_receive(id, payload.size(), label)) [[likely]] {
    MessageFrame::describe_plain(*receive->info, id_, id, payload.size());
    finish_direct(*receive, payload, credit);
  } else {
    store_plain(id, payload, label, credit);
  }
  count_eager(payload.size());
  return true;
}

[[gnu::flatten]] bool Receiver::on_batch(WireReader records, Label label) {
  if (stopped_) drop_payload();
  while (!stopped_ && !records.rest().empty()) {
    const auto id = records.take<std::uint32_t>();
    const Bytes payload = records.take_bytes(records.take<std::uint32_t>());
    if (!records.ok() || !try_take_plain(id, payload, label)) return false;
  }
  return true;
}

bool Receiver::on_message(const MessageFrame& frame, std::size_t frame_size) {
  if (stopped_) [[unlikely]] {
    refuse_after_stop(frame);
    return true;
  }
  const std::uint64_t cost = credit_cost(frame_size);
  // Tagged announcements take no credit, because a legal MPI program may need any number of them
  // ahead of the message that it waits for.
  const bool is_outside = frame.has(kWanted) || (frame.has(kAnnounced) && frame.has(kTagged));
  if (frame.has(kWanted) ? wants_-- == 0 : !is_outside && !window_.has_room_for(cost)) return false;
  if (!frame.has(kAnnounced)) [[likely]] {
    count_eager(frame.size);
    if (auto* receive =
            frame.has(kCall) ? nullptr : direct_receive(frame.id, frame.size, frame.label)) {
      frame.describe(*receive->info, id_);
      finish_direct(*receive, frame.payload, is_outside ? 0 : cost);
      return true;
    }
  }
  Envelope* const envelope = open_envelope(frame, cost);
  if (envelope == nullptr) return false;
  envelope->is_outside_window = is_outside;
  is_outside ? window_.store_outside(cost) : window_.store(cost);
  if (frame.has(kAnnounced)) window_.on_announcement();
  if (frame.has(kCall)) return on_call(*envelope, frame);
  matcher_.offer(*envelope);
  return true;
}

bool Receiver::on_push(const MessageFrame& frame, std::size_t frame_size) {
  const std::uint64_t cost = stopped_ ? 0 : credit_cost(frame_size + frame.size);
  if ((frame.flags & ~unsigned{kPieceTable}) != (kAnnounced | kTagged) || frame.size == 0 ||
      frame.size > limits::max_eager_size || !window_.has_room_for(cost) ||
      announced_.contains(frame.serial))
    return false;
  ReceiveOperation* const receive =
      stopped_ ? nullptr : direct_receive(frame.id, frame.size, frame.label);
  const bool is_kept = receive == nullptr && !stopped_;
  Buffer memory = is_kept ? Buffer{MemoryKind::host, frame.size} : Buffer{};
  Envelope& envelope = *open_envelope(frame, cost);
  envelope.is_pushed = true;
  envelope.payload = Payload::pulled;
  window_.store(cost);
  if (stopped_) {
    drop_payload();
  } else if (receive != nullptr) {
    leave_list<>(*receive);
    pull(envelope, *receive);
  } else {
    envelope.target = &keep(envelope, std::move(memory));
    envelope.cursor = PieceCursor{envelope.target->pieces.views()};
    matcher_.offer(envelope);
  }
  return true;
}

void Receiver::refuse_after_stop(const MessageFrame& frame) {
  if (frame.has(kCall)) {
    outbox_.post(FrameKind::unseen, frame.serial);
  } else if (frame.has(kAnnounced)) {
    outbox_.post(FrameKind::reject, frame.serial);
  }
  if (!frame.has(kAnnounced)) drop_payload();
}

bool Receiver::on_waiting(LaneId lane) {
  if (lane > kInternalLane) return false;
  const auto id = static_cast<MessageId>(lane);
  if (stopped_) {
    post_want(lane);  // So that we can refuse it, or both closes might wait for each other.
  } else if (lane == kInternalLane) {
    internal_call_waits_ = wanted_internal_calls_ != 0;
    if (!internal_call_waits_) post_want(lane);
  } else {
    queues_[id].is_wanted = false;
    if (matcher_.waits_for(queues_, id)) want(id);
  }
  if (!stopped_) matcher_.note_starved(*this);
  return true;
}

void Receiver::want(MessageId id) {
  auto& queues = queues_[id];
  if (queues.messages.empty() && !std::exchange(queues.is_wanted, true)) post_want(id);
}

void Receiver::post_want(LaneId lane) {
  // Bounds the queue to a peer that does not read. The missed lanes are asked for again later.
  constexpr std::size_t most_queued = 16384;
  if (outbox_.queued_controls() >= most_queued) {
    has_missed_wants_ = true;
    return;
  }
  ++wants_;
  outbox_.post(FrameKind::want, lane);
}

[[gnu::noinline]] void Receiver::ask_what_waits() {
  has_missed_wants_ = !outbox_.empty();
  if (!has_missed_wants_) outbox_.post(FrameKind::list_waiting);
}

[[gnu::noinline]] void Receiver::give_back_what_had_no_credit(Envelope& envelope) {
  std::uint64_t bytes =
      envelope.keeper != nullptr && !envelope.is_pushed ? envelope.keeper->memory.size() : 0;
  envelope.keeper.reset();
  if (std::exchange(envelope.is_outside_window, false)) bytes += std::exchange(envelope.credit, 0);
  window_.free_outside(bytes);
}

void Receiver::drop_payload() {
  dropped_payload_ = true;
  outbox_.request_pump();
}

Envelope* Receiver::open_reply(const MessageFrame& frame, bool needs_state) {
  Envelope* envelope = open_envelope(frame, 0);
  if (envelope == nullptr) return nullptr;
  envelope->held = true;
  if (!frame.has(kAnnounced)) count_eager(frame.size);
  if (!needs_state) return envelope;
  envelope->call = new CallState;
  envelope->call->answered_call = frame.call;
  envelope->call->terms = frame.terms;
  return envelope;
}

Envelope* Receiver::on_reply(const MessageFrame& frame, CallClock::time_point deadline) {
  Envelope* const reply = open_reply(
      frame, frame.terms != kLastReply || (frame.has(kAnnounced) && deadline != kNoDeadline));
  if (reply == nullptr || reply->call == nullptr) return reply;
  reply->call->deadline = deadline;
  if (reply->has_more()) streams_.open(*reply);
  return reply;
}

bool Receiver::on_further_reply(const MessageFrame& frame) {
  Envelope* const reply = open_reply(frame, true);
  return reply != nullptr && streams_.on_reply(*reply);
}

void Receiver::on_unwanted_reply(const MessageFrame& frame) {
  if (frame.terms == kReplyPart) outbox_.post(FrameKind::stream_closed, frame.call);
  if (frame.has(kAnnounced)) {
    outbox_.post(FrameKind::reject, frame.serial);
  } else {
    count_payload_frame(0);
  }
}

Envelope* Receiver::open_envelope(const MessageFrame& frame, std::uint64_t credit) {
  if (frame.has(kAnnounced) && announced_.contains(frame.serial)) return nullptr;
  Envelope& envelope = Envelope::create(*this, frame, id_, credit);
  envelope.arrival = ++arrivals_;
  if (frame.has(kAnnounced)) announced_.emplace(frame.serial, &envelope);
  return &envelope;
}

// Tells the sender that an announced payload will not be pulled.
void Receiver::refuse_payload(const Envelope& envelope) {
  envelope.is_call ? give_up_call(envelope) : outbox_.post(FrameKind::reject, envelope.serial);
}

void Receiver::fetch(Envelope& envelope, ReceiveOperation& receive) {
  const bool is_being_kept = envelope.payload == Payload::pulled && envelope.keeper != nullptr &&
                             envelope.keeper->waiter == nullptr;
  if (envelope.payload != Payload::stored && envelope.payload != Payload::announced &&
      !is_being_kept) {
    return receive.finish(error_of(envelope.payload));
  }
  const auto [capacity, error, on_device] = measure(receive.pieces.views());
  if (error != kNoError) return receive.finish(error);
  if (capacity < envelope.size) return receive.finish(Error::buffer_too_small);
  receive.on_device = on_device;
  deliver(envelope, receive);
}

void Receiver::deliver(Envelope& envelope, ReceiveOperation& receive) {
  if (envelope.keeper != nullptr) [[unlikely]]
    return deliver_kept(envelope, receive);
  if (envelope.payload != Payload::stored) return pull(envelope, receive);
  finish_receive(envelope, receive, write_whole(receive, envelope.stored()));
}

void Receiver::finish_receive(Envelope& envelope, ReceiveOperation& receive,
                              const error_code& error) {
  envelope.payload = Payload::fetched;
  envelope.target = nullptr;
  receive.envelope = nullptr;
  if (receive.holds && !error) {
    *receive.info = envelope.info;
    envelope.held = true;
    receive.envelope = &envelope;
    return receive.finish({});
  }
  if (receive.goal == Goal::data) *receive.info = std::move(envelope.info);
  receive.finish(error);
  // An internal call keeps its credit until it is answered, or nothing would bound the answers.
  if (!envelope.is_internal) give_back(envelope);
  if (!envelope.held) discard(envelope);
}

void Receiver::on_withdraw(std::uint64_t serial) {
  if (Envelope* const announced = announced_.get(serial)) {
    announced->is_withdrawn = true;
    if (announced->landings == 0) lose(*announced, Payload::withdrawn);
    return;
  }
  // A stored call whose caller has given up would only take up credit. If the call is not there,
  // the withdrawal has crossed our answer.
  if (Envelope* const call = calls_.get(serial); call != nullptr && in_list<ByPeer>(*call)) {
    const MessageId id = call->id;
    call->replied = true;
    discard(*call);
    matcher_.reveal(queues_, id);
  }
}

void Receiver::on_recall(std::uint64_t serial) {
  Envelope* const envelope = announced_.get(serial);
  if (envelope != nullptr && envelope->payload == Payload::announced && !envelope->held)
    discard(*envelope);
}

error_code Receiver::error_of(Payload payload) const {
  if (payload == Payload::withdrawn) return Error::withdrawn;
  if (payload == Payload::cut_off) return cut_off_reason_ ? cut_off_reason_ : stop_reason_;
  return Error::already_fetched;
}

void Receiver::release(Envelope& envelope) {
  envelope.is_release_due = envelope.has_held_fetch;
  if (envelope.is_release_due) return;
  envelope.held = false;
  if (envelope.payload == Payload::announced && envelope.size == 0) {
    // An empty message has been received in full, so its send must succeed.
    envelope.payload = Payload::pulled;
    envelope.receiver.outbox_.post(FrameKind::pull, envelope.serial);
  } else if (envelope.payload != Payload::pulled) {
    envelope.receiver.discard(envelope);
  }
}

void Receiver::put_back(Envelope& envelope, Buffer payload) {
  if (envelope.payload == Payload::cut_off && has_failed_) drop_behind(envelope);
  if (envelope.payload == Payload::withdrawn || envelope.payload == Payload::cut_off ||
      (envelope.is_call && envelope.call->is_cancelled))
    return release(envelope);
  if (!payload.empty()) keep(envelope, std::move(payload));
  if (envelope.payload == Payload::fetched) envelope.payload = Payload::stored;
  envelope.held = false;
  matcher_.put_back(envelope);
}

void Receiver::discard(Envelope& envelope) {
  if (envelope.payload == Payload::announced) {
    decline_offer(envelope);
    announced_.erase(envelope.serial);
    refuse_payload(envelope);
  }
  if (envelope.call != nullptr) [[unlikely]]
    forget_call(envelope);
  give_back(envelope);
  envelope.destroy();
}

void Receiver::drop_messages_behind_losses() {
  has_failed_ = true;
  // The first lost message of each mailbox, and of each untagged id.
  std::map<std::pair<std::uint32_t, MessageId>, const Envelope*> first_lost;
  for (const auto& [serial, envelope] : announced_) {
    if (envelope->held) continue;  // Its fetch will report the loss.
    const Envelope*& first =
        first_lost[{envelope->label.mailbox, envelope->label ? 0 : envelope->id}];
    if (first == nullptr || envelope->arrival < first->arrival) first = envelope;
  }
  for (const auto& [lane, lost] : first_lost) drop_behind(*lost);
}

void Receiver::drop_behind(const Envelope& lost) {
  const auto drop_from = [&](auto& messages) {
    for (auto next = messages.begin(); next != messages.end();) {
      Envelope& other = *next++;
      if (&other.receiver == this && other.arrival > lost.arrival &&
          other.payload == Payload::stored)
        discard(other);
    }
  };
  if (!lost.label) return drop_from(queues_[lost.id].messages);
  if (Mailbox* const mailbox = matcher_.find_mailbox(lost.label.mailbox))
    drop_from(mailbox->messages());
}

// Newest first, so that receives which go back to the head of a queue keep their order.
std::vector<Envelope*> Receiver::announced_in(Payload payload) const {
  std::vector<Envelope*> envelopes;
  for (const auto& [serial, envelope] : announced_) {
    if (envelope->payload == payload) envelopes.push_back(envelope);
  }
  std::ranges::sort(envelopes, std::greater{}, &Envelope::serial);
  return envelopes;
}

void Receiver::stop(const error_code& pending, const error_code& later) {
  if (std::exchange(stopped_, true)) return;
  stop_reason_ = later;
  const bool had_calls = !calls_.empty();  // Even lost ones may have hidden messages.
  if (in_list<Starved>(*this)) outbox_.post(FrameKind::list_waiting);
  leave_list<Starved>(*this);
  for (Envelope* envelope : announced_in(Payload::announced)) {
    refuse_payload(*envelope);
    lose(*envelope, Payload::cut_off);
  }
  queues_.for_each([&](auto& queues) { finish_all(queues.receives, pending); });
  // A stream that is cut short must not look complete.
  streams_.end_all(pending == end_of_stream() ? Error::no_reply : pending);
  if (had_calls) cancel_calls();
}

void Receiver::cut_off_pulls(const error_code& error) {
  if (cut_off_reason_) return;
  cut_off_reason_ = error;
  io_.unmap();
  window_.end();
  for (Envelope* envelope : announced_in(Payload::pulled)) {
    if (envelope->landings == 0) lose(*envelope, Payload::cut_off);
  }
}

template <class Visitor>
void Receiver::for_each_stored(Discard which, Visitor visit) {
  if (which == Discard::none) return;
  queues_.for_each([&](auto& queues) {
    if (queues.messages.empty()) return;
    if (which == Discard::unwanted && matcher_.is_wanted(queues.messages.front().id)) return;
    for (auto next = queues.messages.begin(); next != queues.messages.end();) visit(*next++);
  });
}

void Receiver::discard_stored(Discard which) {
  for_each_stored(which, [&](Envelope& envelope) {
    Matcher::remove(envelope);
    if (envelope.payload != Payload::pulled) discard(envelope);
  });
}

std::uint64_t Receiver::unwanted_bytes() {
  std::uint64_t bytes = 0;
  for_each_stored(Discard::unwanted, [&](const Envelope& envelope) { bytes += envelope.credit; });
  return bytes;
}

std::size_t Receiver::drop_unwanted() {
  std::size_t count = 0;
  for_each_stored(Discard::unwanted, [&](const Envelope& envelope) {
    matcher_.note_dropped(envelope.id);
    ++count;
  });
  discard_stored(Discard::unwanted);
  return count;
}

}  // namespace halyard::protocol
