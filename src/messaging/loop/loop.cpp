#include "messaging/loop/loop.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <utility>

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// Between slices the executor runs its timers and sockets, which takes about a microsecond.
constexpr Clock::duration kBusySlice = 100us;
constexpr Clock::duration kIdleSlice = 10us;

constexpr Clock::duration kDispatchInterval = 500us;

// While other ports keep the loop awake. Waking a parked port costs its sender a system call.
constexpr Clock::duration kParkAfter = 2ms;

// Polling TCP is a system call, some thirty times the cost of polling shared memory.
constexpr unsigned kSlowPollTicks = 32;
constexpr unsigned kFastPollsPerSlowPoll = 32;

// A service may have copied a few hundred kilobytes.
constexpr unsigned kServiceTicks = 32;

// Other processes may have run for any time.
constexpr unsigned kYieldTicks = 64;

constexpr Clock::duration kShortestBackoff = 50us;
constexpr Clock::duration kLongestBackoff = 10ms;

}  // namespace

Port::Port(Loop& loop, std::shared_ptr<const ucx::Context> context)
    : worker_{std::move(context)}, loop_{loop}, watch_{loop.poller(), [this] { activate(); }} {
  // Registered now, so that parking cannot fail later.
  watch_.start(worker_.descriptor(), EPOLLONESHOT);
  activate();
}

Port::~Port() { destroy(); }

[[gnu::noinline]] void Port::activate() {
  if (in_list<>(*this) || worker_.destroyed()) return;
  used_ = true;
  if (std::exchange(parked_, false)) --loop_.parked_ports_;
  (worker_.path().is_shared_memory() ? loop_.fast_ports_ : loop_.slow_ports_).push_back(*this);
}

void Port::destroy() {
  if (std::exchange(parked_, false)) --loop_.parked_ports_;
  leave_list<>(*this);
  watch_.stop();
  worker_.destroy();
}

void Loop::begin_slice() {
  resume_postponed();
  slice_start_ = now_ = Clock::now();
  // Unless a port is parked, the poller has nothing that is in a hurry.
  if (parked_ports_ != 0 || now_ >= next_dispatch_) {
    next_dispatch_ = now_ + kDispatchInterval;
    poller_.dispatch();
  }
  park_unused(fast_ports_);
  park_unused(slow_ports_);
}

void Loop::yield() {
  ::sched_yield();
  ticks_ += kYieldTicks;
}

void Loop::step_or_yield() {
  const bool had_worked = std::exchange(worked_, false);
  skipped_slow_polls_ = kFastPollsPerSlowPoll;
  step();
  if (!worked_) yield();
  worked_ |= had_worked;
}

bool Loop::poll_shared_memory() {
  bool got_on = false;
  for (auto next = polled_.begin(); next != polled_.end();) got_on |= next++->poll();
  worked_ |= got_on;
  return got_on;
}

void Loop::poll_slow_ports() {
  const bool has_faster = !fast_ports_.empty() || !polled_.empty();
  if (has_faster && ++skipped_slow_polls_ < kFastPollsPerSlowPoll) return;
  skipped_slow_polls_ = 0;
  for (Port& port : slow_ports_) poll(port);
  ticks_ += kSlowPollTicks;
}

[[gnu::noinline]] void Loop::run_requested_services() {
  // One that asks again waits for the next step.
  List<Service, Service> due;
  due.swap(services_);
  while (!due.empty()) {
    Service& service = due.front();
    due.pop_front();
    service.serve();
    ticks_ += kServiceTicks;
  }
  worked_ = true;
}

bool Loop::check_clock() {
  ticks_ = 0;
  const auto last_read = std::exchange(now_, Clock::now());
  if (std::exchange(user_ran_, false)) {
    ticks_per_handler_ = now_ - last_read >= kBusySlice
                             ? kTicksPerClockRead
                             : std::max(kTicksPerEvent, ticks_per_handler_ / 2);
  }
  if (poller_.has_timer_due(now_)) [[unlikely]] {
    // Nothing may time out for want of what has already arrived.
    poller_.dispatch();
    skipped_slow_polls_ = kFastPollsPerSlowPoll;
    step();
    poller_.expire_timers(now_);
  }
  if (std::exchange(worked_, false)) {
    last_work_ = now_;
    backoff_ = {};
    return now_ - slice_start_ >= kBusySlice;
  }
  return now_ - slice_start_ >= kBusySlice ||
         now_ - std::max(last_work_, slice_start_) >= kIdleSlice || spun_enough();
}

void Loop::park_unused(List<Port>& ports) {
  for (auto next = ports.begin(); next != ports.end();) {
    Port& port = *next++;
    if (std::exchange(port.used_, false)) {
      port.last_used_ = now_;
    } else if (now_ - port.last_used_ >= std::max(kParkAfter, spin_)) {
      port.last_used_ = now_;
      park(port);
    }
  }
}

// UCX's rule: progress until nothing happens, arm, and start over if arming is refused. Verbs add
// one more poll, because a completion that came just before the arming need not raise an event.
Loop::Parking Loop::park(Port& port) {
  constexpr int attempts = 3;  // A stale signal makes the first one fail.
  for (int i = 0; i < attempts; ++i) {
    const bool was_quiet = port.worker_.progress() == 0;
    if (was_quiet && !port.worker_.arm()) continue;
    if (!was_quiet || port.worker_.progress() != 0) {
      port.used_ = worked_ = true;
      return Parking::had_events;
    }
    port.watch_.start(port.worker_.descriptor(), EPOLLIN | EPOLLONESHOT);
    leave_list<>(port);
    port.parked_ = true;
    ++parked_ports_;
    return Parking::parked;
  }
  return Parking::stuck;
}

bool Loop::try_sleep() {
  for (List<Port>* ports : {&fast_ports_, &slow_ports_}) {
    for (auto next = ports->begin(); next != ports->end();) {
      if (park(*next++) == Parking::had_events) return false;
    }
  }
  for (Polled& polled : polled_) polled.ask_for_wake_up();
  if (poll_shared_memory() || !services_.empty()) return false;
  next_dispatch_ = {};
  ticks_per_handler_ = kTicksPerClockRead;

  // UCX has no event for room in a peer's full queue, and cannot be armed until there is some.
  const bool stuck = !fast_ports_.empty() || !slow_ports_.empty();
  if (stuck) backoff_ = std::clamp(2 * backoff_, kShortestBackoff, kLongestBackoff);
  poller_.set_alarm(stuck ? Clock::now() + backoff_ : Clock::time_point::max());
  return true;
}

}  // namespace halyard::messaging
