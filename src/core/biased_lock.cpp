#include "core/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace halyard {
namespace {

constexpr std::uint32_t kFirstStreak = 64;
// A fence on other cores takes microseconds, which the longest streak makes up for many times.
constexpr std::uint32_t kMostDoublings = 10;

constinit std::atomic<bool> has_kernel_fence = false;

bool membarrier(int command) { return ::syscall(SYS_membarrier, command, 0, 0) == 0; }

void fence_other_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // A filter has come to block membarrier. Sleep instead, until every core's stores are visible.
  has_kernel_fence = false;
  std::this_thread::sleep_for(std::chrono::milliseconds{2});
}

}  // namespace

void BiasedLock::enable() {
  if (!has_kernel_fence) has_kernel_fence = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

[[gnu::noinline]] bool BiasedLock::try_lock_atomically() {
  if (held_here()) return false;
  // The favoured thread may have left, and found `holder_` set, between the two looks at `inside_`.
  do {
    const void* nobody = nullptr;
    if (!holder_.compare_exchange_strong(nobody, this_thread())) return false;
    if (favoured_.load(std::memory_order_relaxed) != nullptr) {
      favoured_ = nullptr;
      fence_other_threads();
    }
    if (inside_ == nullptr) {
      count_streak();
      return true;
    }
    holder_ = nullptr;
  } while (inside_ == nullptr);
  return false;
}

void BiasedLock::count_streak() {
  streak_ = std::exchange(last_holder_, this_thread()) == this_thread() ? streak_ + 1 : 0;
  if (streak_ < kFirstStreak << std::min(favours_, kMostDoublings) || !has_kernel_fence ||
      (candidate_ != nullptr && candidate_ != this_thread()))
    return;
  streak_ = 0;
  ++favours_;
  candidate_ = this_thread();
  favoured_ = this_thread();
  inside_ = this_thread();
  holder_ = nullptr;
}

}  // namespace halyard
