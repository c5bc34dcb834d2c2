#include "messaging/loop/gate.hpp"

#include <poll.h>

#include <array>
#include <chrono>
#include <thread>

namespace halyard::messaging {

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
  if (!try_take()) {
    ++waiters_;
    while (!try_take()) std::this_thread::sleep_for(std::chrono::microseconds{20});
    --waiters_;
  }
  run_deferred();
}

// Either the leaver sees the flag, or the thread that set it sees the gate free: both orders are
// sequentially consistent, so no task is left behind.
void Gate::leave() {
  for (;;) {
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
    if (holder_sleeps_) doorbell_.signal();
  }
  if (try_take()) leave();
}

void Gate::run_deferred_tasks() {
  std::deque<std::unique_ptr<Task>> tasks;
  {
    const std::scoped_lock lock{mutex_};
    tasks.swap(deferred_);
    has_deferred_.store(false);
  }
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()->run();
}

void Gate::sleep_on(int descriptor) {
  std::unique_lock lock{mutex_};
  if (!deferred_.empty()) return;
  holder_sleeps_ = true;
  lock.unlock();

  std::array<pollfd, 2> events{{{descriptor, POLLIN, 0}, {doorbell_.number(), POLLIN, 0}}};
  ::poll(events.data(), events.size(), -1);

  if (events[1].revents != 0) doorbell_.clear();
  lock.lock();
  holder_sleeps_ = false;
}

void Gate::close_doorbell() { doorbell_ = Descriptor{}; }

}  // namespace halyard::messaging
