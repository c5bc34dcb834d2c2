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

Interrupted move_to_front(std::span<Request*> requests, bool (*belongs)(const Request*)) {
  const std::span front{requests.begin(), std::ranges::partition(requests, belongs).begin()};
  std::ranges::sort(front);
  return front;
}

[[gnu::noinline]] Interrupted interrupted_among(std::span<Request*> requests) {
  return move_to_front(requests, is_interrupted);
}

[[gnu::noinline]] Interrupted unfinished_among(std::span<Request*> requests) {
  return move_to_front(requests, [](const Request* request) { return !request->test(); });
}

[[gnu::noinline]] bool wait_unless_interrupted(Scheduler& scheduler, Request& request,
                                               const Scheduler::Guard& guard) {
  if (is_interrupted(&request)) scheduler.poll_once();  // Its message may have come all the same.
  while (!request.test() && !is_interrupted(&request))
    scheduler.wait_until([&] { return request.test() || is_interrupted(&request); }, guard);
  if (!request.test()) request.waiter = Request::Waiter::poller;
  return request.test();
}

// `request` must not be done yet. False if it is interrupted.
bool wait_for_one(Scheduler& scheduler, Request& request, const Scheduler::Guard& guard) {
  request.waiter = Request::Waiter::thread;
  if (request.pending != nullptr && request.pending->on_awaited()) [[unlikely]]
    return wait_unless_interrupted(scheduler, request, guard);
  scheduler.wait_for(request, guard);
  return true;
}

}  // namespace

void poll(Object& target) {
  const Scheduler::Guard guard{target.engine};
  target.engine.poll_once();
}

Interrupted test(Object& target, std::span<Request*> requests) {
  const Scheduler::Guard guard{target.engine};
  target.engine.poll_once();
  return std::ranges::any_of(requests, is_interrupted) ? interrupted_among(requests)
                                                       : Interrupted{};
}

[[gnu::flatten]] Interrupted wait_all(Object& target, std::span<Request*> requests) {
  const Scheduler::Guard guard{target.engine};
  bool has_waited = false;
  bool are_all_done = true;
  // The last first: it tends to end last, and so the polls need not stop for each of the others.
  for (Request* request : requests | std::views::reverse) {
    if (request->test()) continue;
    if (!wait_for_one(target.engine, *request, guard)) are_all_done = false;
    has_waited = true;
  }
  if (has_waited) return are_all_done ? Interrupted{} : unfinished_among(requests);
  // Poll now and then even so, or a rank that only sends would never hear from the others.
  target.engine.note_blocking_call(guard);
  return {};
}

Interrupted wait_any(Object& target, std::span<Request*> requests) {
  const Scheduler::Guard guard{target.engine};
  const auto is_any_done = [&] { return std::ranges::any_of(requests, &Request::test); };
  const auto are_all_stranded = [&] { return std::ranges::all_of(requests, is_stranded); };
  if (!is_any_done()) target.engine.poll_once();  // Even if a request is interrupted already.
  while (true) {
    target.engine.wait_until(
        [&] {
          return is_any_done() || std::ranges::any_of(requests, is_interrupted) ||
                 are_all_stranded();
        },
        guard);
    if (is_any_done()) return {};
    if (const Interrupted interrupted = interrupted_among(requests); !interrupted.empty())
      return interrupted;
    if (are_all_stranded()) wait_for_one(target.engine, *requests.front(), guard);
  }
}

void cancel_if_unmatched(Object& target, Request& request) {
  const Scheduler::Guard guard{target.engine};
  if (request.test() || request.pending == nullptr) return;
  if (const auto is_settled = request.pending->cancel_if_unmatched())
    target.engine.wait_until(is_settled, guard);
}

}  // namespace halyard::detail
