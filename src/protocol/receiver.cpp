#include "protocol/receiver.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "memory/measure.hpp"
#include "protocol/intake.hpp"
#include "protocol/mailbox.hpp"

namespace halyard::protocol {

using Goal = ReceiveOperation::Goal;

namespace {

bool takes_directly(const ReceiveOperation& receive, std::uint64_t size) {
  return receive.goal == Goal::data && size <= receive.capacity;
}

Intake* intake_of(const Envelope& envelope) {
  return envelope.target == nullptr ? nullptr : envelope.target->intake.get();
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
  owe(credit);
}

error_code Receiver::write_whole(ReceiveOperation& receive, Bytes payload) {
  if (receive.on_device) [[unlikely]]
    return Intake::write_whole(receive.pieces.views(), payload, counters_);
  scatter(payload, receive.pieces.views());
  return {};
}

bool Receiver::try_take_plain(MessageId id, Bytes payload, Label label) {
  const std::uint64_t credit = plain_credit_cost(payload.size(), label);
  if (stopped_ || payload.size() > limits::max_eager_size || !has_room_for(credit)) return false;
  if (ReceiveOperation* receive = direct_receive(id, payload.size(), label)) [[likely]] {
    MessageFrame::describe_plain(*receive->info, id_, id, payload.size());
    finish_direct(*receive, payload, credit);
  } else {
    store_plain(id, payload, label, credit);
  }
  count_eager(payload.size());
  return true;
}

void Receiver::store_plain(MessageId id, Bytes payload, Label label, std::uint64_t credit) {
  Envelope& envelope = Envelope::create(*this, id, payload, credit);
  MessageFrame::describe_plain(envelope.info, id_, id, payload.size());
  envelope.source = label.source;
  counters_.stored_bytes += credit;
  label ? matcher_.offer(envelope, label.mailbox) : matcher_.offer(envelope);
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
    if (frame.has(kAnnounced)) {
      outbox_.post(FrameKind::reject, frame.serial);
      return true;
    }
    if (frame.has(kCall)) outbox_.post(FrameKind::no_reply, frame.serial);
    drop_payload();
    return true;
  }

  std::uint64_t credit = 0;
  if (!frame.has(kAnnounced)) [[likely]] {
    credit = credit_cost(frame_size);
    if (!has_room_for(credit)) return false;
    count_eager(frame.size);
    if (auto* receive =
            frame.has(kCall) ? nullptr : direct_receive(frame.id, frame.size, frame.label)) {
      frame.describe(*receive->info, id_);
      finish_direct(*receive, frame.payload, credit);
      return true;
    }
  }

