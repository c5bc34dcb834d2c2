#include "protocol/sender.hpp"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "core/explained.hpp"
#include "memory/packer.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

// One pump sends about this many bytes. Each frame adds `kFrameWeight` to the count.
constexpr std::size_t kPumpBudget = std::size_t{256} << 10U;
constexpr std::size_t kFrameWeight = 1024;
// A pushed payload goes in this many chunks, unless those would be too short or too long.
constexpr std::size_t kPushedChunks = 4;
constexpr std::size_t kShortestPushedChunk = std::size_t{8} << 10U;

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

bool Sender::admit(SendOperation& send) {
  const Error error = check(send);
  if (error == kNoError && !stopped_) [[likely]]
    return true;
  send.finish(error != kNoError ? error : stop_reason_);
  return false;
}

bool Sender::start(SendOperation& send) {
  if (!admit(send)) return false;
  enqueue(send);
  return true;
}

bool Sender::start_in_stream(SendOperation& reply) {
  if (const error_code failure = streams_.failure_of(reply.answered_call); failure && !stopped_) {
    reply.finish(failure);
    return false;
  }
  if (!admit(reply)) return false;
  enlist(reply);
  streams_.add(reply);
  return true;
}

void Sender::fail_stream(std::uint64_t call, const error_code& reason) {
  List<SendOperation> unsent;
  streams_.fail(call, reason, unsent);
  while (!unsent.empty()) conclude(unsent.front(), reason);
}

void Sender::start_batch(BatchOperation& batch) {
  batch.records = detail::Block{sizes_.batch_bytes};
  enqueue(batch);
  ++waiting_batches_;
  open_batch_ = &batch;
  outbox_.request_pump();
}

void Sender::enlist(SendOperation& send) {
  send.serial = next_serial_++;
  pending_ += weight_of(send);
  ++waiting_;
  (send.role == kTagged ? unsent_tagged_ : unsent_).push_back(send);
}

