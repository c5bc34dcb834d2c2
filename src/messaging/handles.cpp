#include "messaging/handles.hpp"

#include <utility>

#include "core/text.hpp"
#include "messaging/connection.hpp"
#include "messaging/listener.hpp"
#include "progress/asio_driver.hpp"

namespace halyard {
namespace messaging {

Handle::Handle(Engine& owner)
    : Object{.engine = owner, .executor = executor_of(owner)},
      keep_alive{owner.shared_from_this()} {}

WorkerHandle::~WorkerHandle() {
  engine.run_before_returning([&owner = engine] { owner.shut_down(); });
}

EndpointHandle::EndpointHandle(Connection& joined)
    : Handle{joined.engine()}, connection{joined.shared_from_this()} {}

EndpointHandle::~EndpointHandle() {
  engine.run_in_any_order([connection = std::move(connection)] { connection->leave(); });
}

ListenerHandle::ListenerHandle(Engine& owner, std::shared_ptr<ListenerState> listening)
    : Handle{owner}, listener{std::move(listening)} {}

ListenerHandle::~ListenerHandle() {
  engine.run([listener = std::move(listener)] { listener->shut_down(); });
}

std::string peer_of(detail::Object& endpoint) {
  const Scheduler::Guard guard{endpoint.engine};
  const Connection& connection = connection_of(endpoint);
  if (connection.failure().empty()) return connection.peer_address();
  return concat(connection.peer_address(), " (", connection.failure(), ')');
}

namespace {

std::shared_ptr<EndpointHandle> shared_state(Connection& connection) {
  auto state = connection.handle().lock();
  if (state == nullptr) connection.handle() = state = std::make_shared<EndpointHandle>(connection);
  return state;
}

}  // namespace
}  // namespace messaging

namespace detail {

void throw_empty_handle() { throw system_error{Error::empty_handle}; }

std::weak_ptr<Object> watch(Object& target) {
  return static_cast<messaging::Handle&>(target).weak_from_this();
}

Canceller::Canceller(Object& target, Request& request)
    : scheduler_{target.engine.weak_from_this()}, ticket_{target.engine.new_ticket()} {
  request.ticket = ticket_;
}

void Canceller::cancel() const {
  if (const auto scheduler = scheduler_.lock())
    scheduler->run([&locked = *scheduler, ticket = ticket_] { locked.cancel(ticket); });
}

Endpoint HandleAccess::endpoint_for(messaging::Connection& connection) {
  return handle_from<Endpoint>(messaging::shared_state(connection));
}

std::pair<std::shared_ptr<Object>, protocol::Envelope*> HandleAccess::let_go(Message& message) {
  message.envelope_->info = std::move(static_cast<MessageInfo&>(message));
  return {std::move(message.endpoint_), message.envelope_};
}

void HandleAccess::hold(Message& message, protocol::Envelope& envelope) {
  static_cast<MessageInfo&>(message) = std::move(envelope.info);
  message.endpoint_ = messaging::shared_state(messaging::connection_of(envelope));
  message.envelope_ = &envelope;
  message.is_call_ = envelope.is_call;
  message.has_more_ = envelope.has_more();
  if (envelope.is_call) message.deadline_ = envelope.call->deadline;
}

}  // namespace detail

Message& Message::operator=(Message&& other) noexcept {
  if (this == &other) return *this;
  if (endpoint_ != nullptr) release();
  endpoint_ = std::move(other.endpoint_);
  envelope_ = other.envelope_;
  deadline_ = other.deadline_;
  is_call_ = other.is_call_;
  has_more_ = other.has_more_;
  MessageInfo::operator=(std::move(other));
  return *this;
}

void Message::release() noexcept {
  endpoint_->engine.run([envelope = envelope_, keep_connection = endpoint_] {
    protocol::Receiver::release(*envelope);
  });
}

// It needs no lock, because nothing changes a stored payload.
std::optional<ConstView> Message::payload() const {
  if (endpoint_ == nullptr || protocol() != Protocol::eager) return std::nullopt;
  return envelope_->stored();
}

Endpoint Message::endpoint() const {
  return detail::HandleAccess::handle_from<Endpoint>(endpoint_);
}

void Endpoint::abort() {
  const auto& state = messaging::state_of<messaging::EndpointHandle>(state_);
  state.engine.run([connection = state.connection] { connection->abort_for_user(); });
}

namespace {

messaging::Connection& connection_behind(const std::shared_ptr<detail::Object>& state) {
  return *messaging::state_of<messaging::EndpointHandle>(state).connection;
}

template <class Read>
auto read_locked(const std::shared_ptr<detail::Object>& state, Read read) {
  messaging::Connection& connection = connection_behind(state);
  const Scheduler::Guard guard{connection.engine()};
  return read(connection);
}

}  // namespace

bool Endpoint::is_open() const {
  return state_ != nullptr &&
         read_locked(state_, [](auto& connection) { return connection.channel().is_open(); });
}

Counters Endpoint::counters() const {
  return read_locked(state_, [](auto& connection) { return connection.counters(); });
}

std::string Endpoint::describe() const {
  return read_locked(state_, [](auto& connection) { return connection.describe(); });
}

EndpointId Endpoint::id() const { return connection_behind(state_).id(); }
std::string Endpoint::peer_address() const { return connection_behind(state_).peer_address(); }
std::string Endpoint::peer_identity() const { return connection_behind(state_).peer_identity(); }

Transport Endpoint::transport() const { return connection_behind(state_).transport(); }

DevicePath Endpoint::device_path() const {
  return read_locked(state_, [](auto& connection) { return connection.device_path(); });
}

Endpoint::executor_type Endpoint::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

void Listener::set_keys(const std::vector<NamedKey>& keys) {
  const auto& state = messaging::state_of<messaging::ListenerHandle>(state_);
  state.listener->port()->keyring().set(keys);
}

void Listener::close() {
  const auto& state = messaging::state_of<messaging::ListenerHandle>(state_);
  const Scheduler::Guard guard{state.engine};
  state.listener->shut_down();
}

std::string Listener::address() const {
  return messaging::state_of<messaging::ListenerHandle>(state_)
      .listener->port()
      ->address()
      .to_string();
}

std::uint16_t Listener::port() const {
  return messaging::state_of<messaging::ListenerHandle>(state_).listener->port()->address().port();
}

Listener::executor_type Listener::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
