#include "job/wait_set.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

namespace halyard::job {

WaitSet::WaitSet(Loop& loop, std::shared_ptr<NodeControlBlock> control_block)
    : loop_{loop},
      control_block_{std::move(control_block)},
      doorbell_{loop.poller(), [this] { control_block_->wake_up_doorbell().silence(); }} {
  doorbell_.start(control_block_->wake_up_doorbell().descriptor(), EPOLLIN);
}

void WaitSet::ask_for_wake_up() {
  control_block_->ask_to_be_woken();
  is_about_to_sleep_ = true;
}

bool WaitSet::poll() {
  const bool sleeps = std::exchange(is_about_to_sleep_, false);
  added_since_poll_ = 0;
  if (!parked_.empty()) unpark_marked();
  if (polled_.empty()) return false;
  if (!sleeps && &polled_.front() == &polled_.back()) [[likely]]
    return polled_.front().look();
  return poll_each(sleeps);
}

void WaitSet::unpark_marked() {
  const auto newer = polled_.begin();
  control_block_->take_marks([&](NodeControlBlock::Topic topic) {
    for (auto [next, end] = parked_.equal_range(topic); next != end;) {
      Waiter& waiter = *next++;
      waiter.ParkedHook::unlink();
      waiter.idle_looks_ = 0;
      polled_.insert(newer, waiter);
    }
  });
}

bool WaitSet::poll_each(bool sleeps) {
  bool progressed = false;
  due_.swap(polled_);
  for (std::size_t left = due_.size(); !due_.empty(); --left) {
    Waiter& waiter = due_.front();
    due_.pop_front();
    polled_.push_back(waiter);
    const unsigned idle_looks = std::exchange(waiter.idle_looks_, 0);
    const bool has_had_its_time = idle_looks >= (left > kMostPolled ? 1 : kLooksBeforeParking);
    const bool parks = !due_.empty() && (sleeps || has_had_its_time);
    if (sleeps || parks ? watch_and_look(waiter, parks) : waiter.look()) {
      progressed = true;
    } else {
      waiter.idle_looks_ = std::min(idle_looks + 1, kLooksBeforeParking);
    }
  }
  return progressed;
}

// Either the awaited rank sees the watch, or the `look` after it sees what that rank wrote. If that
// `look` finds that the waiter now waits for something else, the watch is set again.
bool WaitSet::watch_and_look(Waiter& waiter, bool parks) {
  for (;;) {
    const NodeControlBlock::Subject subject = waiter.subject();
    if (subject.watchers != nullptr) control_block_->watch(subject);
    if (waiter.look()) return true;
    if (!in_list<Waiter>(waiter)) return false;
    if (waiter.subject().watchers != subject.watchers) continue;
    if (parks && subject.watchers != nullptr) {
      leave_list<Waiter>(waiter);
      waiter.topic_ = subject.topic;
      parked_.insert(waiter);
    }
    return false;
  }
}

}  // namespace halyard::job
