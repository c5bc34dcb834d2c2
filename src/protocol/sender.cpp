#include "protocol/sender.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/explained.hpp"
#include "protocol/envelope.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

// One pump sends about this many bytes. Each frame adds `kFrameWeight` to the count.
constexpr std::size_t kPumpBudget = std::size_t{256} << 10U;
constexpr std::size_t kFrameWeight = 1024;
// A pushed payload goes in this many chunks, unless those would be too short or too long.
constexpr std::size_t kPushedChunks = 4;
constexpr std::size_t kShortestPushedChunk = std::size_t{8} << 10U;
// Bounds all `RequestCopy`s together. Beyond it, an answered call waits for its callee's fetch.
constexpr std::uint64_t kMostCopiedBytes = std::uint64_t{64} << 20U;

MessageOutline outline_of(const SendOperation& send) {
  return {.id = send.id,
          .flags = static_cast<std::uint8_t>(send.role | (send.is_internal ? kInternal : 0)),
          .serial = send.serial,
          .call = send.answered_call,
          .size = send.size,
          .pieces = send.pieces.views(),
          .header = send.header,
          .label = send.label};
}

// A reply takes no credit: the caller asked for it, and so bounds the number of replies.
std::uint64_t eager_cost(const SendOperation& send) {
  return send.role == kReply ? 0 : credit_cost(outline_of(send).head_size() + send.size);
}

std::uint64_t announcement_cost(const SendOperation& send) {
  if (send.role == kReply || send.role == kTagged) return 0;
  MessageOutline message = outline_of(send);
  message.flags |= kAnnounced;
  return credit_cost(message.head_size());
}

// Tagged sends do not count toward the limit on pending sends.
std::size_t weight_of(const SendOperation& send) { return send.role == kTagged ? 0 : 1; }

}  // namespace

/// A copy of a request that the callee may still fetch after replying, so that the call can end. It
/// deletes itself when it finishes.
class Sender::RequestCopy final : public SendOperation {
 public:
  RequestCopy(Sender& sender, const SendOperation& call)
      : SendOperation{{}},
        sender_{sender},
        memory_{sender.io_.copy_of_start(call.pieces.views(), call.size, call.size)} {
    pieces = memory_;
    serial = call.serial;
    size = call.size;
    stage = Stage::announced;
    is_copy = true;
    sender.copied_bytes_ += size;
  }

  void finish(const error_code& /*error*/) override {
    sender_.copied_bytes_ -= size;
    sender_.outbox_.request_pump();  // Another copy or a close may have waited for this one.
    delete this;
  }

 private:
  Sender& sender_;
  Buffer memory_;
};

bool Sender::start(SendOperation& send) {
  if (const Error error = check(send); error != kNoError || stopped_) [[unlikely]] {
    send.finish(error != kNoError ? error : stop_reason_);
    return false;
  }
  enqueue(send);
  return true;
}

void Sender::start_batch(BatchOperation& batch) {
  batch.records = detail::Block{sizes_.batch_bytes};
  enqueue(batch);
  ++waiting_batches_;
  open_batch_ = &batch;
  outbox_.request_pump();
}

void Sender::enqueue(SendOperation& send) {
  send.serial = next_serial_++;
  pending_ += weight_of(send);
  ++waiting_;
  (send.role == kTagged ? unsent_tagged_ : unsent_).push_back(send);
  if (send.is_held || !held_.empty()) [[unlikely]]
    return held_.add(send, queued_);
  queued_.push_back(send);
}

Error Sender::check(SendOperation& send) const {
  const auto [size, error, on_device] = measure(send.pieces.views());
  if (error != kNoError) return error;
  send.size = size;
  send.on_device = on_device;
  if (send.header.size() > limits::max_header_size) return Error::header_too_large;
  if (!send.header.empty() && !cpu_can_access(send.header.kind())) return Error::wrong_memory_kind;
  if (const Error wrong = check_piece(send.header); wrong != kNoError) return wrong;
  if (send.protocol == Protocol::eager &&
      (size > limits::max_eager_size || eager_cost(send) > window_)) {
    return Error::eager_too_large;
  }
  return pending_ + weight_of(send) <= max_pending_ ? kNoError : Error::too_many_pending;
}

