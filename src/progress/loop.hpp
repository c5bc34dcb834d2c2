#pragma once

#include <algorithm>
#include <chrono>

#include "core/intrusive_list.hpp"
#include "progress/observer.hpp"
#include "progress/poller.hpp"
#include "progress/slip.hpp"

namespace halyard {

class Loop;

/// A transport's queue of events, such as a UCX worker. It is polled while it is in use, and
/// otherwise parked: armed, with its descriptor in the poller, so that idle peers cost nothing.
class EventSource : public ListHook<> {
 public:
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;

  /// Returns how many events it handled.
  unsigned poll() { return poll_(poll_argument_); }

  /// Call it whenever the source is given something to do.
  void touch();

  /// Asks for the next event to make the descriptor readable. False if one is already due.
  virtual bool arm() = 0;

  /// For a source whose `poll` may leave some of its peers out: handles what they have sent.
  virtual void poll_neglected() {}

  [[nodiscard]] Loop& loop() const { return loop_; }

 protected:
  explicit EventSource(Loop& loop);
  ~EventSource() = default;

  /// A source `is_slow` if each poll is a system call.
  void join_loop(int descriptor, bool is_slow);
  void leave_loop();

  // A plain pointer and not a virtual function, so that the loop calls UCX's progress directly.
  unsigned (*poll_)(void*) = nullptr;
  void* poll_argument_ = nullptr;

 private:
  friend Loop;

  void activate();

  Slip slip_;
  bool used_ = false;
  bool parked_ = false;
  bool is_slow_ = false;
  int descriptor_ = -1;
  Clock::time_point last_used_;
  Loop& loop_;
  Watch watch_;
};

/// Work that must not run inside a UCX callback, and so waits for the end of the step.
class DeferredTask : public ListHook<DeferredTask> {
 public:
  virtual void run_deferred() = 0;

 protected:
  ~DeferredTask() = default;
};

/// Something that other processes advance through shared memory, and so must be polled.
class Polled : public ListHook<Polled> {
 public:
  /// True if it made progress. It may leave the list, or destroy itself.
  virtual bool poll() = 0;

  /// Asks the other processes to wake this one when they make progress. One more poll follows.
  virtual void ask_for_wake_up() = 0;

 protected:
  ~Polled() = default;
};

/// Makes progress in bounded slices, and decides when to sleep. It runs no user code.
class Loop {
 public:
  explicit Loop(Clock::duration spin) : spin_{spin} {}

  Poller& poller() { return poller_; }

  void defer(DeferredTask& task) {
    if (!in_list<DeferredTask>(task)) deferred_.push_back(task);
  }

  /// Like `defer`, but the task waits for the next slice, poll or blocking call.
  void postpone(DeferredTask& task) {
    leave_list<DeferredTask>(task);
    postponed_.push_back(task);
  }

  void resume_postponed() {
    if (!postponed_.empty()) [[unlikely]]
      deferred_.splice(deferred_.end(), postponed_);
  }

  /// Polls `polled` in each step until it leaves the list.
  void keep_polling(Polled& polled) {
    if (!in_list<Polled>(polled)) polled_.push_back(polled);
  }

  /// It is called until it leaves the list.
  void observe(Observer& observer) {
    observers_.push_back(observer);
    next_beat_ = std::min(next_beat_, Clock::now() + Observer::kBeat);
  }
  List<Observer, Observer>& observers() { return observers_; }

  /// For a host with more ranks than cores, where the awaited rank may need this core.
  void yield_when_idle() { yields_ = true; }
  [[nodiscard]] bool yields() const { return yields_; }

  /// Spins on `holds` for about the time of a few steps, polling nothing else.
  template <class Condition>
  bool wait_briefly(Condition holds) {
    for (unsigned looks = yields_ ? kBriefYields : kBriefLooks; !holds(); --looks) {
      if (looks == 0) return false;
      if (yields_) yield();
    }
    return true;
  }

  void begin_slice();

  /// Polls each active source once, and runs the deferred tasks.
  void step() {
    ++steps_;
    for (EventSource& source : fast_sources_) note_events(source, poll_with_slip(source));
    ++ticks_;
    if (!polled_.empty()) poll_shared_memory();
    if (!slow_sources_.empty()) poll_slow_sources();
    run_deferred_tasks();
  }

  /// One step, for a caller that spins by itself.
  void step_politely() {
    skipped_slow_polls_ += kTicksPerEvent;
    yields_ ? step_or_yield() : step();
  }

  /// Steps until something happens or the clock is due.
  [[gnu::always_inline]] void step_while_idle() {
    if (yields_) return step_or_yield();
    if (fast_sources_.empty() || &fast_sources_.front() != &fast_sources_.back() ||
        !slow_sources_.empty() || !polled_.empty() || !deferred_.empty()) {
      return step();
    }
    // One peer on this host: the shorter this loop, the sooner a message is seen.
    ++steps_;
    EventSource& source = fast_sources_.front();
    unsigned events = poll_with_slip(source);
    for (unsigned polls = kTicksPerClockRead; polls != 0 && events == 0; --polls) {
      events = source.poll();
    }
    // Only a fruitless wait makes the clock due, so that reading it never delays a prompt reply.
    if (events == 0) ticks_ = kTicksPerClockRead;
    note_events(source, events);
    run_deferred_tasks();
  }

