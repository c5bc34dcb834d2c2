#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "core/descriptor.hpp"

namespace halyard::messaging {

/// Lets one thread at a time into a worker. A thread that finds it taken leaves its task for the
/// holder instead of waiting, so that handlers of two workers can call each other with no deadlock.
/// The progress loop holds it for a whole slice, so its handlers pay only for `held_here`.
class Gate {
 public:
  [[nodiscard]] bool held_here() const {
    return holder_.load(std::memory_order_relaxed) == this_thread();
  }

  /// Held here, and with no deferred task that a new request would overtake.
  [[nodiscard]] bool is_clear_here() const {
    return held_here() && !has_deferred_.load(std::memory_order_relaxed);
  }

  /// Fails while another thread holds the gate or waits in `enter`.
  bool try_enter();
  void enter();
  void leave();

  /// Has `task` run inside the gate, after all that were deferred before it.
  template <class Function>
  void defer(Function task) {
    push(std::make_unique<TaskOf<Function>>(std::move(task)));
  }

  // For the holder.

  void run_deferred() {
    if (has_deferred_.load()) run_deferred_tasks();
  }

  [[nodiscard]] bool has_waiters() const { return waiters_.load() != 0; }

  /// Keeps the gate, and sleeps until `descriptor` is readable or a task is deferred.
  void sleep_inside(int descriptor);

  /// Lets others in, and returns with the gate once `descriptor` is readable or one of them has
  /// left. With no descriptor, it stays out for a millisecond at most.
  void sleep_outside(std::optional<int> descriptor);

  /// Nothing has happened that those asleep outside must hear of, so leaving will not wake them.
  void leave_quietly() { quiet_ = true; }

  /// Returns when no thread sleeps on a descriptor. None may afterwards.
  void close();

 private:
  struct Task {
    Task() = default;
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    virtual ~Task() = default;
    virtual void run() = 0;
  };

  template <class Function>
  struct TaskOf final : Task {
    explicit TaskOf(Function&& task) : function{std::move(task)} {}
    void run() override { function(); }
    Function function;
  };

  static const void* this_thread() { return __builtin_thread_pointer(); }

  bool try_take();
  void wait_for_turn();
  void push(std::unique_ptr<Task> task);
  void run_deferred_tasks();
  void wake_sleepers();

  std::atomic<const void*> holder_{nullptr};
  std::atomic<bool> has_deferred_{false};
  std::atomic<int> waiters_{0};
  int sleepers_outside_ = 0;
  bool quiet_ = false;
  bool running_deferred_ = false;

  std::mutex mutex_;
  std::deque<std::unique_ptr<Task>> deferred_;
  Descriptor inner_bell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  bool holder_sleeps_ = false;

  // Of those outside, one watches the descriptors and the others wait for the next waking.
  Descriptor outer_bell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  bool has_watcher_ = false;
  std::uint64_t wakings_ = 0;
  std::condition_variable changed_;
};

/// Leaves a gate that has been entered.
class GateExit {
 public:
  explicit GateExit(Gate& gate) : gate_{gate} {}
  GateExit(const GateExit&) = delete;
  GateExit& operator=(const GateExit&) = delete;
  ~GateExit() { gate_.leave(); }

 private:
  Gate& gate_;
};

}  // namespace halyard::messaging
