#include "messaging/loop/gate.hpp"

#include <poll.h>

#include <array>
#include <chrono>
#include <thread>

namespace halyard::messaging {
namespace {

void wait_until_readable(int descriptor, const Descriptor& bell) {
  std::array<pollfd, 2> events{{{descriptor, POLLIN, 0}, {bell.number(), POLLIN, 0}}};
  ::poll(events.data(), events.size(), -1);
  if (events[1].revents != 0) bell.clear();
}

}  // namespace

bool Gate::try_take() {
  const void* nobody = nullptr;
  return holder_.compare_exchange_strong(nobody, this_thread());
}

bool Gate::try_enter() {
  if (waiters_.load() != 0 || !try_take()) return false;
  run_deferred();
  return true;
}

void Gate::enter() {
  if (!try_take()) wait_for_turn();
  run_deferred();
}

[[gnu::noinline]] void Gate::wait_for_turn() {
  ++waiters_;
  while (!try_take()) std::this_thread::sleep_for(std::chrono::microseconds{20});
  --waiters_;
}

// Either the leaver sees the flag, or the thread that set it sees the gate free: both orders are
// sequentially consistent, so no task is left behind.
void Gate::leave() {
  for (;;) {
    if (!std::exchange(quiet_, false) && sleepers_outside_ != 0) wake_sleepers();
    holder_.store(nullptr);
    if (!has_deferred_.load() || !try_take()) return;
    run_deferred_tasks();
  }
}

void Gate::push(std::unique_ptr<Task> task) {
  {
    const std::scoped_lock lock{mutex_};
    deferred_.push_back(std::move(task));
    has_deferred_.store(true);
    if (holder_sleeps_) inner_bell_.signal();
  }
  if (try_take()) leave();
}

[[gnu::noinline]] void Gate::run_deferred_tasks() {
  if (std::exchange(running_deferred_, true)) return;  // Older ones are still to run.
  const std::unique_ptr<bool, void (*)(bool*)> reset{&running_deferred_,
                                                     [](bool* flag) { *flag = false; }};
  std::deque<std::unique_ptr<Task>> tasks;
  {
    const std::scoped_lock lock{mutex_};
    tasks.swap(deferred_);
    has_deferred_.store(false);
  }
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()->run();
}

void Gate::sleep_inside(int descriptor) {
  std::unique_lock lock{mutex_};
  if (!deferred_.empty()) return;
  holder_sleeps_ = true;
  lock.unlock();
  wait_until_readable(descriptor, inner_bell_);
  lock.lock();
  holder_sleeps_ = false;
}

void Gate::sleep_outside(std::optional<int> descriptor) {
  if (!quiet_ && sleepers_outside_ != 0) wake_sleepers();
  std::unique_lock lock{mutex_};
  const std::uint64_t wakings = wakings_;
  lock.unlock();
  ++sleepers_outside_;
  leave_quietly();
  leave();

  lock.lock();
  if (wakings_ == wakings && descriptor && !has_watcher_) {
    has_watcher_ = true;
    lock.unlock();
    wait_until_readable(*descriptor, outer_bell_);
    lock.lock();
    has_watcher_ = false;
    changed_.notify_all();
  } else if (descriptor) {
    changed_.wait(lock, [&] { return wakings_ != wakings; });
  } else {
    changed_.wait_for(lock, std::chrono::milliseconds{1}, [&] { return wakings_ != wakings; });
  }
  lock.unlock();
  enter();
  --sleepers_outside_;
}

[[gnu::noinline]] void Gate::wake_sleepers() {
  const std::scoped_lock lock{mutex_};
  ++wakings_;
  if (has_watcher_) outer_bell_.signal();
  changed_.notify_all();
}

void Gate::close() {
  wake_sleepers();
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return !has_watcher_; });
  inner_bell_ = Descriptor{};
  outer_bell_ = Descriptor{};
}

}  // namespace halyard::messaging
