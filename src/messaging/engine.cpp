#include "messaging/engine.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <vector>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "memory/per_process.hpp"
#include "progress/asio_driver.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kLinger = 500ms;
constexpr Clock::duration kDeliveryLookInterval = 50ms;

struct Engines {
  std::mutex mutex;
  std::vector<std::weak_ptr<Engine>> all;
};

// Per process, so that a forked child leaves its parent's engines alone.
Engines& engines() { return per_process<Engines>(); }

std::vector<std::shared_ptr<Engine>> all_engines() {
  std::vector<std::shared_ptr<Engine>> alive;

  const std::scoped_lock lock{engines().mutex};
  for (const auto& known : engines().all) {
    if (auto engine = known.lock()) alive.push_back(std::move(engine));
  }
  return alive;
}

std::uint64_t worker_limit(const Settings& settings) {
  return std::max(settings.worker_credit_bytes, 4 * settings.credit_bytes);
}

}  // namespace

std::shared_ptr<Engine> Engine::create(std::shared_ptr<RuntimeState> runtime,
                                       const boost::asio::any_io_executor& executor) {
  auto engine = std::make_shared<Engine>(std::move(runtime));
  drive_with_asio(engine, executor);
  const std::scoped_lock lock{engines().mutex};
  std::erase_if(engines().all, [](const auto& known) { return known.expired(); });
  engines().all.push_back(engine);
  return engine;
}

Engine::Engine(std::shared_ptr<RuntimeState> runtime)
    : Scheduler{runtime->settings()},
      runtime_{std::move(runtime)},
      matcher_{worker_limit(settings())},
      leftovers_{std::max(worker_limit(settings()) / 8, 2 * settings().credit_bytes)},
      ucx_workers_{loop(), *runtime_} {}

std::shared_ptr<sockets::LinkSet> Engine::socket_links() {
  auto links = socket_links_.lock();
  if (links == nullptr) socket_links_ = links = std::make_shared<sockets::LinkSet>(loop());
  return links;
}

void Engine::catch_up_on_sockets() {
  if (const auto links = socket_links_.lock()) links->catch_up();
}

void Engine::shut_down() { end(kLinger); }

void Engine::end(Clock::duration linger) {
  if (!begin_end()) return;
  // First, so that no receive from any peer takes a message while its connection goes.
  matcher_.fail_receives(aborted());
  resources().for_each(&Resource::say_goodbye);
  resources().for_each(&Resource::shut_down);
  poll_for(linger, [&] { return linger == 0s || !resources().any_of(&Resource::wants_to_linger); });
  // While an exception unwinds the stack, the worker does not wait to deliver completed sends.
  if (linger != 0s && std::uncaught_exceptions() == 0) deliver_completed_sends();
  resources().for_each(&Resource::destroy);
  matcher_.fail_receives(aborted());  // Receives whose message was cut off have queued again.
  ucx_workers_.release_idle();
  finish_end();
}

void Engine::deliver_completed_sends() {
  for (bool is_first = true; resources().any_of(&Resource::has_undelivered_sends);
       is_first = false) {
    if (is_first) log(LogLevel::info, "waiting for a peer to read the sends that have completed");
    // The peer may be a worker that only this thread would poll.
    for (const auto& other : all_engines()) {
      if (other.get() != this) other->run_as_chore([&other = *other] { other.take_in(); });
    }
    poll_for(kDeliveryLookInterval, [] { return false; });
  }
}

void Engine::take_in() {
  constexpr int steps = 4096;
  if (is_shut_down()) return;
  loop().begin_slice();
  for (int step = 0; step < steps; ++step) loop().step();
}

}  // namespace halyard::messaging
