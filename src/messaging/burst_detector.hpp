#pragma once

#include <utility>

#include "progress/scheduler.hpp"

namespace halyard::messaging {

/// Tells when a connection's sends come so fast that they gain from sharing a frame.
class BurstDetector {
 public:
  /// `sends_are_costly`: each is a system call, so batching pays even when no handler is ready.
  explicit BurstDetector(bool sends_are_costly) : sends_are_costly_{sends_are_costly} {}

  /// Counts a send. True from the fourth on with no poll in between, while more seem to follow:
  /// handlers are still to run, or a program that polls for its requests keeps up the pace.
  bool note_send(Scheduler& scheduler, const Request& request) {
    if (!scheduler.has_ready() && !sends_are_costly_) [[likely]]
      return false;
    const bool more_follow =
        scheduler.has_ready() || (request.waiter == Request::Waiter::poller && is_quick());
    const unsigned step = scheduler.loop().steps();
    count_ = std::exchange(step_, step) == step && more_follow ? count_ + 1 : 1;
    return count_ >= kFirstBatched;
  }

 private:
  static constexpr std::size_t kFirstBatched = 4;
  static constexpr std::chrono::microseconds kLongestPause{50};

  [[gnu::noinline]] bool is_quick() {
    const Clock::time_point now = Clock::now();
    return now - std::exchange(last_send_, now) < kLongestPause;
  }

  bool sends_are_costly_;
  unsigned step_ = 0;
  std::size_t count_ = 0;
  Clock::time_point last_send_;
};

}  // namespace halyard::messaging
