// The part of the receiver that admits or refuses calls, and follows each until it is answered.
#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/metrics.hpp"
#include "protocol/receiver.hpp"
#include "protocol/stream_sender.hpp"

namespace halyard::protocol {

[[gnu::noinline]] bool Receiver::on_call(Envelope& call, const MessageFrame& frame) {
  if (!frame.has(kInternal) && !calls_.emplace(call.serial, &call).second) {
    call.is_call = false;
    discard(call);
    return false;
  }
  CallState& state = *(call.call = new CallState);
  if (frame.has(kInternal)) {
    call.is_internal = true;
    ++internal_calls_;
    wanted_internal_calls_ += call.is_outside_window ? 1 : 0;
    matcher_.offer_internal_call(call);
    return true;
  }
  state.arrival = CallClock::now();
  state.deadline = decode_deadline(frame.terms, state.arrival);
  state.is_pending = true;
  ++counters_.calls_received;
  ++counters_.pending_calls;
  const Refusal refusal = judge(call);
  refusal == Refusal::none ? matcher_.offer(call) : refuse(call, refusal);
  return true;
}

Refusal Receiver::judge(const Envelope& call) {
  if (is_draining_) return Refusal::draining;
  if (call.call->deadline <= call.call->arrival) return Refusal::expired;
  if (policy_.refuses_unserved && !matcher_.is_served(queues_, call.id)) return Refusal::not_served;
  return counters_.pending_calls + unfinished_replies_ > policy_.max_pending ? Refusal::overloaded
                                                                             : Refusal::none;
}

void Receiver::refuse(Envelope& call, Refusal refusal) {
  ++counters_.calls_refused;
  call.call->refusal = refusal;
  discard(call);
}

// Tells the caller that it gets no reply, or no further one. The kind of frame says whether the
// call may have run.
void Receiver::give_up_call(const Envelope& call) {
  const bool is_announced = call.payload == Payload::announced;
  const CallState& state = *call.call;
  const bool has_parts = state.streams != nullptr;
  if (state.refusal != Refusal::none)
    return outbox_.post(FrameKind::refused, call.serial, static_cast<MessageId>(state.refusal));
  if (is_announced && (call.replied || has_parts)) outbox_.post(FrameKind::released, call.serial);
  if (call.replied) return;
  if (stopped_ && !call.was_taken) return outbox_.post(FrameKind::unseen, call.serial);
  const bool is_unfetched = is_announced && !stopped_ && !has_parts;
  outbox_.post(is_unfetched ? FrameKind::reject : FrameKind::no_reply, call.serial);
}

void Receiver::on_answered(Envelope& call, bool has_failed) {
  call.replied = true;
  counters_.failures_sent += has_failed ? 1 : 0;
  end_pending(call);
}

void Receiver::skip(Envelope& part) {
  if (part.payload != Payload::announced || part.has_held_fetch) return;
  outbox_.post(FrameKind::released, part.serial);
  lose(part, Payload::withdrawn);
}

void Receiver::end_pending(const Envelope& call) {
  CallState& state = *call.call;
  if (!std::exchange(state.is_pending, false)) return;
  --counters_.pending_calls;
  if (call.was_taken)
    add_latency(matcher_.calls_served(), call.id, CallClock::now() - state.arrival);
  finish_all(state.waits_for_cancellation, aborted());
}

void Receiver::on_caller_gone(std::uint64_t serial) {
  const Envelope* const call = calls_.get(serial);
  if (call == nullptr || !call->call->is_pending || std::exchange(call->call->is_cancelled, true))
    return;
  ++counters_.calls_cancelled;
  finish_all(call->call->waits_for_cancellation, {});
}

void Receiver::await_cancellation(const Envelope& call, WaitOperation& wait) {
  if (!call.is_call) return wait.finish(Error::not_a_call);
  CallState& state = *call.call;
  if (!state.is_pending) return wait.finish(aborted());
  if (state.is_cancelled) return wait.finish({});
  state.waits_for_cancellation.push_back(wait);
}

[[gnu::noinline]] void Receiver::forget_call(Envelope& envelope) {
  if (envelope.has_more()) streams_.on_released(envelope);
  if (envelope.is_call && envelope.payload != Payload::announced && !cut_off_reason_)
    give_up_call(envelope);
  if (envelope.is_call) end_pending(envelope);
  const std::unique_ptr<CallState> state{std::exchange(envelope.call, nullptr)};
  if (!envelope.is_call) return;
  if (is_draining_) outbox_.request_pump();
  if (state->streams != nullptr) state->streams->release(envelope.serial);
  if (!envelope.is_internal) return void(calls_.erase(envelope.serial));
  --internal_calls_;
  if (envelope.is_outside_window && --wanted_internal_calls_ == 0 &&
      std::exchange(internal_call_waits_, false)) {
    post_want(kInternalLane);
  }
}

// They are collected first, because the matcher may sweep the table that is being walked.
std::vector<MessageId> Receiver::ids_with_messages() {
  std::vector<MessageId> ids;
  queues_.for_each([&](auto& lane) {
    if (!lane.messages.empty()) ids.push_back(lane.messages.front().id);
  });
  return ids;
}

template <class Visitor>
void Receiver::for_each_untaken_call(MessageId id, Visitor visit) {
  auto& messages = queues_[id].messages;
  for (auto next = messages.begin(); next != messages.end();) {
    if (Envelope& message = *next++; message.is_call) visit(message);
  }
  matcher_.reveal(queues_, id);
}

// No answer can reach a caller any more, so the calls that nothing has taken must not run.
void Receiver::cancel_calls() {
  for (const auto& [serial, call] : calls_) on_caller_gone(serial);
  for (const MessageId id : ids_with_messages()) {
    for_each_untaken_call(id, [this](Envelope& call) {
      Matcher::remove(call);
      if (call.payload != Payload::pulled) discard(call);
    });
  }
}

void Receiver::begin_drain() {
  if (stopped_ || std::exchange(is_draining_, true)) return;
  outbox_.post(FrameKind::draining, counters_.calls_received);
  // Nothing would ever end the calls that nobody serves.
  for (const MessageId id : ids_with_messages()) {
    if (matcher_.is_served(queues_, id)) continue;
    for_each_untaken_call(id, [this](Envelope& call) {
      if (call.payload != Payload::pulled) refuse(call, Refusal::draining);
    });
  }
}

bool Receiver::is_drained() const {
  return counters_.pending_calls == 0 && internal_calls_ == 0 &&
         announced_in(Payload::pulled).empty();
}

}  // namespace halyard::protocol