void Sender::pump() {
  if (!answered_.empty()) [[unlikely]]
    copy_unfetched_requests();
  for (std::size_t spent = 0; spent < kPumpBudget; spent += kFrameWeight) {
    outbox_.send_controls();
    if (outbox_.busy()) return;
    // Messages and chunks take turns, so that neither starves the other.
    const bool streams = !streaming_.empty();
    const auto [message, is_wanted] = streams_turn_ && streams ? Backlog::Next{} : next_message();
    streams_turn_ = message != nullptr;
    if (message != nullptr) {
      spent += send_message(*message, is_wanted);
    } else if (streams) {
      spent += send_chunk(streaming_.front());
    } else {
      return outbox_.send_controls();
    }
  }
  outbox_.request_pump();
}

bool Sender::has_credit_for(const SendOperation& send) const {
  if (send.is_batch || (wants_eager(send.protocol, send.size) && eager_cost(send) <= credit_))
    return true;
  return send.protocol != Protocol::eager && announcement_cost(send) <= credit_;
}

Backlog::Next Sender::next_message() {
  if (!backlog_.empty()) [[unlikely]] {
    const auto next =
        backlog_.next([&](const SendOperation& send) { return has_credit_for(send); });
    if (next.send != nullptr) return next;
    request_credit();
  }
  while (!queued_.empty()) {
    SendOperation& send = queued_.front();
    // More credit is sure to come, and a rendezvous would wait for a receive as well.
    if (awaits_first_credit_ && !send.is_batch && wants_eager(send.protocol, send.size) &&
        eager_cost(send) > credit_) [[unlikely]]
      break;
    if ((backlog_.empty() || !backlog_.is_ahead_of(send)) && has_credit_for(send)) return {&send};
    block(send);
  }
  return {};
}

void Sender::block(SendOperation& send) {
  leave_list<>(send);
  send.stage = Stage::blocked;
  backlog_.add(send);
  ++counters_.credit_shortages;
  request_credit();
}

// The receiver returns credit in batches, and may be holding back just what we need.
void Sender::request_credit() {
  if (!std::exchange(credit_requested_, true)) outbox_.post(FrameKind::credit_request);
}

void Sender::dequeue(SendOperation& send, bool leaves) {
  send.stage == Stage::blocked ? backlog_.remove(send, leaves) : leave_list<>(send);
  if (send.is_parked) [[unlikely]]
    held_.on_change(send, queued_);
  --waiting_;
  if (send.is_batch) --waiting_batches_;
  if (&send == open_batch_) open_batch_ = nullptr;
}

// Copies a device payload to the host before its frame starts, since a frame cannot fail halfway.
// False if the send has failed.
[[gnu::noinline]] bool Sender::stage_eager_payload(SendOperation& send) {
  const error_code error =
      attempt([&] { downloaded_ = io_.download(send.pieces.views(), send.size); });
  if (error) withdraw(send, error);
  if (!error) counters_.bytes_staged += send.size;
  return !error;
}

std::size_t Sender::send_message(SendOperation& send, bool is_wanted) {
  if (send.is_batch) return send_batch(static_cast<BatchOperation&>(send));
  if (send.is_held) [[unlikely]]
    return announce_held(send, outline_of(send));
  if (const std::size_t size = send.size; size > sizes_.least_pushed && try_push(send)) return size;
  MessageOutline message = outline_of(send);
  const std::uint64_t cost = is_wanted ? 0 : eager_cost(send);
  const bool eager = wants_eager(send.protocol, send.size) && cost <= credit_;
  if (eager && send.on_device && !stage_eager_payload(send)) return 0;
  dequeue(send, true);
  if (!eager || send.role == kCall) by_serial_.emplace(send.serial, &send);
  if (is_wanted) message.flags |= kWanted;

  if (!eager) {
    if (wants_eager(send.protocol, send.size) && send.stage != Stage::blocked)
      ++counters_.credit_shortages;
    if (!is_wanted) credit_ -= announcement_cost(send);
    send.stage = Stage::announced;
    message.flags |= kAnnounced;
    outbox_.send_message(message, {});
    return message.head_size();
  }
  credit_ -= cost;
  count_eager(send.size);
  send.frame_number = payload_frames_;
  send.stage = Stage::last_frame;
  if (send.on_device) downloaded_view_ = downloaded_;
  outbox_.send_message(message, send.on_device ? std::span{&downloaded_view_, 1} : message.pieces);
  on_frame_passed_to_link(send);
  return message.size;
}

