#include "core/fork.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <shared_mutex>
#include <thread>

namespace halyard {
namespace {

// Bounded, because the delaying thread may be in a log sink that waits for the forking thread.
constexpr std::chrono::seconds kLongestForkDelay{5};

struct Forks {
  std::shared_timed_mutex delays;
  std::atomic<std::thread::id> forking_thread;
};

constinit std::uint32_t depth = 0;

// Never destroyed, because static destructors may still use the library.
Forks& forks() {
  static Forks& state = *new Forks;
  return state;
}

void before_fork() {
  if (forks().delays.try_lock_for(kLongestForkDelay)) {
    forks().forking_thread = std::this_thread::get_id();
  }
}

void after_fork_in_parent() {
  if (forks().forking_thread != std::this_thread::get_id()) return;
  forks().forking_thread = std::thread::id{};
  forks().delays.unlock();
}

// The lock is made anew, because it counts waiting threads that the child does not have.
void after_fork_in_child() {
  std::construct_at(&forks().delays);
  forks().forking_thread = std::thread::id{};
  ++depth;
}

[[gnu::constructor]] void watch_forks() {
  forks();
  ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

ForkDelay::ForkDelay() { forks().delays.lock_shared(); }

ForkDelay::~ForkDelay() { forks().delays.unlock_shared(); }

std::uint32_t fork_depth() { return depth; }

}  // namespace halyard
