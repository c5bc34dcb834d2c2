#include "collective/idle_memory.hpp"

#include <ctime>

namespace halyard::collective {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kLongestIdle = 1s;
constexpr std::chrono::nanoseconds kSweepInterval = 250ms;

// How many recently used communicators keep their memory. More do if they are used in rotation.
constexpr unsigned kMostKept = 2;
constexpr unsigned kMostKeptIfRecurring = 16;

// The coarse clock is several times cheaper to read than the exact one.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

}  // namespace

IdleMemory::IdleMemory(Poller& poller) : poller_{poller}, timer_{[this] { sweep(); }} {}

void IdleMemory::keep(Holder& holder) {
  holder.last_use_ = coarse_time();
  if (in_list<Holder>(holder)) return;
  holders_.push_back(holder);
  if (!timer_.timer_runs()) plan_sweep(holder.last_use_);
}

[[gnu::noinline]] void IdleMemory::keep_among_recent(Holder& holder) {
  keep(holder);
  holder.is_displaced_ = false;
  if (!recent_.empty() && &recent_.front() == &holder) return;
  holder.recurs_ = in_list<Recent>(holder);
  leave_list<Recent>(holder);
  recent_.push_front(holder);
  unsigned place = 0;
  for (auto next = recent_.begin(); next != recent_.end(); ++place) {
    Holder& other = *next++;
    if (place >= kMostKeptIfRecurring) leave_list<Recent>(other);
    if (place < (other.recurs_ ? kMostKeptIfRecurring : kMostKept) || other.is_displaced_) continue;
    other.is_displaced_ = other.release(Reason::displaced);
  }
}

[[gnu::noinline]] void IdleMemory::sweep_if_due() {
  if (coarse_time() >= next_sweep_) sweep();
}

void IdleMemory::sweep() {
  const std::chrono::nanoseconds now = coarse_time();
  for (auto next = holders_.begin(); next != holders_.end();) {
    Holder& holder = *next++;
    if (now - holder.last_use_ < kLongestIdle) continue;
    leave_list<Holder>(holder);
    if (!holder.release(Reason::expired)) holders_.insert(next, holder);
  }
  holders_.empty() ? timer_.stop_timer() : plan_sweep(now);
}

void IdleMemory::plan_sweep(std::chrono::nanoseconds now) {
  next_sweep_ = now + kSweepInterval;
  poller_.start_timer(timer_, kSweepInterval);
}

}  // namespace halyard::collective
