// Making a call, and taking the further replies of a stream.

#include <halyard/core/call_status.hpp>

#include "core/asio_errors.hpp"
#include "core/metrics.hpp"
#include "core/text.hpp"
#include "messaging/adapters.hpp"
#include "messaging/pending_send.hpp"

namespace halyard::messaging {
namespace {

// Returns the error with which the callee has answered, if any.
error_code take_reply(Message& message, protocol::Envelope& reply) {
  const std::uint64_t terms = reply.call == nullptr ? protocol::kLastReply : reply.call->terms;
  detail::HandleAccess::hold(message, reply);
  if (!protocol::is_failure(terms)) return {};
  return failure_of_callee(static_cast<int>(terms),
                           message.header().as_string().substr(0, limits::max_failure_text));
}

// A callee that gives up at the deadline may be heard before this side's own timer.
error_code blame_deadline(const error_code& error, Clock::time_point deadline) {
  const bool is_dropped = error == Error::no_reply || error == Error::rejected;
  return is_dropped && Clock::now() >= deadline ? timed_out() : error;
}

class PendingCall final : public PendingSend {
 public:
  PendingCall(detail::CallDescriptor& call, Request& request) : PendingSend{call, request} {
    role = protocol::kCall;
    if (call.options.timeout.limited()) deadline = started_ + call.options.timeout.duration();
  }

  void finish(const error_code& error) override {
    error_code ending =
        reply == nullptr ? blame_deadline(error, deadline) : take_reply(result<Message>(), *reply);
    if (error && !connection().channel().sender().may_have_run(*this, error))
      ending = not_run(ending);
    Counters& counters = connection().own_counters();
    ++counters.calls_made;
    counters.calls_failed += ending ? 1 : 0;
    add_latency(connection().engine().tally().calls_made, id, Clock::now() - started_);
    complete(ending);
  }

 private:
  Clock::time_point started_ = Clock::now();
};

class PendingNext final : public protocol::ReceiveOperation, public Pending {
 public:
  PendingNext(const detail::NextDescriptor& next, Request& request)
      : ReceiveOperation{Goal::envelope, {}},
        Pending{next.target->engine, request,
                limited_by(next.part->call->deadline, next.options.timeout)},
        streams_{next.part->receiver.streams()},
        call_{next.part->call->answered_call},
        deadline_{next.part->call->deadline} {}

  void start() { streams_.start_next(call_, *this); }

  void finish(const error_code& error) override {
    complete(error ? blame_deadline(error, deadline_) : take_reply(result<Message>(), *envelope));
  }

 private:
  void cancel(const error_code& reason) override { streams_.cancel_next(call_, reason); }

  protocol::StreamReceiver& streams_;
  std::uint64_t call_;
  Clock::time_point deadline_;
};

}  // namespace
}  // namespace halyard::messaging

namespace halyard::detail {

void submit(CallDescriptor& descriptor, Request& request) {
  messaging::Connection& connection = messaging::connection_of(*descriptor.target);
  auto* call = new messaging::PendingCall{descriptor, request};
  if (connection.channel().sender().is_peer_draining() && connection.channel().is_open())
    return call->finish(Error::draining);
  call->start(descriptor.id);
}

void submit_held(CallDescriptor& descriptor, Request& request) { submit(descriptor, request); }

void submit(NextDescriptor& descriptor, Request& request) {
  if (!descriptor.part->has_more())
    throw system_error{Error::bad_argument, "no further reply follows this message"};
  (new messaging::PendingNext{descriptor, request})->start();
}

std::string describe(const CallDescriptor& descriptor) {
  return concat("call of id ", descriptor.id, " to ", messaging::peer_of(*descriptor.target));
}

std::string describe(const NextDescriptor& descriptor) {
  return "next reply from " + messaging::peer_of(*descriptor.target);
}

HALYARD_INSTANTIATE(CallDescriptor);
HALYARD_INSTANTIATE(NextDescriptor);

}  // namespace halyard::detail
