#pragma once

#include <utility>

#include "progress/poller.hpp"

namespace halyard {

/// Lets a reader of shared memory fall behind a stream of small messages. One that has caught up
/// takes each cache line from the writer just before that is done with it, and so slows it down to
/// a message for each round trip between their cores.
class Slip {
 public:
  // `sends` counts this worker's sends. If it has changed, a reply may be due, so there is no
  // pause.

  void on_arrivals(unsigned count, unsigned sends) {
    arrivals_ = count + (std::exchange(sends_, sends) == sends ? arrivals_ : 0);
    is_due_ = arrivals_ >= kShortestStream;
  }

  void on_empty_poll(unsigned sends) {
    if (is_due_) [[unlikely]]
      on_caught_up(sends);
  }

 private:
  static constexpr unsigned kShortestStream = 8;
  static constexpr Clock::duration kPause = std::chrono::microseconds{1};

  [[gnu::noinline]] void on_caught_up(unsigned sends) {
    is_due_ = false;
    if (sends != sends_) return;
    for (const Clock::time_point end = Clock::now() + kPause; Clock::now() < end;) {
    }
  }

  unsigned arrivals_ = 0;
  unsigned sends_ = 0;
  bool is_due_ = false;
};

}  // namespace halyard
