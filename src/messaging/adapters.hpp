#pragma once

#include <halyard/messaging/detail/descriptors.hpp>
#include <string>
#include <utility>

#include "core/explained.hpp"
#include "memory/cuda/programs_copies.hpp"
#include "messaging/handles.hpp"
#include "messaging/polling.hpp"
#include "messaging/queue_order.hpp"
#include "messaging/tracing.hpp"

// Takes the worker lock and calls a descriptor's `submit`, for each kind of caller. The file that
// defines a `submit` instantiates these adapters for it.

namespace halyard::detail {

template <class Descriptor>
[[gnu::noinline]] void submit_out_of_line(Descriptor& descriptor, Request& request) {
  submit(descriptor, request);
}

/// Ends an operation that has not started.
template <class Descriptor>
void refuse(const Descriptor& descriptor, Request& request, const error_code& error) {
  if constexpr (requires { on_refused(descriptor, error); }) {
    if (request.waiter != Request::Waiter::thread) on_refused(descriptor, error);
  }
  constexpr bool is_call = requires { Descriptor::kIsCall; };
  descriptor.target->engine.complete(request, is_call ? not_run(error) : error);
}

template <class Descriptor>
[[gnu::noinline, gnu::cold]] void refuse(const Descriptor& descriptor, Request& request,
                                         const system_error& error) {
  refuse(descriptor, request, explained(error));
}

template <class Descriptor>
[[gnu::noinline]] void submit_traced(Descriptor& descriptor, Request& request,
                                     void (*submit_it)(Descriptor&, Request&)) {
  trace::Event event;
  outline(std::as_const(descriptor), event);
  const messaging::TracedSubmit traced{descriptor.target->engine, request, event};
  try {
    submit_it(descriptor, request);
  } catch (const system_error& error) {
    refuse(descriptor, request, error);
  }
}

// The adapters are flattened, so that a hot `submit` and the worker lock become one function.
template <class Descriptor>
[[gnu::flatten]] void submit_or_refuse(Descriptor& descriptor, Request& request) {
  if (descriptor.target->engine.recorder() != nullptr) [[unlikely]]
    return submit_traced(descriptor, request, submit_out_of_line<Descriptor>);
  try {
    if constexpr (requires { requires Descriptor::kIsHot; }) {
      submit(descriptor, request);
    } else {
      submit_out_of_line(descriptor, request);
    }
  } catch (const system_error& error) {
    refuse(descriptor, request, error);
  }
}

template <class Descriptor>
[[gnu::noinline]] void start_in_turn(Descriptor& descriptor, Request& request) {
  // The task may run after the caller's handle has gone.
  auto keep_alive = static_cast<messaging::Handle*>(descriptor.target)->shared_from_this();
  keep_alive->engine.run([descriptor = std::move(descriptor), &request, keep_alive]() mutable {
    submit_or_refuse(descriptor, request);
  });
}

template <class Descriptor>
void submit_held_or_refuse(Descriptor& descriptor, Request& request) {
  const auto submit_it = [](Descriptor& held, Request& its_request) {
    if (const error_code error = attempt([&] { submit_held(held, its_request); }))
      refuse(held, its_request, error);
  };
  descriptor.target->engine.recorder() != nullptr
      ? submit_traced<Descriptor>(descriptor, request, submit_it)
      : submit_it(descriptor, request);
}

template <class Descriptor>
bool has_queue([[maybe_unused]] const Descriptor& descriptor) {
  if constexpr (requires { descriptor.options.queue; }) return bool{descriptor.options.queue};
  return false;
}

// The queue is held on the caller's thread, before that can queue more work. Returns the task that
// submits the operation under the worker lock.
template <class Descriptor>
auto hold_queue(Descriptor& descriptor, Request& request) {
  constexpr bool takes_queue = requires { submit_held(descriptor, request); };
  const messaging::Engine& engine = descriptor.target->engine;
  std::unique_ptr<Hold> hold;
  const error_code refusal = attempt([&] {
    if constexpr (takes_queue)
      hold = std::make_unique<Hold>(descriptor.options.queue, engine.settings().peer_timeout);
    if (hold == nullptr) refuse_queue();
  });
  return [&request, refusal, hold = std::move(hold)](Descriptor& held) mutable {
    if constexpr (requires { Descriptor::kIsCollective; }) {
      if (refusal == Error::device_failure) abandon_collectives(*held.target, refusal);
    }
    if (refusal) return refuse(held, request, refusal);
    if constexpr (takes_queue) {
      const auto turn = std::make_shared<messaging::QueueTurnOf<typename Descriptor::Result>>(
          held.target->engine, std::move(hold), request);
      if (const error_code error = attempt([&] { messaging::QueueTurn::begin(turn); }))
        return refuse(held, request, error);
      const cuda::CopiesAwaitedLater later;  // By the hold.
      submit_held_or_refuse(held, turn->request());
    }
  };
}

template <class Descriptor>
[[gnu::noinline]] void start_in_queue_order(Descriptor& descriptor, Request& request) {
  auto keep_alive = static_cast<messaging::Handle*>(descriptor.target)->shared_from_this();
  auto task = hold_queue(descriptor, request);
  keep_alive->engine.run([descriptor = std::move(descriptor), task = std::move(task),
                          keep_alive]() mutable { task(descriptor); });
  keep_alive->engine.unlock_for_handler();
}

template <class Descriptor>
[[gnu::noinline]] void run_in_queue_order(Descriptor& descriptor, Request& request) {
  Scheduler& scheduler = descriptor.target->engine;
  auto task = hold_queue(descriptor, request);
  const Scheduler::Guard guard{scheduler};
  task(descriptor);
  scheduler.wait_for(request, guard);
}

template <class Descriptor>
void start(Descriptor& descriptor, Request& request) {
  if (has_queue(descriptor)) [[unlikely]]
    return start_in_queue_order(descriptor, request);
  if (descriptor.target->engine.worker_lock().is_clear_here()) [[likely]]
    return submit_or_refuse(descriptor, request);
  start_in_turn(descriptor, request);
}

template <class Descriptor>
[[gnu::flatten]] void start_polled(Descriptor& descriptor, Request& request) {
  const Scheduler::Guard guard{descriptor.target->engine};
  request.waiter = Request::Waiter::poller;
  submit_or_refuse(descriptor, request);
}

template <class Descriptor>
[[gnu::flatten]] std::unique_ptr<OwnedRequest> start_polled(Descriptor& descriptor) {
  messaging::Engine& engine = descriptor.target->engine;
  const Scheduler::Guard guard{engine};
  std::unique_ptr<OwnedRequest>& spare = engine.spare_request();
  if (spare == nullptr) [[unlikely]]
    spare = std::make_unique<OwnedRequest>();
  Request& request = *spare;
  request.waiter = Request::Waiter::poller;
  submit_or_refuse(descriptor, request);
  if (!request.test() || request.error) [[unlikely]]
    return std::move(spare);
  request.done.store(false, std::memory_order_relaxed);
  request.pending = nullptr;
  return nullptr;
}

template <class Descriptor>
[[gnu::flatten]] void submit_and_wait(Descriptor& descriptor, Request& request) {
  Scheduler& scheduler = descriptor.target->engine;
  const Scheduler::Guard guard{scheduler};
  submit_or_refuse(descriptor, request);
  scheduler.wait_for(request, guard);
}

template <class Descriptor>
[[noreturn, gnu::noinline, gnu::cold]] void throw_failure(const Descriptor& descriptor,
                                                          const error_code& error) {
  if (error == Error::empty_handle || error == Error::would_deadlock) throw system_error{error};
  throw system_error{error, describe(descriptor)};
}

template <class Descriptor>
void run_locked(Descriptor& descriptor, Request& request) {
  if (has_queue(descriptor)) [[unlikely]]
    return run_in_queue_order(descriptor, request);
  submit_and_wait(descriptor, request);
}

template <class Descriptor>
void run_to_end(Descriptor& descriptor, Request& request) {
  if constexpr (requires { submit_unlocked(descriptor, request); }) {
    if (!has_queue(descriptor) && submit_unlocked(descriptor, request)) return;
  }
  Scheduler& scheduler = descriptor.target->engine;
  const Scheduler* const in_turn = Scheduler::in_turn();
  if (in_turn != nullptr && in_turn != &scheduler) [[unlikely]] {
    request.error = Error::would_deadlock;
    return;
  }
  run_locked(descriptor, request);
  // The wait may have started another thread's operation with a queue.
  if (in_turn != nullptr) [[unlikely]]
    scheduler.unlock_for_handler();
}

template <class Descriptor>
typename Descriptor::Result run(Descriptor&& descriptor, error_code* error) {
  using Result = typename Descriptor::Result;
  RequestOf<Result> request{};
  if (descriptor.target == nullptr) [[unlikely]] {
    request.error = Error::empty_handle;
  } else {
    run_to_end(descriptor, request);
  }
  if (error != nullptr) {
    *error = request.error;
  } else if (request.error) {
    throw_failure(descriptor, request.error);
  }
  if constexpr (!std::is_void_v<Result>) return std::move(request.result);
}

}  // namespace halyard::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define HALYARD_INSTANTIATE(Descriptor)       \
  template void start(Descriptor&, Request&); \
  template Descriptor::Result run(Descriptor&&, error_code*)

#define HALYARD_INSTANTIATE_POLLED(Descriptor)       \
  HALYARD_INSTANTIATE(Descriptor);                   \
  template void start_polled(Descriptor&, Request&); \
  template void submit_and_wait(Descriptor&, Request&)
// NOLINTEND(bugprone-macro-parentheses)
