#include "progress/worker_lock.hpp"

#include <poll.h>

#include <array>
#include <chrono>
#include <thread>

namespace halyard {
namespace {

void wait_until_readable(int descriptor, const FileDescriptor& doorbell) {
  std::array<pollfd, 2> events{{{descriptor, POLLIN, 0}, {doorbell.number(), POLLIN, 0}}};
  ::poll(events.data(), events.size(), -1);
  if (events[1].revents != 0) doorbell.clear();
}

}  // namespace

[[gnu::noinline]] bool WorkerLock::try_lock_among_others() {
  if (waiters_.load() != 0 || !lock_.try_lock()) return false;
  run_queued();
  return true;
}

void WorkerLock::lock() { try_lock_until(std::chrono::steady_clock::time_point::max()); }

bool WorkerLock::try_lock_until(std::chrono::steady_clock::time_point deadline) {
  bool has_lock = lock_.try_lock();
  if (!has_lock) {
    ++waiters_;
    for (; !has_lock && std::chrono::steady_clock::now() < deadline; has_lock = lock_.try_lock())
      std::this_thread::sleep_for(std::chrono::microseconds{20});
    --waiters_;
  }
  if (has_lock) run_queued();
  return has_lock;
}

[[gnu::noinline]] void WorkerLock::run_what_was_queued_meanwhile() {
  while (has_queued_.load() && lock_.try_lock()) {
    run_queued_tasks();
    release();
  }
}

void WorkerLock::push(std::unique_ptr<Task> task) {
  {
    const std::scoped_lock guard{mutex_};
    queued_.push_back(std::move(task));
    has_queued_.store(true);
    if (holder_sleeps_) inner_doorbell_.signal();
  }
  if (!lock_.try_lock()) return;
  run_queued();
  unlock();
}

[[gnu::noinline]] void WorkerLock::run_queued_tasks() {
  if (std::exchange(running_queued_, true)) return;  // The outer call still has older tasks.
  const std::unique_ptr<bool, void (*)(bool*)> reset{&running_queued_,
                                                     [](bool* flag) { *flag = false; }};
  std::deque<std::unique_ptr<Task>> tasks;
  {
    const std::scoped_lock guard{mutex_};
    tasks.swap(queued_);
    has_queued_.store(false);
  }
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()->run();
}

void WorkerLock::sleep_inside(int descriptor) {
  std::unique_lock guard{mutex_};
  if (!queued_.empty()) return;
  holder_sleeps_ = true;
  guard.unlock();
  wait_until_readable(descriptor, inner_doorbell_);
  guard.lock();
  holder_sleeps_ = false;
}

void WorkerLock::sleep_outside(std::optional<int> descriptor) {
  if (!quiet_ && sleepers_outside_ != 0) wake_sleepers();
  std::unique_lock guard{mutex_};
  const std::uint64_t wakings = wakings_;
  guard.unlock();
  ++sleepers_outside_;
  unlock_quietly();
  unlock();

  guard.lock();
  if (wakings_ == wakings && descriptor && !has_watcher_) {
    has_watcher_ = true;
    guard.unlock();
    wait_until_readable(*descriptor, outer_doorbell_);
    guard.lock();
    has_watcher_ = false;
    changed_.notify_all();
  } else if (descriptor) {
    changed_.wait(guard, [&] { return wakings_ != wakings; });
  } else {
    changed_.wait_for(guard, std::chrono::milliseconds{1}, [&] { return wakings_ != wakings; });
  }
  guard.unlock();
  lock();
  --sleepers_outside_;
}

[[gnu::noinline]] void WorkerLock::wake_sleepers() {
  const std::scoped_lock guard{mutex_};
  ++wakings_;
  if (has_watcher_) outer_doorbell_.signal();
  changed_.notify_all();
}

void WorkerLock::close() {
  wake_sleepers();
  std::unique_lock guard{mutex_};
  changed_.wait(guard, [&] { return !has_watcher_; });
  inner_doorbell_ = FileDescriptor{};
  outer_doorbell_ = FileDescriptor{};
}

}  // namespace halyard
