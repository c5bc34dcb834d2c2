#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <halyard/memory/queue.hpp>

#include "memory/cuda/device_wide.hpp"

namespace halyard {

/// Makes a queue wait at the end of its present work, until this is destroyed. The two sides tell
/// each other through words of pinned memory, so that neither takes a call to the driver.
class Hold final : private cuda::HeldStream {
 public:
  /// If the queue has come here and `attend` is not called for `patience`, the hold breaks, because
  /// whoever should take it may be waiting for the queue. One that is taken never breaks.
  /// Throws `bad_argument` if the queue is capturing a graph, and `device_failure`.
  Hold(QueueRef queue, std::chrono::nanoseconds patience);
  ~Hold();

  /// True if the queue has done its earlier work, and waits. Throws `device_failure`.
  bool try_take();
  /// The operation has ended. False if the queue has gone on before that.
  bool finish();
  [[nodiscard]] bool is_broken() const { return state_ == State::broken; }
  void attend() { looks_unattended_.store(0, std::memory_order_relaxed); }
  [[nodiscard]] int device() const { return device_; }

 private:
  enum class State : std::uint8_t { waiting, taken, broken };

  /// Both only ever count up, so they can serve again before the device has seen the release.
  struct Words {
    std::uint32_t reached;
    std::uint32_t released;
  };
  class Spares;

  void look() override;
  [[nodiscard]] bool is_reached() const;
  void release();

  int device_;
  std::int64_t most_looks_unattended_;
  Words* words_ = nullptr;
  std::uint32_t count_ = 0;
  std::atomic<std::int64_t> looks_unattended_ = 0;
  std::atomic<State> state_ = State::waiting;
};

}  // namespace halyard