  void run_deferred_tasks() {
    if (!deferred_.empty()) run_each_deferred_task();
  }

  /// Counts a stretch of the user's code: a handler, or what came before a blocking call.
  void note_work() {
    worked_ = user_ran_ = true;
    ticks_ += ticks_per_handler_;
  }

  /// Counts a copy or a reduction that the loop does not see.
  void note_bytes(std::size_t bytes) {
    ticks_ += static_cast<unsigned>(std::min<std::size_t>(bytes / 4096, kTicksPerClockRead));
  }

  /// Counts what a `Polled` has handled.
  void note_events(unsigned events, std::size_t bytes) {
    ticks_ += events * kTicksPerEvent;
    note_bytes(bytes);
  }

  /// Grows when a request completes for which a thread is blocked or a handler is waiting.
  [[nodiscard]] unsigned waits_ended() const { return waits_ended_; }
  void note_wait_ended() { ++waits_ended_; }

  /// Counts whatever another process may answer; see `Slip`.
  void note_send() { ++sends_; }
  [[nodiscard]] unsigned sends() const { return sends_; }

  [[nodiscard]] unsigned steps() const { return steps_; }

  /// Ticks stand in for time, so that the clock is read only once in many messages.
  [[nodiscard]] bool clock_is_due() const { return ticks_ >= kTicksPerClockRead; }
  /// For a program that polls so rarely that the ticks would hide it from the observers.
  [[nodiscard]] bool is_beat_due() const;

  /// Reads the clock and expires timers. True if the slice has run its time.
  bool check_clock();

  /// Whether the loop had been idle for the spin time at the last `check_clock`.
  [[nodiscard]] bool spun_enough() const {
    const Clock::duration idle = now_ - last_work_;
    return idle >= spin_ && now_ >= awake_until_ &&
           (!yields_ || idle_yields_ >= kYieldsBeforeSleep || idle >= kLongestYielding ||
            spin_ == Clock::duration{});
  }

  /// Keeps the loop from sleeping for so many spin times, for an answer that takes longer than one.
  void stay_awake(int spins) { awake_until_ = Clock::now() + (spins * spin_); }

  /// Parks the sources. True if the poller's descriptor will now report whatever happens next.
  /// With `has_work` that includes the observers' next beat.
  bool try_sleep(bool has_work);

 private:
  friend EventSource;

  static constexpr unsigned kTicksPerClockRead = 256;
  static constexpr unsigned kTicksPerEvent = 8;
  static constexpr unsigned kBriefLooks = 1024;
  static constexpr unsigned kBriefYields = 4;
  /// One yield may outlast the spin time, yet costs far less than a sleep and its wake-up.
  static constexpr unsigned kYieldsBeforeSleep = 64;
  /// Beside a process that computes, each yield takes a whole time slice.
  static constexpr std::chrono::milliseconds kLongestYielding{20};

  enum class Parking : std::uint8_t { parked, had_events, stuck };

  unsigned poll(EventSource& source) {
    const unsigned events = source.poll();
    note_events(source, events);
    return events;
  }

  unsigned poll_with_slip(EventSource& source) const {
    const unsigned events = source.poll();
    if (events == 0) source.slip_.on_empty_poll(sends_);
    return events;
  }

  void note_events(EventSource& source, unsigned events) {
    if (events == 0) return;
    source.slip_.on_arrivals(events, sends_);
    source.used_ = worked_ = true;
    ticks_ += events * kTicksPerEvent;
  }

  void drain(EventSource& source);
  void beat();
  void yield();
  void step_or_yield();
  bool poll_shared_memory();
  void poll_slow_sources();
  void run_each_deferred_task();
  Parking park(EventSource& source);
  void park_unused(List<EventSource>& sources);

  List<EventSource> fast_sources_;
  List<EventSource> slow_sources_;
  List<Polled, Polled> polled_;
  List<DeferredTask, DeferredTask> deferred_;
  List<DeferredTask, DeferredTask> postponed_;
  unsigned parked_sources_ = 0;
  unsigned steps_ = 0;
  unsigned sends_ = 0;
  unsigned waits_ended_ = 0;
  unsigned ticks_ = 0;
  unsigned idle_yields_ = 0;
  unsigned skipped_slow_polls_ = 0;
  /// Falls to kTicksPerEvent while handlers prove quick. The clock is read after each slow one.
  unsigned ticks_per_handler_ = kTicksPerClockRead;
  bool yields_ = false;
  bool worked_ = false;
  bool user_ran_ = false;
  Clock::duration spin_;
  Clock::duration backoff_{};
  Clock::time_point now_;
  Clock::time_point slice_start_;
  Clock::time_point last_work_;
  Clock::time_point next_dispatch_;
  Poller poller_;
  Clock::time_point awake_until_;
  Clock::time_point next_beat_ = Clock::time_point::max();
  List<Observer, Observer> observers_;
};

inline void EventSource::touch() {
  loop_.note_send();
  used_ = true;
  if (parked_) [[unlikely]]
    activate();
}

}  // namespace halyard