// All of it goes within this call, so no cancellation finds it half sent.
[[gnu::noinline]] bool Sender::try_push(SendOperation& send) {
  if (send.size > sizes_.most_pushed || send.role != kTagged ||
      send.protocol != Protocol::automatic || send.on_device || send.pieces.views().size() != 1)
    return false;
  MessageOutline message = outline_of(send);
  message.flags |= kAnnounced;
  message.kind = FrameKind::push;
  const std::size_t chunk = std::min<std::uint64_t>(
      round_up(send.size / kPushedChunks, kShortestPushedChunk), sizes_.copied_chunk);
  const std::size_t chunks = round_up(send.size, chunk) / chunk;
  const std::uint64_t size = message.head_size() + send.size;
  // Half of the window stays for small messages, which programs expect to need no receive.
  if (credit_cost(size) + (awaits_first_credit_ ? 0 : granted_ / 2) > credit_ ||
      !outbox_.link().has_room_for(1 + chunks, size + (chunks * kChunkHeadSize)))
    return false;
  dequeue(send, true);
  credit_ -= credit_cost(size);
  outbox_.send_message(message, {});
  PieceCursor cursor{message.pieces};
  for (std::uint64_t offset = 0; offset < send.size; offset += chunk) {
    const std::size_t part = std::min<std::uint64_t>(chunk, send.size - offset);
    outbox_.send_chunk(send.serial, offset, cursor, part);
    cursor.skip(part);
  }
  payload_frames_ += chunks - 1;
  count_eager(send.size);
  on_payload_sent(send);
  return true;
}

std::size_t Sender::send_batch(BatchOperation& batch) {
  dequeue(batch, true);
  const std::size_t size = batch.size;
  payload_frames_ += batch.messages;
  counters_.eager_sent += batch.messages;
  counters_.bytes_sent += size - (batch.messages * kBatchRecordHeadSize);
  batch.pieces = ConstView{batch.records.data(), size};
  batch.stage = Stage::last_frame;
  outbox_.send_batch(batch.pieces.views().first<1>(), batch.label);
  on_frame_passed_to_link(batch);
  return size;
}

[[gnu::noinline]] std::size_t Sender::send_chunk(SendOperation& send) {
  std::size_t size = 0;
  if (send.stream == nullptr) [[likely]] {
    size = send_plain_chunk(send);
  } else if (const error_code error =
                 attempt([&] { size = send.stream->send_next(send.serial); })) {
    withdraw(send, error);
    return 0;
  } else if (send.stream->awaits_single_copy()) {
    leave_list<>(send);
    return 0;
  }
  const Tail before = tail();
  tail_end_ = ++payload_frames_;
  count_streamed(send, size);
  tail_ = {before.frames + 1, before.bytes + size};
  const bool is_needed = !send.is_internal || !send.decided;
  tail_completed_by_ = send.stage == Stage::last_frame && is_needed ? send.serial : 0;
  on_frame_passed_to_link(send);
  return size;
}

std::size_t Sender::send_plain_chunk(SendOperation& send) {
  const std::uint64_t left = send.size - send.streamed;

  // The sender's copy and the receiver's overlap only if there are two chunks or more.
  const std::size_t chunk = sizes_.copied_chunk / (send.size < 2 * sizes_.copied_chunk ? 2 : 1);
  const std::size_t size = std::min<std::uint64_t>(left, chunk);
  outbox_.send_chunk(send.serial, send.streamed, send.cursor, size);
  send.cursor.skip(size);
  return size;
}

void Sender::count_streamed(SendOperation& send, std::size_t size) {
  send.streamed += size;
  counters_.bytes_sent += size;
  if (send.stream == nullptr ? send.streamed != send.size : !send.stream->is_finished()) return;
  leave_list<>(send);
  send.awaits_receipt = send.is_tentative;
  if (!send.awaits_receipt) end_stream(send);
}

void Sender::end_stream(SendOperation& send) {
  ++counters_.rendezvous_sent;
  send.stage = Stage::last_frame;
}

