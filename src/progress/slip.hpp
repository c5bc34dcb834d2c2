#pragma once

#include "progress/poller.hpp"

namespace halyard {

/// Lets a reader of shared memory fall behind a stream of small messages. One that has caught up
/// takes each cache line from the writer just before that is done with it, and so slows it down to
/// a message for each round trip between their cores.
class Slip {
 public:
  /// Whoever sends may be waiting for an answer, which must not be held up.
  void on_send() { arrivals_ = 0; }

  void on_arrivals(unsigned count) {
    arrivals_ += count;
    has_news_ = true;
  }

  void on_empty_poll() {
    if (has_news_) [[unlikely]]
      on_caught_up();
  }

 private:
  static constexpr unsigned kShortestStream = 8;
  static constexpr Clock::duration kPause = std::chrono::microseconds{1};

  [[gnu::noinline]] void on_caught_up() {
    has_news_ = false;
    if (arrivals_ < kShortestStream) return;
    for (const Clock::time_point end = Clock::now() + kPause; Clock::now() < end;) {
    }
  }

  unsigned arrivals_ = 0;
  bool has_news_ = false;
};

}  // namespace halyard
