#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace halyard {

class Scheduler;

/// Resumes a loop's postponed tasks after a few milliseconds, from a thread of its own, in case the
/// program is computing and does not poll. The thread starts when it is first needed.
class FlushThread {
 public:
  FlushThread() = default;
  FlushThread(const FlushThread&) = delete;
  FlushThread& operator=(const FlushThread&) = delete;
  ~FlushThread() { stop(); }

  /// Needs the worker lock. False if the thread cannot be started.
  bool schedule(Scheduler& scheduler) {
    return (state_ != nullptr && state_->load(std::memory_order_relaxed) == State::due) ||
           wake(scheduler);
  }
  void stop();

 private:
  enum class State : std::uint32_t { idle, due, stopped };

  bool wake(Scheduler& scheduler);

  std::shared_ptr<std::atomic<State>> state_;
};

}  // namespace halyard