void Sender::on_frame_passed_to_link(SendOperation& send) {
  if (outbox_.has_frame_in_link()) {
    in_link_ = &send;
  } else if (send.stage == Stage::last_frame) {
    on_payload_sent(send);
  }
}

void Sender::on_link_ready() {
  owes_a_frame_ = false;
  if (SendOperation* send = std::exchange(in_link_, nullptr)) on_frame_passed_to_link(*send);
}

void Sender::on_payload_sent(SendOperation& send) {
  send.stage = Stage::sent;
  send.stream.reset();
  leave_list<StartOrder>(send);
  if (send.decided || send.role != kCall) conclude(send, send.outcome);
}

// In this and the next handlers, an unknown serial belongs to a send that was cancelled meanwhile.
void Sender::on_pull(std::uint64_t serial, const std::vector<Target>* targets, std::uint8_t flags) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stage != Stage::announced) return;
  if (send->is_held) [[unlikely]] {
    early_pulls_.try_emplace(serial, targets == nullptr ? std::nullopt : std::optional{*targets},
                             flags);
    return;
  }
  const bool by_kernel = (flags & kByKernel) != 0;
  send->stage = Stage::streaming;
  leave_list<>(*send);
  if (send->is_copy) {  // From now on a close waits for it.
    leave_list<StartOrder>(*send);
    unsent_.insert(std::ranges::upper_bound(unsent_, serial, {}, &SendOperation::serial), *send);
  }
  const auto pieces = send->pieces.views();
  send->cursor = PieceCursor{pieces};
  const std::vector<Target> none;
  if (send->copies_only) targets = &none;
  const auto avoids_a_copy = [&](const ConstView& piece) {
    return piece.size() >= sizes_.least_zero_copy ||
           (by_kernel && piece.size() >= sizes_.least_by_kernel) ||
           (piece.kind() == MemoryKind::shared && piece.size() >= sizes_.least_mapped);
  };
  if (targets != nullptr || send->on_device || std::ranges::any_of(pieces, avoids_a_copy))
    send->stream = io_.open_stream({.pieces = pieces,
                                    .may_change = send->role == kReply,
                                    .targets = targets,
                                    .by_kernel = by_kernel,
                                    .keeps_mappings = (flags & kKeepsMappings) != 0,
                                    .may_lend = outbox_.may_lend(send->is_cancellable())},
                                   outbox_, counters_);
  streaming_.push_back(*send);
}

// With no targets, nothing goes by a zero-copy send, which could not be rewound.
void Sender::on_tentative_pull(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stage != Stage::announced || send->is_held) return;
  const std::vector<Target> none;
  send->is_tentative = true;
  on_pull(serial, &none, 0);
}

void Sender::on_received(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || !std::exchange(send->awaits_receipt, false)) return;
  send->is_tentative = false;
  end_stream(*send);
  if (send != in_link_) on_payload_sent(*send);
}

void Sender::on_rewind(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || !std::exchange(send->is_tentative, false)) return;
  if (send->cancelled) return withdraw(*send, send->cancelled);
  if (send == in_link_ && outbox_.release_payload()) in_link_ = nullptr;
  leave_list<>(*send);
  send->stream.reset();
  send->streamed = 0;
  send->awaits_receipt = false;
  send->stage = Stage::announced;
  if (send->reply != nullptr) answered_.push_back(*send);
  outbox_.post(FrameKind::rewound, serial);
}

void Sender::on_single_copy_ended(std::uint64_t serial, bool taken) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stream == nullptr || !send->stream->awaits_single_copy()) return;
  streaming_.push_front(*send);
  count_streamed(*send, send->stream->end_single_copy(taken));
  if (send->stage == Stage::last_frame) on_payload_sent(*send);
}

bool Sender::on_help(std::uint64_t serial, std::uint64_t offset, const ArenaKey& pages) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stream == nullptr || !send->stream->awaits_single_copy())
    return true;
  const Bytes share = send->stream->part_of_single_copy(offset, pages.size).as_span();
  if (share.size() != pages.size) return false;
  outbox_.post(io_.write(pages, share) ? FrameKind::helped : FrameKind::not_helped, serial);
  return true;
}

void Sender::on_reject(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send != nullptr && send->stage == Stage::announced) conclude(*send, Error::rejected);
}

