#include "messaging/polling.hpp"

#include <algorithm>
#include <ranges>

#include "messaging/engine.hpp"
#include "progress/pending.hpp"

namespace halyard::detail {
namespace {

bool is_stranded(const Request* request) {
  return !request->test() && request->pending != nullptr && request->pending->is_stranded();
}

bool is_interrupted(const Request* request) {
  return !request->test() && request->pending != nullptr && request->pending->is_interrupted();
}

bool has_lost_a_rank(const Request* request) {
  return request->test() &&
         (request->error == Error::peer_lost || request->error == Error::revoked);
}

[[gnu::noinline]] Setback find_setback(std::span<Request*> requests) {
  if (std::ranges::none_of(requests, is_interrupted) &&
      std::ranges::none_of(requests, has_lost_a_rank))
    return {};
  const std::span front{requests.begin(), std::ranges::partition(requests, is_interrupted).begin()};
  std::ranges::sort(front);
  return {front};
}

// It may let an interrupted receive end, whose message has come all the same.
[[gnu::noinline]] Setback poll_for_setback(Scheduler& scheduler, std::span<Request*> requests) {
  if (std::ranges::any_of(requests, is_interrupted)) scheduler.poll_once();
  return find_setback(requests);
}

// `request` must not be done yet, and is not afterwards if there has been a setback.
void wait_for_one(Scheduler& scheduler, Request& request, const Scheduler::Guard& guard) {
  request.waiter = Request::Waiter::thread;
  if (request.pending != nullptr) request.pending->on_awaited();
  scheduler.wait_unless_set_back(request, guard);
  if (!request.test()) [[unlikely]]
    request.waiter = Request::Waiter::poller;
}

}  // namespace

void poll(Object& target) {
  const Scheduler::Guard guard{target.engine};
  target.engine.poll_once();
}

[[gnu::flatten]] void wait_for_none(Object& target) {
  const Scheduler::Guard guard{target.engine};
  target.engine.note_blocking_call(guard);
}

Setback test(Object& target, std::span<Request*> requests) {
  const Scheduler::Guard guard{target.engine};
  target.engine.poll_once();
  return target.engine.setbacks() == 0 ? Setback{} : find_setback(requests);
}

[[gnu::flatten]] Setback wait_all(Object& target, std::span<Request*> requests) {
  Scheduler& scheduler = target.engine;
  const Scheduler::Guard guard{scheduler};
  bool has_waited = false;
  std::uint64_t setbacks_seen = 0;
  // The last first: it tends to end last, and so the polls need not stop for each of the others.
  for (Request* request : requests | std::views::reverse) {
    while (!request->test()) {
      has_waited = true;
      if (scheduler.setbacks() == setbacks_seen) [[likely]] {
        wait_for_one(scheduler, *request, guard);
        continue;
      }
      setbacks_seen = scheduler.setbacks();
      if (const Setback setback = poll_for_setback(scheduler, requests)) return setback;
    }
  }
  // Poll now and then even so, or a rank that only sends would never hear from the others.
  if (!has_waited) scheduler.note_blocking_call(guard);
  return {};
}

Setback wait_any(Object& target, std::span<Request*> requests) {
  Scheduler& scheduler = target.engine;
  const Scheduler::Guard guard{scheduler};
  const auto is_any_done = [&] { return std::ranges::any_of(requests, &Request::test); };
  const auto are_all_stranded = [&] { return std::ranges::all_of(requests, is_stranded); };
  for (std::uint64_t setbacks_seen = 0;;) {
    scheduler.wait_until(
        [&] {
          return is_any_done() || scheduler.setbacks() != setbacks_seen || are_all_stranded();
        },
        guard);
    if (is_any_done()) return {};
    setbacks_seen = scheduler.setbacks();
    if (const Setback setback = poll_for_setback(scheduler, requests)) return setback;
    if (are_all_stranded()) wait_for_one(scheduler, *requests.front(), guard);
  }
}

void complete(Object& target, Request& request) {
  const Scheduler::Guard guard{target.engine};
  target.engine.complete(request);
}

void cancel_if_unmatched(Object& target, Request& request) {
  const Scheduler::Guard guard{target.engine};
  if (request.test() || request.pending == nullptr) return;
  if (const auto is_settled = request.pending->cancel_if_unmatched())
    target.engine.wait_until(is_settled, guard);
}

}  // namespace halyard::detail
