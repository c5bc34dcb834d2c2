#include <halyard/messaging/worker.hpp>
#include <utility>

#include "core/text.hpp"
#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/listener.hpp"
#include "messaging/subscription.hpp"

namespace halyard {

using messaging::Engine;
using messaging::state_of;

Worker::Worker(const Runtime& runtime, const executor_type& executor) {
  if (!executor) throw system_error{Error::empty_handle, "a worker needs an executor"};
  const auto engine = Engine::create(runtime.state_, executor);
  state_ = std::make_shared<messaging::WorkerHandle>(*engine);
}

Listener Worker::listen(std::string_view address, const ListenOptions& options) {
  Engine& engine = state_of<detail::Object>(state_).engine;
  // Locking first runs queued tasks, so a listener dropped on another thread has freed its port.
  const Scheduler::Guard guard{engine};
  auto listener = messaging::ListenerState::start(engine, address, options);
  return detail::HandleAccess::handle_from<Listener>(
      std::make_shared<messaging::ListenerHandle>(engine, std::move(listener)));
}

Listener Worker::listen(std::string_view address, const ListenOptions& options, error_code& error) {
  try {
    error.clear();
    return listen(address, options);
  } catch (const system_error& failure) {
    error = failure.code();
    return {};
  }
}

Listener Worker::listen(std::string_view address, error_code& error) {
  return listen(address, {}, error);
}

void Worker::set_handler(MessageId id, std::function<void(Message)> handler) {
  Engine& engine = state_of<detail::Object>(state_).engine;
  engine.run([&engine, id, handler = std::move(handler)]() mutable {
    messaging::subscribe(engine, id, std::move(handler));
  });
}

void Worker::clear_handler(MessageId id) { set_handler(id, nullptr); }

Endpoint Worker::find_endpoint(EndpointId id) const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  const auto found = engine.connections().find(id);
  if (found == engine.connections().end()) return {};
  return detail::HandleAccess::handle_from<Endpoint>(found->second->handle().lock());
}

WorkerCounters Worker::counters() const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  return engine.matcher().counters();
}

Worker::executor_type Worker::get_executor() const {
  return state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