void Sender::on_released(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send != nullptr && send->stage == Stage::announced) on_payload_sent(*send);
}

void Sender::on_unseen(std::uint64_t serial) {
  SendOperation* call = by_serial_.get(serial);
  if (call != nullptr && call->role == kCall) conclude(*call, Error::peer_closed);
}

void Sender::on_no_reply(std::uint64_t serial) {
  SendOperation* call = by_serial_.get(serial);
  if (call == nullptr || call->role != kCall) return;
  if (!call->decided) {
    answer(*call, Error::no_reply);
  } else if (call->stage == Stage::announced) {
    answer(*call, call->outcome);  // We are closing, and nobody will fetch it now.
  }
}

bool Sender::on_credit(std::uint64_t bytes) {
  if (bytes > window_ - credit_) return false;
  credit_ += bytes;
  granted_ = std::max(granted_, credit_);
  credit_requested_ = awaits_first_credit_ = false;
  ++credit_returns_;
  backlog_.on_credit();
  return true;
}

void Sender::on_reclaim(std::uint64_t bytes) {
  const std::uint64_t unused = std::min(bytes, credit_);
  credit_ -= unused;
  granted_ -= std::min(granted_, unused);
  outbox_.post(FrameKind::relinquish, unused);
}

SendOperation* Sender::find_call(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  return send != nullptr && send->role == kCall && !send->decided ? send : nullptr;
}

void Sender::on_reply(SendOperation& call, Envelope& reply) {
  call.reply = &reply;
  // The callee of an internal call needs nothing more of it once it has answered.
  if (call.is_internal && tail_completed_by_ == call.serial) tail_completed_by_ = 0;
  if (call.stage != Stage::announced || call.is_internal) return answer(call, {});
  call.decided = true;
  answered_.push_back(call);
  outbox_.request_pump();
}

// Ends answered calls by copying their requests. Waiting for the fetch instead could deadlock with
// a callee that waits for its caller.
[[gnu::noinline]] void Sender::copy_unfetched_requests() {
  while (!answered_.empty()) {
    SendOperation& call = answered_.front();
    if (copied_bytes_ != 0 && copied_bytes_ + call.size > kMostCopiedBytes) return;
    RequestCopy* copy = nullptr;
    if (const error_code error = attempt([&] { copy = new RequestCopy{*this, call}; })) {
      withdraw(call, error);
      continue;
    }
    conclude(call, {});
    ++pending_;
    by_serial_.emplace(copy->serial, copy);
    copies_.push_back(*copy);
  }
}

void Sender::answer(SendOperation& call, const error_code& outcome) {
  if (call.stage == Stage::streaming) {
    call.decided = true;
    call.outcome = outcome;
    return;
  }

  if (call.stage == Stage::announced) outbox_.post(FrameKind::withdraw, call.serial);
  conclude(call, outcome);
}

Cancellation Sender::cancel(SendOperation& send, const error_code& reason) {
  const bool under_way = send.stage == Stage::streaming || send.stage == Stage::last_frame;
  if (under_way && send.role == kCall && !send.decided) {
    send.decided = true;
    send.outcome = reason;
  }
  if (send.is_tentative) send.cancelled = reason;
  if (send.stage == Stage::streaming || (under_way && !outbox_.release_payload())) {
    return Cancellation::too_late;
  }
  // If the last frame is in the link, it will still arrive from our own copy, so the send succeeds.
  owes_a_frame_ |= under_way && !send.outcome;
  withdraw(send, under_way ? send.outcome : reason);
  return Cancellation::done;
}

Cancellation Sender::abandon(SendOperation& send, const error_code& reason) {
  const bool uses_zero_copy = send.stream != nullptr && send.stream->uses_zero_copy();
  if (send.stage != Stage::streaming || uses_zero_copy) return cancel(send, reason);
  // The receiver may be stopped between its last copy and its answer, and will deliver the message.
  const bool has_left = send.awaits_receipt || (send.stream != nullptr && !send.stream->revoke());
  if (!has_left || send.role == kCall) {
    withdraw(send, reason);
  } else if (send.is_tentative) {
    withdraw(send, Error::outcome_unknown);
  } else {
    on_single_copy_ended(send.serial, true);
  }
  return Cancellation::done;
}

