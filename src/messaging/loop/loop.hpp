#pragma once

#include <algorithm>
#include <chrono>
#include <memory>

#include "core/intrusive_list.hpp"
#include "messaging/loop/poller.hpp"
#include "ucx/worker.hpp"

namespace halyard::messaging {

class Loop;

/// A UCX worker in a loop. It is polled while it is in use, and otherwise parked: armed, with its
/// descriptor in the poller, so that idle peers cost nothing.
class Port : public ListHook<> {
 public:
  Port(Loop& loop, std::shared_ptr<const ucx::Context> context);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  ucx::Worker& worker() { return worker_; }

  /// Call it whenever UCX is given something to do.
  void touch() {
    used_ = true;
    if (parked_) [[unlikely]]
      activate();
  }

  unsigned progress() { return worker_.destroyed() ? 0 : worker_.progress(); }

  /// See `ucx::Worker::destroy`.
  void destroy();

 private:
  friend Loop;

  void activate();

  ucx::Worker worker_;
  bool used_ = false;
  bool parked_ = false;
  Clock::time_point last_used_;
  Loop& loop_;
  Watch watch_;
};

/// Work that must not run inside a UCX callback, and so waits for the end of the step.
class Service : public ListHook<Service> {
 public:
  virtual void serve() = 0;

 protected:
  ~Service() = default;
};

/// Something that other processes move on through shared memory, and so must be polled.
class Polled : public ListHook<Polled> {
 public:
  /// True if it got on. It may stop being polled, and may destroy itself.
  virtual bool poll() = 0;

  /// Asks the others to wake this process when they get on. One more poll follows.
  virtual void ask_for_wake_up() = 0;

 protected:
  ~Polled() = default;
};

/// Makes progress in bounded slices, and decides when to sleep. It runs no user code.
class Loop {
 public:
  explicit Loop(Clock::duration spin) : spin_{spin} {}

  Poller& poller() { return poller_; }

  void request(Service& service) {
    if (!in_list<Service>(service)) services_.push_back(service);
  }

  /// Like `request`, but it waits for the next slice, poll or blocking call.
  void postpone(Service& service) {
    leave_list<Service>(service);
    postponed_.push_back(service);
  }

  void resume_postponed() {
    if (!postponed_.empty()) [[unlikely]]
      services_.splice(services_.end(), postponed_);
  }

  /// Until it leaves the list.
  void keep_polling(Polled& polled) {
    if (!in_list<Polled>(polled)) polled_.push_back(polled);
  }

  /// With more ranks than cores, what is awaited may need this very core.
  void yield_when_idle() { yields_ = true; }
  [[nodiscard]] bool yields() const { return yields_; }

  /// For about as long as a few steps would take, with nothing else polled.
  template <class Condition>
  bool wait_briefly(Condition holds) {
    for (unsigned looks = yields_ ? kBriefYields : kBriefLooks; !holds(); --looks) {
      if (looks == 0) return false;
      if (yields_) yield();
    }
    return true;
  }

  void begin_slice();

  /// Polls each port in use once, and runs the services that this asks for.
  void step() {
    ++steps_;
    for (Port& port : fast_ports_) poll(port);
    ++ticks_;
    if (!polled_.empty()) poll_shared_memory();
    if (!slow_ports_.empty()) poll_slow_ports();
    run_services();
  }

  /// One step, for a caller that spins by itself.
  void step_politely() {
    skipped_slow_polls_ += kTicksPerEvent;
    yields_ ? step_or_yield() : step();
  }

  /// Steps until something happens or the clock is due.
  void step_while_idle() {
    if (yields_) return step_or_yield();
    if (fast_ports_.empty() || &fast_ports_.front() != &fast_ports_.back() ||
        !slow_ports_.empty() || !polled_.empty() || !services_.empty()) {
      return step();
    }
    // One peer on this host: the shorter this loop, the sooner a message is seen.
    ++steps_;
    Port& port = fast_ports_.front();
    unsigned events = 0;
    for (unsigned polls = kTicksPerClockRead; polls != 0 && events == 0; --polls) {
      events = port.worker_.progress();
    }
    // A short wait is not counted, so that the clock is read just after a send and not just before
    // its answer.
    if (events == 0) ticks_ = kTicksPerClockRead;
    note_events(port, events);
    run_services();
  }

  void run_services() {
    if (!services_.empty()) run_requested_services();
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

  /// Changes with each step.
  [[nodiscard]] unsigned steps() const { return steps_; }

  /// Ticks stand in for time, so that the clock is read only once in many messages.
  [[nodiscard]] bool clock_is_due() const { return ticks_ >= kTicksPerClockRead; }

  /// Reads the clock and expires timers. True if the slice has run its time.
  bool check_clock();

  /// As of `check_clock`.
  [[nodiscard]] bool spun_enough() const { return now_ - last_work_ >= spin_; }

  /// True if the poller's descriptor will now report whatever happens next.
  bool try_sleep();

 private:
  friend Port;

  static constexpr unsigned kTicksPerClockRead = 256;
  static constexpr unsigned kTicksPerEvent = 8;
  static constexpr unsigned kBriefLooks = 1024;
  static constexpr unsigned kBriefYields = 4;

  enum class Parking : std::uint8_t { parked, had_events, stuck };

  void poll(Port& port) { note_events(port, port.worker_.progress()); }

  void note_events(Port& port, unsigned events) {
    if (events == 0) return;
    port.used_ = worked_ = true;
    ticks_ += events * kTicksPerEvent;
  }

  void yield();
  void step_or_yield();
  bool poll_shared_memory();
  void poll_slow_ports();
  void run_requested_services();
  Parking park(Port& port);
  void park_unused(List<Port>& ports);

  List<Port> fast_ports_;
  List<Port> slow_ports_;
  List<Polled, Polled> polled_;
  List<Service, Service> services_;
  List<Service, Service> postponed_;
  unsigned parked_ports_ = 0;
  unsigned steps_ = 0;
  unsigned ticks_ = 0;
  unsigned skipped_slow_polls_ = 0;
  /// Falls to kTicksPerEvent while handlers prove quick. Slow ones each get a look at the clock.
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
};

}  // namespace halyard::messaging
