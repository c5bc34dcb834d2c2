#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "core/biased_lock.hpp"
#include "core/file_descriptor.hpp"

namespace halyard {

/// Lets one thread at a time into a worker. A thread that finds it taken leaves its task for the
/// holder instead of waiting, so that handlers of two workers can call each other with no deadlock.
/// The progress loop keeps it while it runs handlers, so that they pay only for `held_here`.
class WorkerLock {
 public:
  [[nodiscard]] bool held_here() const { return lock_.held_here(); }

  /// True if this thread holds the lock, and a new operation would overtake no queued task.
  [[nodiscard]] bool is_clear_here() const {
    return held_here() && !has_queued_.load(std::memory_order_relaxed);
  }

  /// Fails while another thread holds the lock or waits in `lock`.
  bool try_lock() { return lock_.try_lock_alone() || try_lock_among_others(); }
  void lock();
  /// Like `lock`, but gives up at the deadline.
  bool try_lock_until(std::chrono::steady_clock::time_point deadline);
  // Either this sees `has_queued_`, or the thread that set it gets the lock, so no task is left
  // behind.
  void unlock() {
    if (!release() && has_queued_.load()) [[unlikely]]
      run_what_was_queued_meanwhile();
  }

  /// Has `task` run under the lock, after all tasks that were queued before it.
  template <class Function>
  void enqueue(Function task) {
    push(std::make_unique<TaskOf<Function>>(std::move(task)));
  }

  // Only the holder may call it.

  void run_queued() {
    if (has_queued_.load()) run_queued_tasks();
  }

  [[nodiscard]] bool has_waiters() const { return waiters_.load() != 0; }
  /// Whether a blocking call is in `sleep_outside`, and so will handle the next event.
  [[nodiscard]] bool has_sleepers() const { return sleepers_outside_ != 0; }

  /// Keeps the lock, and sleeps until `descriptor` is readable or a task is queued.
  void sleep_inside(int descriptor);

  /// Releases the lock, and retakes it once `descriptor` is readable or another thread has
  /// unlocked. With no descriptor, it waits for a millisecond at most.
  void sleep_outside(std::optional<int> descriptor);

  /// Keeps the next unlock from waking the threads in `sleep_outside`, which have nothing to learn.
  void unlock_quietly() { quiet_ = sleepers_outside_ != 0; }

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

  /// True if no other thread can have queued a task.
  bool release() {
    if (sleepers_outside_ != 0 && !std::exchange(quiet_, false)) [[unlikely]]
      wake_sleepers();
    return lock_.unlock();
  }

  void run_what_was_queued_meanwhile();
  bool try_lock_among_others();
  void push(std::unique_ptr<Task> task);
  void run_queued_tasks();
  void wake_sleepers();

  BiasedLock lock_;
  std::atomic<bool> has_queued_{false};
  std::atomic<int> waiters_{0};
  int sleepers_outside_ = 0;
  bool quiet_ = false;
  bool running_queued_ = false;

  std::mutex mutex_;
  std::deque<std::unique_ptr<Task>> queued_;
  FileDescriptor inner_doorbell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  bool holder_sleeps_ = false;

  // One thread in `sleep_outside` polls this and the descriptor. The others wait on `changed_`.
  FileDescriptor outer_doorbell_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  bool has_watcher_ = false;
  std::uint64_t wakings_ = 0;
  std::condition_variable changed_;
};

}  // namespace halyard
