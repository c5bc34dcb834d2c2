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

// `request` must not be done yet.
void wait_for_one(Scheduler& scheduler, Request& request, const Scheduler::Guard& guard) {
  request.waiter = Request::Waiter::thread;
  if (request.pending != nullptr) request.pending->on_awaited();
  scheduler.wait_for(request, guard);
}

}  // namespace

void poll(Object& target) {
  const Scheduler::Guard guard{target.engine};
  target.engine.poll_once();
}

[[gnu::flatten]] void wait_all(Object& target, std::span<Request* const> requests) {
  const Scheduler::Guard guard{target.engine};
  bool has_waited = false;
  // The last first: it tends to end last, and so the polls need not stop for each of the others.
  for (Request* request : requests | std::views::reverse) {
    if (request->test()) continue;
    wait_for_one(target.engine, *request, guard);
    has_waited = true;
  }
  // Poll now and then even so, or a rank that only sends would never hear from the others.
  if (!has_waited) target.engine.note_blocking_call(guard);
}

void wait_any(Object& target, std::span<Request* const> requests) {
  const Scheduler::Guard guard{target.engine};
  const auto is_any_done = [&] { return std::ranges::any_of(requests, &Request::test); };
  target.engine.wait_until(
      [&] { return is_any_done() || std::ranges::all_of(requests, is_stranded); }, guard);
  if (!is_any_done()) wait_for_one(target.engine, *requests.front(), guard);
}

void cancel_if_unmatched(Object& target, Request& request) {
  const Scheduler::Guard guard{target.engine};
  if (request.test() || request.pending == nullptr) return;
  if (const auto is_settled = request.pending->cancel_if_unmatched())
    target.engine.wait_until(is_settled, guard);
}

}  // namespace halyard::detail
