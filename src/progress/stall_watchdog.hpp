#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "progress/poller.hpp"

namespace halyard {

/// Calls `on_stall` after each interval in which `progress` has not changed. It starts at once,
/// and `on_stall` may destroy it.
class StallWatchdog final : private Timer {
 public:
  StallWatchdog(Poller& poller, Clock::duration interval, std::function<std::uint64_t()> progress,
                std::function<void()> on_stall)
      : poller_{poller},
        interval_{interval},
        progress_{std::move(progress)},
        on_stall_{std::move(on_stall)},
        last_{progress_()} {
    poller_.start_timer(*this, interval_);
  }

 private:
  void on_timer() override {
    poller_.start_timer(*this, interval_);
    const std::uint64_t now = progress_();
    if (std::exchange(last_, now) == now) std::function{on_stall_}();
  }

  Poller& poller_;
  Clock::duration interval_;
  std::function<std::uint64_t()> progress_;
  std::function<void()> on_stall_;
  std::uint64_t last_;
};

}  // namespace halyard
