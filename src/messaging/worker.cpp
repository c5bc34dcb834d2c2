#include <algorithm>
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

namespace {

template <class FindPort>
Listener start_listener(Engine& engine, FindPort find_port) {
  // Locking first runs queued tasks, so a listener dropped on another thread has freed its port.
  const Scheduler::Guard guard{engine};
  if (engine.is_shut_down()) throw system_error{Error::worker_closed, "listen"};
  return detail::HandleAccess::handle_from<Listener>(std::make_shared<messaging::ListenerHandle>(
      engine, messaging::ListenerState::start(engine, find_port())));
}

}  // namespace

Listener Worker::listen(std::string_view address, const ListenOptions& options) {
  Engine& engine = state_of<detail::Object>(state_).engine;
  return start_listener(engine, [&] {
    return std::make_shared<messaging::ListeningPort>(engine.shared_runtime(), address, options);
  });
}

Listener Worker::listen(const Listener& other) {
  return start_listener(state_of<detail::Object>(state_).engine, [&] {
    return state_of<messaging::ListenerHandle>(detail::HandleAccess::share_of(other))
        .listener->port();
  });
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

void Worker::set_default_handler(std::function<void(Message)> handler) {
  Engine& engine = state_of<detail::Object>(state_).engine;
  engine.run([&engine, handler = std::move(handler)]() mutable {
    messaging::subscribe(engine, std::nullopt, std::move(handler));
  });
}

Endpoint Worker::find_endpoint(EndpointId id) const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  const auto found = engine.connections().find(id);
  if (found == engine.connections().end()) return {};
  return detail::HandleAccess::handle_from<Endpoint>(found->second->handle().lock());
}

std::vector<Endpoint> Worker::endpoints() const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  std::vector<Endpoint> all;
  for (const auto& [id, connection] : engine.connections()) {
    if (connection->channel().ended()) continue;
    if (auto handle = connection->handle().lock())
      all.push_back(detail::HandleAccess::handle_from<Endpoint>(std::move(handle)));
  }
  std::ranges::sort(all, {}, &Endpoint::id);
  return all;
}

WorkerCounters Worker::counters() const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  return count_all(engine).counters;
}

Metrics Worker::metrics() const {
  Engine& engine = state_of<detail::Object>(state_).engine;
  const Scheduler::Guard guard{engine};
  Metrics all = count_all(engine);
  all.calls_made = engine.tally().calls_made;
  all.calls_served = engine.matcher().calls_served();
  return all;
}

Worker::executor_type Worker::get_executor() const {
  return state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
