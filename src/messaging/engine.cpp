#include "messaging/engine.hpp"

#include <pthread.h>

#include <algorithm>
#include <exception>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "memory/per_process.hpp"
#include "messaging/pending.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;
using Action = detail::Completion::Action;

constexpr Clock::duration kLinger = 500ms;
constexpr Clock::duration kDeliveryLookInterval = 50ms;

[[gnu::tls_model("initial-exec")]] thread_local constinit Engine* engine_in_turn = nullptr;

// A child that a handler has forked is in no handler of its own workers.
[[gnu::constructor]] void forget_turn_at_fork() {
  ::pthread_atfork(nullptr, nullptr, [] { engine_in_turn = nullptr; });
}

struct Engines {
  std::mutex mutex;
  std::vector<std::weak_ptr<Engine>> all;
};

// A forked child leaves its parent's engines alone.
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

Engine::Engine(std::shared_ptr<RuntimeState> runtime)
    : runtime_{std::move(runtime)},
      loop_{runtime_->settings().spin},
      matcher_{worker_limit(settings())},
      leftovers_{std::max(worker_limit(settings()) / 8, 2 * settings().credit_bytes)},
      ports_{loop_, *runtime_} {}

Engine::~Engine() { drop_ready(); }

void Engine::set_driver(std::unique_ptr<Driver> driver) {
  driver_ = std::move(driver);

  const std::scoped_lock lock{engines().mutex};

  std::erase_if(engines().all, [](const auto& known) { return known.expired(); });
  engines().all.push_back(weak_from_this());
}

Engine::Visit::Visit(Engine& engine) {
  if (engine.gate_.held_here()) {
    engine.gate_.run_deferred();
  } else {
    if (!engine.gate_.try_enter()) wait_for_gate(engine);
    entered_ = &engine;
  }
}

// The holder may be a handler that is about to visit the worker whose handler this thread runs.
[[gnu::noinline]] void Engine::Visit::wait_for_gate(Engine& engine) {
  if (engine_in_turn != nullptr && engine_in_turn->gate_.held_here()) {
    left_ = engine_in_turn;
    left_->gate_.leave();
  }
  engine.gate_.enter();
}

bool Engine::is_in_anothers_handler() const {
  return !gate_.held_here() && engine_in_turn != nullptr;
}

Engine::Visit::~Visit() {
  if (entered_ == nullptr) return;
  entered_->follow_up();
  entered_->gate_.leave();
  if (left_ != nullptr) [[unlikely]]
    left_->gate_.enter();
}

// After a visit from outside the loop, which may never run if the program only blocks.
void Engine::follow_up() {
  loop_.run_services();
  if (abandoned_) drop_ready();
  if (!driver_->is_scheduled()) driver_->schedule();
}

detail::Completion& Engine::pop_ready() {
  detail::Completion& completion = *ready_;
  ready_ = completion.next;
  if (ready_ == nullptr) ready_end_ = &ready_;
  return completion;
}

[[gnu::noinline]] void Engine::drop_ready() {
  while (ready_ != nullptr) {
    detail::Completion& completion = pop_ready();
    completion.consume(completion, Action::destroy);
  }
}

Engine::Next Engine::take_turn() {
  const auto restore = [outer = std::exchange(engine_in_turn, this)](Engine* /*self*/) {
    engine_in_turn = outer;
  };
  const std::unique_ptr<Engine, decltype(restore)> in_turn{this, restore};
  bool ran_handler = false;
  loop_.begin_slice();
  for (;;) {
    if (ready_ == nullptr && work_ != 0) {
      loop_.step_while_idle();
    } else {
      loop_.step();
    }
    // Handlers go before more polling, or arrivals would pile up faster than they are taken.
    while (ready_ != nullptr) {
      detail::Completion& completion = pop_ready();
      ran_handler = true;
      loop_.note_work();
      completion.consume(completion, Action::invoke);
      if (loop_.clock_is_due()) break;
    }
    const bool idle = work_ == 0 && ready_ == nullptr;
    if (!idle && !loop_.clock_is_due()) [[likely]]
      continue;
    gate_.run_deferred();
    if (loop_.check_clock() || idle) break;
  }

  loop_.run_services();
  if (ready_ != nullptr) return Next::turn;
  if (shut_down_) return Next::idle;
  // With no work left, one more turn lets a handler that was posted elsewhere start some.
  const bool may_sleep = work_ == 0 ? !ran_handler : loop_.spun_enough();
  if (!may_sleep || !loop_.try_sleep() || ready_ != nullptr) return Next::turn;
  note_asleep();
  return work_ == 0 ? Next::idle : Next::wait;
}

// The poller will report whatever comes next, so a blocking call that still waits can sleep on.
void Engine::note_asleep() {
  if (!std::exchange(blocking_call_ended_, false)) gate_.leave_quietly();
}

