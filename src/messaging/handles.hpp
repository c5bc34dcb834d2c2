#pragma once

#include <halyard/messaging/worker.hpp>
#include <memory>

#include "messaging/connection.hpp"
#include "messaging/engine.hpp"
#include "protocol/receiver.hpp"

// The state behind public handles. Each keeps its engine alive, and closes its object when it goes.
namespace halyard {
namespace messaging {

class ListenerState;

struct Handle : detail::Object, std::enable_shared_from_this<Handle> {
  explicit Handle(Engine& owner);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  std::shared_ptr<Scheduler> keep_alive;

 protected:
  ~Handle() = default;
};

struct WorkerHandle final : Handle {
  using Handle::Handle;
  ~WorkerHandle();
};

struct EndpointHandle final : Handle {
  explicit EndpointHandle(Connection& joined);
  ~EndpointHandle();

  std::shared_ptr<Connection> connection;
};

struct ListenerHandle final : Handle {
  ListenerHandle(Engine& owner, std::shared_ptr<ListenerState> listening);
  ~ListenerHandle();

  std::shared_ptr<ListenerState> listener;
};

/// Throws `empty_handle` for null.
template <class State>
State& state_of(const std::shared_ptr<detail::Object>& object) {
  if (object == nullptr) detail::throw_empty_handle();
  return static_cast<State&>(*object);
}

inline Connection& connection_of(detail::Object& endpoint) {
  return *static_cast<EndpointHandle&>(endpoint).connection;
}

/// For an error's text: the address, and what broke the connection if it is broken.
std::string peer_of(detail::Object& endpoint);

inline Connection& connection_of(const protocol::Envelope& envelope) {
  return *static_cast<Connection*>(envelope.receiver.owner());
}

}  // namespace messaging

/// The library's access to the private members of the public handles.
struct detail::HandleAccess {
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
  /// Undoes `hold`, but does not release the envelope.
  static std::pair<std::shared_ptr<Object>, protocol::Envelope*> let_go(Message& message);
  /// Makes an empty `message` the holder of a held envelope.
  static void hold(Message& message, protocol::Envelope& envelope);

  static FetchDescriptor fetch_of(const Message& message, MutablePieces pieces) {
    return {message.target(), message.envelope_, std::move(pieces), {}};
  }
};

}  // namespace halyard
