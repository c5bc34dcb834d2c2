// The part of the sender that takes a call from its request to its reply.
#include <utility>
#include <vector>

#include "core/explained.hpp"
#include "protocol/envelope.hpp"
#include "protocol/sender.hpp"

namespace halyard::protocol {

// Bounds all `RequestCopy`s together. Beyond it, an answered call waits for its callee's fetch.
constexpr std::uint64_t kMostCopiedBytes = std::uint64_t{64} << 20U;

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

void Sender::on_released(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send != nullptr && send->stage == Stage::announced) on_payload_sent(*send);
}

// For the frame of a call or a reply, which is about to be sent.
[[gnu::noinline]] std::uint64_t Sender::terms_of(SendOperation& send) {
  if (send.role == kReply) return send.reply_terms;
  if (!send.is_internal) send.call_number = ++calls_sent_;
  return encode_deadline(send.deadline, shares_clock_);
}

void Sender::on_unseen(std::uint64_t serial, const error_code& reason) {
  has_peer_stopped_ |= reason == Error::peer_closed;
  SendOperation* call = by_serial_.get(serial);
  if (call == nullptr || call->role != kCall || call->reply != nullptr) return;
  call->is_unseen = true;
  conclude(*call, call->decided ? call->outcome : reason);
}

bool Sender::on_draining(std::uint64_t calls) {
  last_call_that_runs_ = calls;
  return calls <= calls_sent_;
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

SendOperation* Sender::find_call(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  return send != nullptr && send->role == kCall && !send->decided ? send : nullptr;
}

void Sender::on_reply(SendOperation& call, Envelope& reply) {
  call.reply = &reply;
  // The callee of an internal call needs nothing more of it once it has answered.
  if (call.is_internal && tail_completed_by_ == call.serial) tail_completed_by_ = 0;
  const bool has_failed = reply.call != nullptr && is_failure(reply.call->terms);
  if (call.stage != Stage::announced || call.is_internal || has_failed) return answer(call, {});
  call.decided = true;
  call.is_offered = false;  // A callee that replies first declines the offer.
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

// `peer_closed` promises that a call has not run, so those that arrived get `no_reply`.
void Sender::end_arrived_calls(std::uint64_t acknowledged) {
  std::vector<SendOperation*> calls;
  for (const auto& [serial, send] : by_serial_) {
    const bool has_moved = send->stage > Stage::announced || early_pulls_.contains(serial);
    if (send->role == kCall && has_moved && send->frame_number <= acknowledged &&
        send->call_number <= last_call_that_runs_)
      calls.push_back(send);
  }
  for (SendOperation* call : calls)
    conclude(*call, call->decided ? call->outcome : Error::no_reply);
}

}  // namespace halyard::protocol
