// Takes requests from the public headers into the engine, from whichever thread they come.

#include <halyard/messaging/detail/requests.hpp>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/connect/acceptor.hpp"
#include "messaging/connect/dialer.hpp"
#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/operations.hpp"
#include "messaging/pending.hpp"

namespace halyard::detail {
namespace {

using messaging::connection_of;
using messaging::Engine;

template <class Request>
void begin_request(Request& request, CompletionOf<typename Request::Result>& completion,
                   [[maybe_unused]] std::string* explanation = nullptr) {
  Engine& engine = request.target->engine;
  if constexpr (std::same_as<Request, ConnectRequest>) {
    if (!engine.is_shut_down()) return messaging::dial(engine, request, completion, explanation);
    completion.error = Error::worker_closed;
    engine.complete(completion);
  } else if constexpr (std::same_as<Request, AcceptRequest>) {
    static_cast<messaging::ListenerState*>(request.target)
        ->acceptor->accept(completion, request.options.timeout);
  } else {
    messaging::begin(request, completion);
  }
}

template <class Request>
[[gnu::noinline]] void start_in_turn(Request& request,
                                     CompletionOf<typename Request::Result>& completion) {
  // The task may be deferred beyond the life of the caller's handle.
  auto keep_alive = static_cast<messaging::Handle*>(request.target)->shared_from_this();
  keep_alive->engine.run([request = std::move(request), &completion, keep_alive]() mutable {
    begin_request(request, completion);
  });
}

std::string peer_of(Object& endpoint) {
  const messaging::Connection& connection = connection_of(endpoint);
  if (connection.failure().empty()) return connection.peer_address();
  return concat(connection.peer_address(), " (", connection.failure(), ')');
}

template <class Request>
std::string source_of(const Request& request) {
  return request.from == From::any_endpoint ? "any peer" : peer_of(*request.target);
}

// What a failed blocking call was doing, for its exception.
std::string describe(const SendRequest& request) {
  return concat("send of id ", request.id, " to ", peer_of(*request.target));
}
std::string describe(const CallRequest& request) {
  return concat("call of id ", request.id, " to ", peer_of(*request.target));
}
std::string describe(const ReplyRequest& request) { return "reply to " + peer_of(*request.target); }
std::string describe(const ReceiveDataRequest& request) {
  return concat("receive of id ", request.id, " from ", source_of(request));
}
std::string describe(const ReceiveRequest& request) {
  return concat("receive of id ", request.id, " from ", source_of(request));
}
std::string describe(const FetchRequest& request) {
  return "fetch from " + peer_of(*request.target);
}
std::string describe(const WaitRequest& request) {
  const char* action = request.what == WaitRequest::For::flush ? "flush" : "close";
  return concat(action, " of the connection to ", peer_of(*request.target));
}
std::string describe(const ConnectRequest& request) {
  return concat("connect to '", request.address, "'");
}
std::string describe(const AcceptRequest& /*request*/) { return "accept"; }

}  // namespace

[[gnu::flatten]] bool try_send(const SendRequest& request) {
  if (!request.target->engine.gate().is_clear_here()) return false;
  messaging::Connection& connection = connection_of(*request.target);
  if (connection.note_send()) return false;
  const auto pieces = request.pieces.views();
  const SendOptions& options = request.options;
  // The same call twice: in the first, the compiler drops all that a plain message does not need.
  if (pieces.size() == 1 && options.header.empty()) [[likely]] {
    return connection.try_send(request.id, {pieces.data(), 1}, ConstView{}, options.protocol);
  }
  return connection.try_send(request.id, pieces, options.header, options.protocol);
}

void complete(Object& target, Completion& completion) { target.engine.complete(completion); }

template <class Request>
void start(Request& request, CompletionOf<typename Request::Result>& completion) {
  if (request.target->engine.gate().is_clear_here()) [[likely]]
    return begin_request(request, completion);
  start_in_turn(request, completion);
}

template <class Request>
typename Request::Result run(Request request, error_code* error) {
  using Result = typename Request::Result;
  CompletionOf<Result> completion{};
  if (request.target == nullptr) {
    if (error == nullptr) throw_empty_handle();
    completion.error = Error::empty_handle;
  } else {
    Engine& engine = request.target->engine;
    const Engine::Visit visit{engine};
    if constexpr (std::same_as<Request, SendRequest>) completion.done = try_send(request);
    std::string explanation;
    if (!completion.done) begin_request(request, completion, &explanation);
    engine.wait_for(completion, visit);
    if (completion.error && error == nullptr) {
      throw system_error{completion.error,
                         describe(request) + (explanation.empty() ? "" : " (" + explanation + ")")};
    }
  }
  if (error != nullptr) *error = completion.error;
  if constexpr (!std::is_void_v<Result>) return std::move(completion.result);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define HALYARD_INSTANTIATE(Request)                             \
  template void start(Request&, CompletionOf<Request::Result>&); \
  template Request::Result run(Request, error_code*)
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_INSTANTIATE(SendRequest);
HALYARD_INSTANTIATE(CallRequest);
HALYARD_INSTANTIATE(ReplyRequest);
HALYARD_INSTANTIATE(ReceiveDataRequest);
HALYARD_INSTANTIATE(ReceiveRequest);
HALYARD_INSTANTIATE(FetchRequest);
HALYARD_INSTANTIATE(WaitRequest);
HALYARD_INSTANTIATE(ConnectRequest);
HALYARD_INSTANTIATE(AcceptRequest);

Canceller::Canceller(Object& target, Completion& completion)
    : engine_{target.engine.weak_from_this()}, ticket_{target.engine.new_ticket()} {
  completion.ticket = ticket_;
}

void Canceller::cancel() const {
  const auto engine = engine_.lock();
  if (engine == nullptr) return;
  engine->run([&engine = *engine, ticket = ticket_] {
    const auto found = engine.cancellable().find(ticket);
    if (found != engine.cancellable().end()) found->second->cancel(aborted());
  });
}

}  // namespace halyard::detail
