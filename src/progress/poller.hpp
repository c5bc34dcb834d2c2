#pragma once

#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

#include "core/file_descriptor.hpp"

namespace halyard {

using Clock = std::chrono::steady_clock;

class Poller;

/// Calls a function while a descriptor is ready. Stop it before the descriptor closes.
class Watch {
 public:
  Watch(Poller& poller, std::function<void()> on_ready)
      : poller_{poller}, on_ready_{std::move(on_ready)} {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  /// Starts, or changes the epoll events of the same descriptor.
  void start(int descriptor, std::uint32_t events);
  void stop();

 private:
  friend Poller;

  Poller& poller_;
  std::function<void()> on_ready_;
  int descriptor_ = -1;
};

class Timer : public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  void stop_timer() { unlink(); }
  [[nodiscard]] bool timer_runs() const { return is_linked(); }
  [[nodiscard]] Clock::time_point due() const { return due_; }
  friend bool operator<(const Timer& a, const Timer& b) { return a.due_ < b.due_; }

 protected:
  ~Timer() = default;

 private:
  friend Poller;

  virtual void on_timer() = 0;

  Clock::time_point due_;
};

class CallbackTimer final : public Timer {
 public:
  explicit CallbackTimer(std::function<void()> callback) : callback_{std::move(callback)} {}

 private:
  void on_timer() override { callback_(); }

  std::function<void()> callback_;
};

/// All of a worker's descriptors and timers behind one descriptor. Asio waits on that one, and so
/// can a blocking call; and neither an idle socket nor a timer of ours keeps an io_context running.
class Poller {
 public:
  Poller();

  [[nodiscard]] int descriptor() const { return epoll_.number(); }

  void start_timer(Timer& timer, Clock::duration delay);
  void start_timer_at(Timer& timer, Clock::time_point due);
  [[nodiscard]] bool has_timer_due(Clock::time_point now) const {
    return !timers_.empty() && timers_.begin()->due_ <= now;
  }
  void expire_timers(Clock::time_point now);

  /// Calls the ready watches, without waiting.
  void dispatch() const;

  /// Makes `descriptor` readable when the first timer is due, or at `latest` if that is sooner.
  void set_alarm(Clock::time_point latest);

  /// For a poller that no loop drives: sleeps, and calls watches and timers, until `done` holds.
  void run_until(const std::function<bool()>& done);

  /// Frees the descriptors. Nothing fires afterwards.
  void close();

 private:
  friend Watch;

  FileDescriptor epoll_;
  FileDescriptor alarm_;
  Watch alarm_watch_;
  Clock::time_point alarm_due_ = Clock::time_point::max();
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> timers_;
};

}  // namespace halyard
