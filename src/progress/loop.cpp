#include "progress/loop.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <utility>

namespace halyard {
namespace {

using namespace std::chrono_literals;

// Between slices the executor runs its timers and sockets, which takes about a microsecond.
constexpr Clock::duration kBusySlice = 100us;
constexpr Clock::duration kIdleSlice = 10us;

constexpr Clock::duration kDispatchInterval = 500us;

// How long a busy loop still polls an idle source. Waking a parked one costs a system call.
constexpr Clock::duration kParkAfter = 2ms;

// Polling TCP is a system call, some thirty times the cost of polling shared memory.
constexpr unsigned kSlowPollTicks = 32;
constexpr unsigned kFastPollsPerSlowPoll = 32;

// A deferred task counts for many ticks, because it may copy a few hundred kilobytes.
constexpr unsigned kTaskTicks = 32;

// A yield counts for many ticks, because other processes may run for any time.
constexpr unsigned kYieldTicks = 64;

constexpr Clock::duration kShortestBackoff = 50us;
constexpr Clock::duration kLongestBackoff = 10ms;

}  // namespace

EventSource::EventSource(Loop& loop) : loop_{loop}, watch_{loop.poller(), [this] { activate(); }} {}

void EventSource::join_loop(int descriptor, bool is_slow) {
  // Registered now, so that parking cannot fail later.
  watch_.start(descriptor, EPOLLONESHOT);
  descriptor_ = descriptor;
  is_slow_ = is_slow;
  activate();
}

[[gnu::noinline]] void EventSource::activate() {
  if (in_list<>(*this) || descriptor_ < 0) return;
  used_ = true;
  if (std::exchange(parked_, false)) --loop_.parked_sources_;
  (is_slow_ ? loop_.slow_sources_ : loop_.fast_sources_).push_back(*this);
}

void EventSource::leave_loop() {
  if (std::exchange(parked_, false)) --loop_.parked_sources_;
  leave_list<>(*this);
  watch_.stop();
  descriptor_ = -1;
  poll_ = [](void* /*argument*/) { return 0U; };
}

void Loop::begin_slice() {
  resume_postponed();
  slice_start_ = now_ = Clock::now();
  // The poller has nothing urgent unless a source is parked, so it is otherwise read seldom.
  if (parked_sources_ != 0 || now_ >= next_dispatch_) {
    next_dispatch_ = now_ + kDispatchInterval;
    poller_.dispatch();
  }
  park_unused(fast_sources_);
  park_unused(slow_sources_);
}

void Loop::yield() {
  ::sched_yield();
  ticks_ += kYieldTicks;
  ++idle_yields_;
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

void Loop::poll_slow_sources() {
  const bool has_faster = !fast_sources_.empty() || !polled_.empty();
  if (has_faster && ++skipped_slow_polls_ < kFastPollsPerSlowPoll) return;
  skipped_slow_polls_ = 0;
  for (EventSource& source : slow_sources_) poll(source);
  ticks_ += kSlowPollTicks;
}

[[gnu::noinline]] void Loop::run_each_deferred_task() {
  // A task that defers itself again waits for the next step.
  List<DeferredTask, DeferredTask> due;
  due.swap(deferred_);
  while (!due.empty()) {
    DeferredTask& task = due.front();
    due.pop_front();
    task.run_deferred();
    ticks_ += kTaskTicks;
  }
  worked_ = true;
}

// A poll of UCX's shared memory takes one frame. The bound is several times what its queue holds.
void Loop::drain(EventSource& source) {
  constexpr int most_polls = 256;
  for (int polls = 0; polls < most_polls && poll(source) != 0; ++polls) {
  }
}

[[gnu::noinline]] void Loop::beat() {
  for (Observer& observer : observers_) observer.on_beat();
  next_beat_ = observers_.empty() ? Clock::time_point::max() : Clock::now() + Observer::kBeat;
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
    // Poll first, so that nothing times out whose data has already arrived.
    poller_.dispatch();
    for (EventSource& source : slow_sources_) source.poll_neglected();
    for (EventSource& source : fast_sources_) drain(source);
    skipped_slow_polls_ = kFastPollsPerSlowPoll;
    step();
    poller_.expire_timers(now_);
  }
  if (now_ >= next_beat_) [[unlikely]]
    beat();
  if (std::exchange(worked_, false)) {
    last_work_ = now_;
    idle_yields_ = 0;
    backoff_ = {};
    return now_ - slice_start_ >= kBusySlice;
  }
  return now_ - slice_start_ >= kBusySlice ||
         now_ - std::max(last_work_, slice_start_) >= kIdleSlice || spun_enough();
}

bool Loop::is_beat_due() const {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);  // Several times as fast as the exact clock.
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec} >=
         next_beat_.time_since_epoch();
}

void Loop::park_unused(List<EventSource>& sources) {
  for (auto next = sources.begin(); next != sources.end();) {
    EventSource& source = *next++;
    if (std::exchange(source.used_, false)) {
      source.last_used_ = now_;
    } else if (now_ - source.last_used_ >= std::max(kParkAfter, spin_)) {
      source.last_used_ = now_;
      park(source);
    }
  }
}

// UCX's rule: progress until nothing happens, arm, and start over if arming is refused. Verbs add
// one more poll, because a completion that came just before the arming need not raise an event.
Loop::Parking Loop::park(EventSource& source) {
  constexpr int attempts = 3;  // A stale signal makes the first one fail.
  for (int i = 0; i < attempts; ++i) {
    const bool was_quiet = source.poll() == 0;
    if (was_quiet && !source.arm()) continue;
    if (!was_quiet || source.poll() != 0) {
      source.used_ = worked_ = true;
      return Parking::had_events;
    }
    source.watch_.start(source.descriptor_, EPOLLIN | EPOLLONESHOT);
    leave_list<>(source);
    source.parked_ = true;
    ++parked_sources_;
    return Parking::parked;
  }
  return Parking::stuck;
}

bool Loop::try_sleep(bool has_work) {
  for (List<EventSource>* sources : {&fast_sources_, &slow_sources_}) {
    for (auto next = sources->begin(); next != sources->end();) {
      if (park(*next++) == Parking::had_events) return false;
    }
  }
  for (Polled& polled : polled_) polled.ask_for_wake_up();
  if (poll_shared_memory() || !deferred_.empty()) return false;
  next_dispatch_ = {};
  ticks_per_handler_ = kTicksPerClockRead;

  // UCX has no event for room in a peer's full queue, and cannot be armed until there is some.
  const bool stuck = !fast_sources_.empty() || !slow_sources_.empty();
  if (stuck) backoff_ = std::clamp(2 * backoff_, kShortestBackoff, kLongestBackoff);
  const Clock::time_point latest = has_work ? next_beat_ : Clock::time_point::max();
  poller_.set_alarm(stuck ? Clock::now() + backoff_ : latest);
  return true;
}

}  // namespace halyard
