// The requests of workers, listeners, endpoints and messages.

#include "messaging/requests.hpp"

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "messaging/connect/acceptor.hpp"
#include "messaging/connect/dialer.hpp"
#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/operations.hpp"
#include "messaging/pending.hpp"

namespace halyard::detail {

using messaging::connection_of;
using messaging::Engine;

// NOLINTBEGIN(misc-use-anonymous-namespace): argument-dependent look-up does not enter one
template <class Request>
static void begin_request(Request& request, CompletionOf<typename Request::Result>& completion,
                          [[maybe_unused]] std::string* explanation) {
  Engine& engine = request.target->engine;
  if constexpr (std::same_as<Request, ConnectRequest>) {
    if (!engine.is_shut_down()) return messaging::dial(engine, request, completion, explanation);
    completion.error = Error::worker_closed;
    engine.complete(completion);
  } else if constexpr (std::same_as<Request, AcceptRequest>) {
    const auto& acceptor = static_cast<messaging::ListenerState*>(request.target)->acceptor;
    if (completion.claim != nullptr) messaging::Acceptor::claim(*completion.claim, acceptor);
    acceptor->accept(completion, request.options.timeout);
  } else {
    messaging::begin(request, completion);
  }
}

static std::string peer_of(Object& endpoint) {
  const messaging::Connection& connection = connection_of(endpoint);
  if (connection.failure().empty()) return connection.peer_address();
  return concat(connection.peer_address(), " (", connection.failure(), ')');
}

template <class Request>
static std::string source_of(const Request& request) {
  return request.from == From::any_endpoint ? "any peer" : peer_of(*request.target);
}

static std::string describe(const SendRequest& request) {
  return concat("send of id ", request.id, " to ", peer_of(*request.target));
}
static std::string describe(const CallRequest& request) {
  return concat("call of id ", request.id, " to ", peer_of(*request.target));
}
static std::string describe(const ReplyRequest& request) {
  return "reply to " + peer_of(*request.target);
}
static std::string describe(const ReceiveDataRequest& request) {
  return concat("receive of id ", request.id, " from ", source_of(request));
}
static std::string describe(const ReceiveRequest& request) {
  return concat("receive of id ", request.id, " from ", source_of(request));
}
static std::string describe(const FetchRequest& request) {
  return "fetch from " + peer_of(*request.target);
}
static std::string describe(const WaitRequest& request) {
  const char* action = request.what == WaitRequest::For::flush ? "flush" : "close";
  return concat(action, " of the connection to ", peer_of(*request.target));
}
static std::string describe(const ConnectRequest& request) {
  return concat("connect to '", request.address, "'");
}
static std::string describe(const AcceptRequest& /*request*/) { return "accept"; }
static std::string describe(const DeviceWaitRequest& /*request*/) { return "wait for a device"; }
// NOLINTEND(misc-use-anonymous-namespace)

[[gnu::flatten]] bool try_send(const SendRequest& request) {
  if (!request.target->engine.gate().is_clear_here()) return false;
  messaging::Connection& connection = connection_of(*request.target);
  if (connection.note_send()) return false;
  const auto pieces = request.pieces.views();
  const SendOptions& options = request.options;
  // The same call twice: in the first, the compiler drops all that a plain message does not need.
  if (pieces.size() == 1 && options.header.empty()) [[likely]] {
    return connection.try_send({.id = request.id, .pieces = {pieces.data(), 1}}, options.protocol);
  }
  return connection.try_send({.id = request.id, .pieces = pieces, .header = options.header},
                             options.protocol);
}

void complete(Object& target, Completion& completion) { target.engine.complete(completion); }

HALYARD_INSTANTIATE(SendRequest);
HALYARD_INSTANTIATE(CallRequest);
HALYARD_INSTANTIATE(ReplyRequest);
HALYARD_INSTANTIATE(ReceiveDataRequest);
HALYARD_INSTANTIATE(ReceiveRequest);
HALYARD_INSTANTIATE(FetchRequest);
HALYARD_INSTANTIATE(WaitRequest);
HALYARD_INSTANTIATE(ConnectRequest);
HALYARD_INSTANTIATE(AcceptRequest);
HALYARD_INSTANTIATE(DeviceWaitRequest);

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
