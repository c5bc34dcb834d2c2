// Answering a call, and learning that its caller has gone.

#include <utility>

#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"
#include "messaging/pending_send.hpp"

namespace halyard::messaging {
namespace {

/// A reply that waits for its caller ends at the call's deadline, after which nobody may fetch it.
class PendingReply final : public PendingSend, private Timer {
 public:
  PendingReply(detail::ReplyDescriptor& descriptor, Request& request)
      : PendingSend{descriptor, request} {
    reply_terms = descriptor.is_part ? protocol::kReplyPart : protocol::kLastReply;
    if (descriptor.call->is_call) deadline = descriptor.call->call->deadline;
  }

  void answer(protocol::Envelope& call) {
    const Request& own = request();
    connection().use().start_reply(call, *this);
    if (own.test()) return;  // Then this object has gone.
    if (deadline != protocol::kNoDeadline)
      scheduler().poller().start_timer(*this, deadline - Clock::now());
    is_counted_ = reply_terms == protocol::kLastReply;
    if (is_counted_) ++unfinished_replies();
  }

  void finish(const error_code& error) override {
    if (is_counted_) --unfinished_replies();
    const bool is_dropped_part = reply_terms == protocol::kReplyPart && error == Error::rejected;
    complete(is_dropped_part ? Error::call_cancelled : error);
  }

 private:
  std::size_t& unfinished_replies() {
    return connection().channel().receiver().unfinished_replies();
  }
  void on_timer() override { cancel(timed_out()); }
  [[nodiscard]] bool is_cancellable() const override {
    return deadline != protocol::kNoDeadline || PendingSend::is_cancellable();
  }

  bool is_counted_ = false;
};

/// The reply of `Message::fail`, for which nobody waits. It owns itself.
class FailureReply final : public protocol::SendOperation {
 public:
  FailureReply(Scheduler& scheduler, CallStatus status, std::string_view text)
      : SendOperation{{}}, scheduler_{scheduler}, text_{text} {
    header = text_;
    protocol = Protocol::eager;
    reply_terms = static_cast<std::uint64_t>(status);
    scheduler.add_work();
  }

  void finish(const error_code& /*error*/) override {
    scheduler_.remove_work();
    delete this;
  }

 private:
  Scheduler& scheduler_;
  std::string text_;
};

class CancellationWait final : public protocol::WaitOperation, public Pending, private Timer {
 public:
  using Pending::Pending;

  void start(const protocol::Envelope& call) {
    // The caller may be stopped, and so cannot be relied on to say that its time is up.
    if (call.is_call && call.call->deadline != protocol::kNoDeadline)
      scheduler().poller().start_timer(*this, call.call->deadline - Clock::now());
    protocol::Receiver::await_cancellation(call, *this);
  }

  void finish(const error_code& error) override { complete(error); }

 private:
  void on_timer() override { complete({}); }
};

// Does not cut a character of UTF-8 in two.
std::string_view cut_to_limit(std::string_view text) {
  std::size_t size = std::min(text.size(), limits::max_failure_text);
  const auto continues = [&] { return (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80U; };
  for (int steps = 0; steps < 3 && size < text.size() && continues(); ++steps) --size;
  return text.substr(0, size);
}

}  // namespace
}  // namespace halyard::messaging

namespace halyard {

void Message::fail(CallStatus status, std::string_view text) {
  messaging::Engine& engine = messaging::state_of<detail::Object>(endpoint_).engine;
  if (static_cast<int>(status) <= 0)
    throw system_error{Error::bad_argument, "the status of a failure must be positive"};
  const Scheduler::Guard guard{engine};
  if (!is_call_ || envelope_->replied)
    throw system_error{is_call_ ? Error::already_replied : Error::not_a_call};
  messaging::connection_of(*endpoint_)
      .use()
      .start_reply(*envelope_,
                   *new messaging::FailureReply{engine, status, messaging::cut_to_limit(text)});
}

bool Message::is_cancelled() const {
  if (!is_call_ || endpoint_ == nullptr) return false;
  const Scheduler::Guard guard{endpoint_->engine};
  // A callee that computes polls in no other way.
  if (!envelope_->call->is_cancelled) messaging::connection_of(*endpoint_).look_for_end();
  return envelope_->call->is_cancelled || envelope_->call->has_expired() ||
         !messaging::connection_of(*endpoint_).can_send();
}

Timeout Message::time_left() const { return messaging::time_until(deadline_); }

namespace detail {

void submit(ReplyDescriptor& descriptor, Request& request) {
  (new messaging::PendingReply{descriptor, request})->answer(*descriptor.call);
}

void submit_held(ReplyDescriptor& descriptor, Request& request) { submit(descriptor, request); }

void submit(CancellationWaitDescriptor& descriptor, Request& request) {
  (new messaging::CancellationWait{descriptor.target->engine, request, descriptor.options.timeout})
      ->start(*descriptor.call);
}

std::string describe(const ReplyDescriptor& descriptor) {
  return "reply to " + messaging::peer_of(*descriptor.target);
}

std::string describe(const CancellationWaitDescriptor& descriptor) {
  return "wait for the cancellation of a call from " + messaging::peer_of(*descriptor.target);
}

HALYARD_INSTANTIATE(ReplyDescriptor);
HALYARD_INSTANTIATE(CancellationWaitDescriptor);

}  // namespace detail
}  // namespace halyard