// Between the slices of a blocking call.
template <class Condition>
void Engine::rest(Condition finished, bool lets_others_in) {
  const bool sleeps = loop_.spun_enough() && loop_.try_sleep();
  if (finished()) return;
  if (!lets_others_in) {
    if (sleeps) gate_.sleep_inside(loop_.poller().descriptor());
    return;
  }
  blocking_ = false;
  // With no work, only a turn tells the executor that it may stop.
  const bool turn_is_due = has_ready() || (turn_refused_ && work_ == 0);
  if (sleeps || turn_is_due) driver_->schedule();
  if (sleeps) {
    note_asleep();
    gate_.sleep_outside(loop_.poller().descriptor());
  } else if (gate_.has_waiters() || (turn_is_due && std::exchange(turn_refused_, false))) {
    gate_.sleep_outside(std::nullopt);
  }
  blocking_ = true;
}

template <class Condition>
void Engine::poll_until(Condition finished, bool lets_others_in) {
  const bool was_blocking = std::exchange(blocking_, true);
  loop_.resume_postponed();
  loop_.note_work();
  do {
    // Also in a call that need not wait, or one busy peer would hide all others from a program
    // that only blocks.
    if (loop_.clock_is_due()) {
      gate_.run_deferred();
      if (loop_.check_clock()) {
        if (!finished()) rest(finished, lets_others_in);
        loop_.begin_slice();
        loop_.step();
      }
    }
    if (!finished()) loop_.step_while_idle();
  } while (!finished());
  blocking_ = was_blocking;
}

[[gnu::noinline]] void Engine::wait_for(const detail::Completion& completion, const Visit& visit) {
  poll_until([&] { return completion.done; }, visit.may_let_others_in());
  loop_.run_services();
}

void Engine::wait_until(const std::function<bool()>& holds, const Visit& visit) {
  poll_until(std::cref(holds), visit.may_let_others_in());
  loop_.run_services();
}

[[gnu::noinline]] void Engine::look_around(const Visit& visit) {
  poll_until([] { return true; }, visit.may_let_others_in());
}

void Engine::poll_once() {
  loop_.resume_postponed();
  loop_.note_work();
  if (loop_.clock_is_due() && loop_.check_clock()) loop_.begin_slice();
  loop_.step_politely();
}

void Engine::adopt(std::shared_ptr<Resource> resource) {
  Resource* key = resource.get();
  resources_.emplace(key, std::move(resource));
}

void Engine::retire(Resource& resource) {
  auto entry = resources_.extract(&resource);
  if (!entry.empty()) release_later(std::move(entry.mapped()));
}

void Engine::release_later(std::shared_ptr<void> object) {
  retired_.push_back(std::move(object));
  loop_.request(*this);
}

void Engine::serve() { std::exchange(retired_, {}); }

template <class Function>
void Engine::for_each_resource(Function action) {
  for (const auto& [key, resource] : std::unordered_map{resources_}) action(*resource);
}

void Engine::poll_for(Clock::duration time, const std::function<bool()>& finished) {
  bool out_of_time = false;
  CallbackTimer limit{[&] { out_of_time = true; }};
  loop_.poller().start_timer(limit, time);
  poll_until([&] { return out_of_time || finished(); }, false);
}

void Engine::deliver_completed_sends() {
  const auto is_undelivered = [](const auto& entry) {
    return entry.second->has_undelivered_sends();
  };
  for (bool is_first = true; std::ranges::any_of(resources_, is_undelivered); is_first = false) {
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
  if (shut_down_) return;
  loop_.begin_slice();
  for (int step = 0; step < steps; ++step) loop_.step();
}

void Engine::shut_down() { end_resources(kLinger); }

void Engine::end_resources(Clock::duration linger) {
  if (std::exchange(shut_down_, true)) return;
  // First, so that no receive from any peer takes a message while its connection goes.
  matcher_.fail_receives(aborted());
  for_each_resource([](Resource& resource) { resource.say_goodbye(); });
  for_each_resource([](Resource& resource) { resource.shut_down(); });

  nudger_.stop();
  poll_for(linger, [&] {
    return linger == 0s || std::ranges::none_of(resources_, [](const auto& entry) {
             return entry.second->wants_to_linger();
           });
  });
  // A program that an exception is ending does not leave in good order.
  if (linger != 0s && std::uncaught_exceptions() == 0) deliver_completed_sends();
  for_each_resource([](Resource& resource) { resource.destroy(); });
  matcher_.fail_receives(aborted());  // Those whose message was cut off have queued again.
  loop_.run_services();
  resources_.clear();
  retired_.clear();
  gate_.close();
  driver_->release_descriptor();
  loop_.poller().close();
}

void Engine::abandon() {
  const Visit visit{*this};
  abandoned_ = true;
  end_resources(0s);
  drop_ready();
  driver_->abandon();
}

}  // namespace halyard::messaging