// Concludes the send, and tells the peer not to wait for the rest of it.
void Sender::withdraw(SendOperation& send, const error_code& reason) {
  // A stored call that nobody takes would keep its credit for good, so it is withdrawn too.
  const bool is_unanswered_call =
      send.role == kCall && !is_waiting(send) && send.reply == nullptr && !send.is_internal;
  if (send.stage == Stage::announced || send.stage == Stage::streaming ||
      (is_unanswered_call && send.frame_number != 0)) {
    outbox_.post(FrameKind::withdraw, send.serial);
  } else if (send.role == kReply && is_waiting(send)) {
    outbox_.post(FrameKind::no_reply, send.answered_call);
  }
  conclude(send, reason);
}

// Finishes the operation as soon as the link no longer reads its memory.
void Sender::conclude(SendOperation& send, error_code outcome) {
  if (is_waiting(send)) dequeue(send, false);
  leave_list<>(send);
  leave_list<StartOrder>(send);
  if (!by_serial_.empty()) by_serial_.erase(send.serial);
  if (send.is_held) [[unlikely]]
    early_pulls_.erase(send.serial);
  if (&send == in_link_) {
    if (!outbox_.release_payload()) {
      send.stage = Stage::last_frame;
      send.decided = true;
      send.outcome = outcome;
      return;
    }
    in_link_ = nullptr;
  }
  send.stream.reset();
  if (!downloaded_.empty() && in_link_ == nullptr) [[unlikely]]
    downloaded_ = {};
  if (send.reply != nullptr && outcome) Receiver::release(*std::exchange(send.reply, nullptr));
  pending_ -= weight_of(send);
  send.finish(outcome);
}

void Sender::stop(const error_code& reason) {
  if (std::exchange(stopped_, true)) return;
  stop_reason_ = reason;
}

void Sender::abandon_replies(const error_code& reason) {
  for (SendOperation& send : unsent_) {
    if (send.role == kCall && !std::exchange(send.decided, true)) send.outcome = reason;
  }
  std::vector<SendOperation*> waiting;
  for (const auto& [serial, send] : by_serial_) {
    if (send->stage == Stage::sent) waiting.push_back(send);
  }
  for (SendOperation* call : waiting) conclude(*call, reason);
}

void Sender::withdraw_answered_requests() {
  outbox_.request_pump();
  while (!answered_.empty()) withdraw(answered_.front(), {});
  while (!copies_.empty()) withdraw(copies_.front(), {});
}

void Sender::fail_waiting(const error_code& error) {
  for (auto* sends : {&unsent_, &unsent_tagged_}) {
    for (auto next = sends->begin(); next != sends->end();) {
      if (SendOperation& send = *next++; is_waiting(send)) conclude(send, error);
    }
  }
}

bool Sender::withdraw_untaken(const error_code& reason) {
  bool any = false;
  for (auto next = unsent_.begin(); next != unsent_.end();) {
    SendOperation& send = *next++;
    if (send.stage != Stage::blocked && send.stage != Stage::announced) continue;
    withdraw(send, reason);
    any = true;
  }
  return any;
}

void Sender::cancel_untagged(const error_code& reason) {
  std::vector<SendOperation*> sends;
  for (SendOperation& send : unsent_) {
    if (!send.is_batch) sends.push_back(&send);
  }
  for (const auto& [serial, call] : by_serial_) {
    if (call->stage == Stage::sent) sends.push_back(call);
  }
  for (SendOperation* send : sends) abandon(*send, reason);
}

void Sender::fail(const error_code& error, std::uint64_t acknowledged) {
  withdraw_answered_requests();
  if (error == Error::peer_closed) {
    // `peer_closed` promises that a call has not run, so those that arrived get `no_reply`.
    std::vector<SendOperation*> calls;
    for (const auto& [serial, send] : by_serial_) {
      if (send->role == kCall && send->stage > Stage::announced &&
          send->frame_number <= acknowledged)
        calls.push_back(send);
    }
    for (SendOperation* call : calls)
      conclude(*call, call->decided ? call->outcome : Error::no_reply);
  }
  while (!unsent_.empty()) conclude(unsent_.front(), error);
  while (!unsent_tagged_.empty()) conclude(unsent_tagged_.front(), error);
  abandon_replies(error);
}

}  // namespace halyard::protocol