void Sender::enqueue(SendOperation& send) {
  enlist(send);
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
    SendOperation* const stream = next_stream();
    const auto [message, is_wanted] =
        streams_turn_ && stream != nullptr ? Backlog::Next{} : next_message();
    streams_turn_ = message != nullptr;
    if (message != nullptr) {
      spent += send_message(*message, is_wanted);
    } else if (stream != nullptr) {
      spent += send_chunk(*stream);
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

// Writes the payload from the next cache line on, and returns the rest. The receiver may be polling
// a frame's first line, and would take it back between two writes.
[[gnu::noinline]] ConstView Sender::write_end(std::byte* end_of_frame, ConstView payload) {
  std::byte* const start = end_of_frame - payload.size();
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(start) % detail::kCacheLine;
  outbox_.adaptive_copy().copy(start + skipped, payload.as_span().data() + skipped,
                               payload.size() - skipped);
  return payload.subview(0, skipped);
}

// An eager payload is read from `payload`, which has the bytes of the message's pieces.
void Sender::send_frame(const MessageOutline& message, std::span<const ConstView> payload) {
  const std::size_t size = (message.flags & kAnnounced) != 0 ? 0 : message.size;
  const std::size_t frame_size = message.head_size() + size;
  if (frame_size > sizes_.largest_inline || !try_inline(message, payload, frame_size))
    outbox_.send_message(message, payload, size);
}

// Copies a device payload to the host before its frame starts, since a frame cannot fail halfway.
// False if the send has failed.
[[gnu::noinline]] bool Sender::stage_eager_payload(SendOperation& send) {
  const error_code error =
      attempt([&] { downloaded_ = io_.download(send.pieces.views(), send.size); });
  if (error) withdraw(send, error);
  if (error) return false;
  counters_.bytes_staged += send.size;
  send.route.ways |= trace::kStaged;
  return true;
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
  if ((send.role & (kCall | kReply)) != 0) message.terms = terms_of(send);
  if (!eager || send.role == kCall) by_serial_.emplace(send.serial, &send);
  if (is_wanted) message.flags |= kWanted;

  if (!eager) {
    if (wants_eager(send.protocol, send.size) && send.stage != Stage::blocked)
      ++counters_.credit_shortages;
    if (!is_wanted) credit_ -= announcement_cost(send);
    send.stage = Stage::announced;
    message.flags |= kAnnounced;
    if (send.on_device) prepare_link_for(send);
    send.size >= sizes_.least_zero_copy ? announce_large(send, message) : send_frame(message);
    return message.head_size();
  }
  credit_ -= cost;
  count_eager(send.size);
  send.frame_number = payload_frames_;
  send.stage = Stage::last_frame;
  if (send.on_device) downloaded_view_ = downloaded_;
  send_frame(message, send.on_device ? std::span{&downloaded_view_, 1} : message.pieces);
  on_frame_passed_to_link(send);
  return message.size;
}

// All of it goes within this call, so no cancellation finds it half sent.
[[gnu::noinline]] bool Sender::try_push(SendOperation& send) {
  if (send.size > sizes_.most_pushed || send.role != kTagged ||
      send.protocol != Protocol::automatic || send.pieces.views().size() != 1)
    return false;
  Packer* const packer = Packer::first_of(send.pieces.views());
  if (send.on_device && packer == nullptr) return false;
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
  send.route.start(send.serial, trace::kPushed);
  send_frame(message);
  PieceCursor cursor{message.pieces};
  PackedChunks packed;
  for (std::uint64_t offset = 0; offset < send.size; offset += chunk) {
    const std::size_t part = std::min<std::uint64_t>(chunk, send.size - offset);
    outbox_.send_chunk(send.serial, offset,
                       packer == nullptr ? cursor : packed.take(*packer, offset, part), part);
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
  if (send.role != kCall) return conclude(send, send.outcome);
  // The callee must hear of a call that was given up meanwhile.
  if (send.decided) withdraw(send, send.outcome);
}

void Sender::on_reject(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr || send->stage != Stage::announced) return;
  conclude(*send, send->cancelled ? send->cancelled : Error::rejected);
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

Cancellation Sender::cancel(SendOperation& send, const error_code& reason) {
  const bool under_way = send.stage == Stage::streaming || send.stage == Stage::last_frame;
  const bool is_on_offer = send.stage == Stage::announced && send.is_offered;
  if ((under_way || is_on_offer) && send.role == kCall && !send.decided) {
    send.decided = true;
    send.outcome = reason;
  }
  if (send.is_tentative) send.cancelled = reason;
  if (is_on_offer) take_offer_back(send, reason);
  const bool is_in_link = link_has_memory_of(send);
  if (is_on_offer || send.stage == Stage::streaming || (under_way && is_in_link))
    return Cancellation::too_late;
  // If the last frame is in the link, it will still arrive from our own copy, so the send succeeds.
  owes_a_frame_ |= under_way && !send.outcome;
  withdraw(send, under_way ? send.outcome : reason);
  return is_in_link ? Cancellation::too_late : Cancellation::done;
}

Cancellation Sender::abandon(SendOperation& send, const error_code& reason) {
  const bool uses_zero_copy = send.is_offered || link_has_memory_of(send) ||
                              (send.stream != nullptr && send.stream->uses_zero_copy());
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
  // A call is withdrawn also when it has arrived, so that its callee drops it or stops its work.
  const bool is_unanswered_call =
      send.call_number != 0 && send.reply == nullptr && !send.is_concluded;
  const bool is_unsent_reply = send.role == kReply && is_waiting(send);
  const std::uint64_t call = send.answered_call;
  if (send.stage == Stage::announced || send.stage == Stage::streaming || is_unanswered_call)
    outbox_.post(FrameKind::withdraw, send.serial);
  if (is_unsent_reply) outbox_.post(FrameKind::no_reply, call);
  conclude(send, reason);
  // The rest of a stream must not follow a gap.
  if (is_unsent_reply) fail_stream(call, Error::withdrawn);
}

// Finishes the operation as soon as the link no longer reads its memory.
void Sender::conclude(SendOperation& send, error_code outcome) {
  if (is_waiting(send)) dequeue(send, false);
  leave_list<>(send);
  // A call that waited for its chunks may have left its serial to a `RequestCopy`.
  if (!by_serial_.empty() && !send.is_concluded) by_serial_.erase(send.serial);
  if (send.is_held) [[unlikely]]
    early_pulls_.erase(send.serial);
  if (&send == in_link_) {
    outbox_.release_payload();
    in_link_ = nullptr;
  }
  if (send.zero_copy_chunks != 0 && !release_chunks(send)) [[unlikely]] {
    send.stage = Stage::last_frame;
    send.decided = send.is_concluded = true;
    send.outcome = outcome;
    return;
  }
  leave_list<StartOrder>(send);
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

void Sender::fail_waiting(const error_code& error) {
  for (auto* sends : {&unsent_, &unsent_tagged_}) {
    for (auto next = sends->begin(); next != sends->end();) {
      if (SendOperation& send = *next++; is_waiting(send)) conclude(send, error);
    }
  }
}

// False if no stream was holding anything back.
bool Sender::fail_stalled_streams(const error_code& reason) {
  std::set<std::uint64_t> stalled_streams;
  for (const SendOperation& send : unsent_) {
    if (send.is_held_back) stalled_streams.insert(send.answered_call);
  }
  for (const std::uint64_t call : stalled_streams) {
    outbox_.post(FrameKind::no_reply, call);
    fail_stream(call, reason);
  }
  return !stalled_streams.empty();
}

bool Sender::withdraw_untaken(const error_code& reason) {
  bool any = fail_stalled_streams(reason);
  for (auto next = unsent_.begin(); next != unsent_.end();) {
    SendOperation& send = *next++;
    if (send.stage != Stage::blocked && send.stage != Stage::announced) continue;
    send.is_offered ? take_offer_back(send, reason) : withdraw(send, reason);
    any = true;
  }
  return any;
}

void Sender::cancel_untagged(const error_code& reason) {
  fail_stalled_streams(reason);  // First, because the end of one part ends those beside it.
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
  if (error == Error::peer_closed) end_arrived_calls(acknowledged);
  for (auto* sends : {&unsent_, &unsent_tagged_}) {
    while (!sends->empty()) {
      SendOperation& send = sends->front();
      sends->pop_front();
      if (!send.is_concluded) conclude(send, error);
    }
  }
  abandon_replies(error);
}

}  // namespace halyard::protocol
