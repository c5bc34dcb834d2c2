#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <thread>

namespace halyard {

/// A lock that costs no atomic instruction while only one thread uses it.
///
/// The first thread that takes it many times in a row is favoured: it only sets a flag, and checks
/// that it is still favoured. Any other thread first ends that, and has the kernel run a fence on
/// the favoured thread's core in place of the one that this thread left out. The favour returns
/// after another streak, which must be twice as long each time.
class BiasedLock {
 public:
  /// Lets the locks of this process favour a thread. It takes milliseconds once the process has a
  /// second thread, and so should come early.
  static void enable();

  [[nodiscard]] bool held_here() const {
    return inside_.load(std::memory_order_relaxed) == this_thread() ||
           holder_.load(std::memory_order_relaxed) == this_thread();
  }

  /// Succeeds only for the favoured thread, and so only if no other has tried since that was
  /// chosen.
  bool try_lock_alone() {
    if (!is_favoured() || inside_.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
      return false;
    inside_.store(this_thread(), std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (is_favoured()) [[likely]]
      return true;
    inside_ = nullptr;
    return false;
  }

  /// If it fails, the holder will see this thread's earlier sequentially consistent stores once it
  /// has unlocked.
  bool try_lock() { return try_lock_alone() || try_lock_atomically(); }

  /// For very short critical sections.
  void lock() {
    while (!try_lock()) std::this_thread::yield();
  }

  /// True if no other thread has tried to lock since this one was chosen as the favoured one.
  bool unlock() {
    if (inside_.load(std::memory_order_relaxed) != this_thread()) [[unlikely]] {
      holder_ = nullptr;
      return false;
    }
    inside_.store(nullptr, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (is_favoured()) [[likely]]
      return true;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return false;
  }

 private:
  static const void* this_thread() { return __builtin_thread_pointer(); }

  [[nodiscard]] bool is_favoured() const {
    return favoured_.load(std::memory_order_relaxed) == this_thread();
  }

  HALYARD_API bool try_lock_atomically();
  void count_streak();

  std::atomic<const void*> favoured_{nullptr};
  /// The favoured thread while it holds the lock, or is about to.
  std::atomic<const void*> inside_{nullptr};
  /// A thread that holds the lock unfavoured, provided that it then found nobody `inside_`.
  std::atomic<const void*> holder_{nullptr};

  // These need the lock.
  /// No other thread is ever favoured, because this one may still be about to write `inside_`.
  const void* candidate_ = nullptr;
  const void* last_holder_ = nullptr;
  std::uint32_t streak_ = 0;
  std::uint32_t favours_ = 0;
};

}  // namespace halyard