  Envelope* envelope = open_envelope(frame, credit);
  counters_.stored_bytes += credit;
  if (envelope == nullptr) return false;
  if (frame.has(kTagged)) {
    matcher_.offer(*envelope, frame.label.mailbox);
  } else if (frame.has(kAccess)) {
    matcher_.offer_access(*envelope);
  } else {
    matcher_.offer(*envelope);
  }
  return true;
}

void Receiver::drop_payload() {
  dropped_payload_ = true;
  outbox_.request_pump();
}

Envelope* Receiver::on_reply(const MessageFrame& frame) {
  Envelope* envelope = open_envelope(frame, 0);
  if (envelope == nullptr) return nullptr;
  envelope->held = true;
  if (!frame.has(kAnnounced)) count_eager(frame.size);
  return envelope;
}

void Receiver::on_unwanted_reply(const MessageFrame& frame) {
  if (frame.has(kAnnounced)) {
    outbox_.post(FrameKind::reject, frame.serial);
  } else {
    count_payload_frame(0);
  }
}

Envelope* Receiver::open_envelope(const MessageFrame& frame, std::uint64_t credit) {
  if (!frame.has(kAnnounced)) return &Envelope::create(*this, frame, id_, credit);
  // A chunk that is still landing is finished for its sender, and so outside its count.
  if (announced_weight_ >= max_announced_ + (landings_ * kHeaviestMessage) ||
      announced_.contains(frame.serial)) {
    return nullptr;
  }
  Envelope& envelope = Envelope::create(*this, frame, id_, credit);
  envelope.weight = pending_weight(frame.piece_count, frame.header.size());
  announced_weight_ += envelope.weight;
  announced_.emplace(frame.serial, &envelope);
  return &envelope;
}

void Receiver::forget_announcement(const Envelope& envelope) {
  announced_.erase(envelope.serial);
  announced_weight_ -= envelope.weight;
}

// A reject would overtake a queued reply, which makes the caller withdraw its request anyway.
void Receiver::reject(const Envelope& envelope) {
  if (!envelope.replied) outbox_.post(FrameKind::reject, envelope.serial);
}

void Receiver::fetch(Envelope& envelope, ReceiveOperation& receive) {
  if (envelope.payload != Payload::stored && envelope.payload != Payload::announced) {
    return receive.finish(error_of(envelope.payload));
  }
  const auto [capacity, error, on_device] = measure(receive.pieces.views());
  if (error != kNoError) return receive.finish(error);
  if (capacity < envelope.size) return receive.finish(Error::buffer_too_small);
  receive.on_device = on_device;
  deliver(envelope, receive);
}

void Receiver::deliver(Envelope& envelope, ReceiveOperation& receive) {
  if (envelope.payload != Payload::stored) return pull(envelope, receive);
  finish_receive(envelope, receive, write_whole(receive, envelope.stored()));
}

[[gnu::noinline]] void Receiver::pull(Envelope& envelope, ReceiveOperation& receive) {
  envelope.payload = Payload::pulled;
  envelope.target = &receive;
  envelope.cursor = PieceCursor{receive.pieces.views()};
  receive.envelope = &envelope;
  if (!receive.on_device) return outbox_.post(FrameKind::pull, envelope.serial);
  receive.intake.reset(new Intake{envelope.size});
  outbox_.post_pull_into(envelope.serial,
                         receive.intake->offer_targets(receive.pieces.views(), outbox_, sizes_));
}

void Receiver::drop_rest(ReceiveOperation& receive, bool link_lends) {
  const bool lent = receive.intake == nullptr ? link_lends : receive.intake->has_targets();
  if (receive.envelope == nullptr || receive.envelope->landings != 0 ||
      receive.envelope->is_split || lent)
    return;
  receive.intake.reset();
  std::exchange(receive.envelope, nullptr)->target = nullptr;
}

void Receiver::finish_receive(Envelope& envelope, ReceiveOperation& receive,
                              const error_code& error) {
  envelope.payload = Payload::fetched;
  envelope.target = nullptr;
  receive.envelope = nullptr;
  if (receive.goal == Goal::data) *receive.info = std::move(envelope.info);
  receive.finish(error);
  give_back(std::exchange(envelope.credit, 0));
  if (!envelope.held) discard(envelope);
}

Envelope* Receiver::expecting(const Chunk& chunk, std::uint64_t size) {
  const auto found = announced_.find(chunk.serial);
  if (found == announced_.end()) return nullptr;
  Envelope& envelope = *found->second;
  const bool is_next = envelope.payload == Payload::pulled && !envelope.is_split &&
                       chunk.offset == envelope.arrived && size <= envelope.size - chunk.offset;
  return is_next ? &envelope : nullptr;
}

void Receiver::accept(Envelope& envelope, const Chunk& chunk, std::uint64_t size) {
  envelope.arrived += size;
  if (Intake* intake = intake_of(envelope)) intake->confirmed = chunk.confirmed;
}

bool Receiver::on_chunk(const Chunk& chunk, Bytes payload) {
  Envelope* envelope = expecting(chunk, payload.size());
  if (envelope == nullptr) return false;
  if (Intake* intake = intake_of(*envelope)) {
    intake->write(envelope->cursor, payload);
  } else if (envelope->target != nullptr) {
    envelope->size >= kHugeOutput ? envelope->cursor.write(payload, copy_into_huge_output)
                                  : envelope->cursor.write(payload);
  }
  accept(*envelope, chunk, payload.size());
  count_payload_frame(payload.size());
  finish_if_whole(*envelope);
  return true;
}

bool Receiver::on_loan(const Chunk& chunk, const Loan& loan) {
  Envelope* envelope = expecting(chunk, loan.size);
  if (envelope == nullptr || loan.size == 0 || loan.size > sizes_.most_mapped) return false;
  if (try_split(*envelope, loan)) return true;
  Intake* const intake = intake_of(*envelope);
  const bool taken = envelope->target == nullptr || borrower_.read(loan, [&](Bytes lent) {
    PieceCursor<MutableView> to = envelope->cursor;
    return intake != nullptr ? intake->write(to, lent) : borrower_.write(to, lent);
  });
  if (!taken && intake != nullptr) intake->settle();  // These bytes will come again.
  end_loan(*envelope, taken ? loan.size : 0);
  return true;
}

bool Receiver::try_split(Envelope& envelope, const Loan& loan) {
  if (loan.size < sizes_.least_split || envelope.target == nullptr || envelope.landings != 0)
    return false;
  const auto share = borrower_.split(envelope.serial, loan, envelope.cursor.peek());
  if (share) outbox_.post_help(envelope.serial, envelope.arrived + share->start, share->pages);
  return envelope.is_split = share.has_value();
}

bool Receiver::on_helped(std::uint64_t serial, bool helped) {
  const auto found = announced_.find(serial);
  if (found == announced_.end() || !std::exchange(found->second->is_split, false)) return false;
  end_loan(*found->second, borrower_.join(serial, helped));
  return true;
}

// Its answer is its acknowledgement, so a loan does not count as a frame with payload.
void Receiver::end_loan(Envelope& envelope, std::size_t taken) {
  outbox_.post(taken != 0 ? FrameKind::taken : FrameKind::declined, envelope.serial);
  if (taken == 0) return;
  if (envelope.target != nullptr) envelope.cursor.skip(taken);
  accept(envelope, {}, taken);
  counters_.bytes_received += taken;
  counters_.bytes_mapped += taken;
  finish_if_whole(envelope);
}

Envelope* Receiver::begin_landing(const Chunk& chunk, std::uint64_t size,
                                  std::vector<MutableView>& places) {
  Envelope* envelope = expecting(chunk, size);
  if (envelope == nullptr || envelope->target == nullptr) return nullptr;
  if (const Intake* intake = intake_of(*envelope)) {
    if (!intake->has_target(chunk.offset, size)) return nullptr;
    counters_.bytes_direct += size;
  }
  envelope->cursor.advance(size, [&](MutableView part) { places.push_back(part); });
  accept(*envelope, chunk, size);
  count_payload_frame(size);
  ++envelope->landings;
  ++landings_;
  return envelope;
}

void Receiver::end_landing(Envelope& envelope) {
  --landings_;
  --envelope.landings;
  outbox_.request_pump();
  if (!cut_off_reason_) {
    finish_if_whole(envelope);
  } else if (envelope.landings == 0) {
    lose(envelope, Payload::cut_off);
  }
}

void Receiver::finish_if_whole(Envelope& envelope) {
  if (envelope.arrived < envelope.size || envelope.landings != 0) return;
  Intake* const intake = intake_of(envelope);
  if (intake != nullptr && !intake->confirmed) return;
  forget_announcement(envelope);
  ++counters_.rendezvous_received;
  if (envelope.target != nullptr) {
    const error_code error = intake == nullptr ? error_code{} : intake->finish(counters_);
    envelope.target->intake.reset();
    finish_receive(envelope, *envelope.target, error);
  } else {
    discard(envelope);
  }
  if (stopped_) outbox_.request_pump();  // A close may be waiting for this.
}

bool Receiver::on_withdraw(std::uint64_t serial) {
  const auto found = announced_.find(serial);
  if (found == announced_.end()) return true;  // It crossed our reject.
  Envelope& envelope = *found->second;
  if (envelope.landings != 0) return false;
  lose(envelope, Payload::withdrawn);
  return true;
}

void Receiver::on_recall(std::uint64_t serial) {
  const auto found = announced_.find(serial);
  if (found == announced_.end()) return;
  Envelope& envelope = *found->second;
  if (envelope.payload == Payload::announced && !envelope.held) discard(envelope);
}

// The payload of an announced message will never come.
void Receiver::lose(Envelope& envelope, Payload how) {
  forget_announcement(envelope);
  envelope.payload = how;
  if (std::exchange(envelope.is_split, false))
    borrower_.drop(envelope.serial, how == Payload::cut_off);
  ReceiveOperation* receive = std::exchange(envelope.target, nullptr);
  if (!envelope.held) discard(envelope);
  if (receive == nullptr) return;

  receive->envelope = nullptr;
  receive->intake.reset();
  const bool depends_on_peer = receive->source != nullptr || receive->is_tagged;
  if (receive->goal == Goal::fetch || (how == Payload::cut_off && depends_on_peer)) {
    receive->finish(error_of(how));
  } else if (receive->cancelled) {
    receive->finish(*receive->cancelled);
  } else {
    matcher_.restart(*receive);
  }
}

error_code Receiver::error_of(Payload payload) const {
  if (payload == Payload::withdrawn) return Error::withdrawn;
  if (payload == Payload::cut_off) return cut_off_reason_ ? cut_off_reason_ : stop_reason_;
  return Error::already_fetched;
}

void Receiver::release(Envelope& envelope) {
  envelope.held = false;
  if (envelope.payload == Payload::announced && envelope.size == 0) {
    // Its holder has seen all there is, so the send must succeed.
    envelope.payload = Payload::pulled;
    envelope.receiver.outbox_.post(FrameKind::pull, envelope.serial);
  } else if (envelope.target == nullptr) {
    envelope.receiver.discard(envelope);
  }
}

void Receiver::discard(Envelope& envelope) {
  if (envelope.payload == Payload::announced) {
    forget_announcement(envelope);
    reject(envelope);
  } else if (envelope.is_call && !envelope.replied && !cut_off_reason_) {
    outbox_.post(FrameKind::no_reply, envelope.serial);
  }
  give_back(envelope.credit);
  envelope.destroy();
}

void Receiver::on_credit_request() {
  credit_wanted_ = true;
  send_credit();
}

[[gnu::noinline]] void Receiver::send_credit() {
  if (owed_ == 0 || cut_off_reason_) return;
  credit_wanted_ = false;
  outbox_.post(FrameKind::credit, std::exchange(owed_, 0));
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
  for (Envelope* envelope : announced_in(Payload::announced)) {
    reject(*envelope);
    lose(*envelope, Payload::cut_off);
  }
  queues_.for_each([&](auto& queues) { finish_all(queues.receives, pending); });
}

void Receiver::cut_off_pulls(const error_code& error) {
  if (cut_off_reason_) return;
  cut_off_reason_ = error;
  borrower_.unmap();
  for (Envelope* envelope : announced_in(Payload::pulled)) {
    if (envelope->landings == 0) lose(*envelope, Payload::cut_off);
  }
}

void Receiver::discard_stored(Discard which) {
  if (which == Discard::none) return;
  queues_.for_each([&](auto& queues) {
    if (queues.messages.empty()) return;
    if (which == Discard::unwanted && matcher_.is_wanted(queues.messages.front().id)) return;
    while (!queues.messages.empty()) discard(queues.messages.front());
  });
}

}  // namespace halyard::protocol
