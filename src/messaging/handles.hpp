#pragma once

#include <halyard/messaging/worker.hpp>
#include <memory>

#include "messaging/engine.hpp"
#include "protocol/receiver.hpp"

// What the public handles point to. Each keeps its engine alive, and ends its part when it goes.
namespace halyard {
namespace messaging {

class Acceptor;

struct Handle : detail::Object, std::enable_shared_from_this<Handle> {
  explicit Handle(Engine& owner);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  std::shared_ptr<Engine> keep_alive;

 protected:
  ~Handle() = default;
};

struct WorkerState final : Handle {
  using Handle::Handle;
  ~WorkerState();
};

struct EndpointState final : Handle {
  explicit EndpointState(Connection& joined);
  ~EndpointState();

  std::shared_ptr<Connection> connection;
};

struct ListenerState final : Handle {
  ListenerState(Engine& owner, std::shared_ptr<Acceptor> listening);
  ~ListenerState();

  std::shared_ptr<Acceptor> acceptor;
};

/// Throws `empty_handle` for null.
template <class State>
State& state_of(const std::shared_ptr<detail::Object>& object) {
  if (object == nullptr) detail::throw_empty_handle();
  return static_cast<State&>(*object);
}

inline Connection& connection_of(detail::Object& endpoint) {
  return *static_cast<EndpointState&>(endpoint).connection;
}

inline Connection& connection_of(const protocol::Envelope& envelope) {
  return *static_cast<Connection*>(envelope.receiver.owner());
}

}  // namespace messaging

/// The library's way to fill the public handles.
struct detail::Access {
  static Endpoint endpoint_for(messaging::Connection& connection);

  template <class Public>
  static Public handle_from(std::shared_ptr<Object> state) {
    Public handle;
    handle.state_ = std::move(state);
    return handle;
  }

  template <class Public>
  static Object* state_of(const Public& handle) {
    return handle.state_.get();
  }

  template <class Public>
  static std::shared_ptr<Object> share_of(const Public& handle) {
    return handle.state_;
  }
  /// Undoes `hold`, and leaves the envelope held.
  static std::pair<std::shared_ptr<Object>, protocol::Envelope*> let_go(Message& message);
  /// Makes an empty `message` the holder of a held envelope.
  static void hold(Message& message, protocol::Envelope& envelope);

  static FetchRequest fetch_of(const Message& message, MutablePieces pieces) {
    return {message.target(), message.envelope_, std::move(pieces), {}};
  }
};

}  // namespace halyard
