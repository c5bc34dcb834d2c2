#include "collective/wait_set.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

namespace halyard::collective {

WaitSet::WaitSet(messaging::Loop& loop, std::shared_ptr<Board> board)
    : loop_{loop},
      board_{std::move(board)},
      bell_{loop.poller(), [this] { board_->wake_up_bell().silence(); }} {
  bell_.start(board_->wake_up_bell().descriptor(), EPOLLIN);
}

void WaitSet::ask_for_wake_up() {
  board_->ask_to_be_woken();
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
  board_->take_marks([&](Board::Topic topic) {
    for (auto [next, end] = parked_.equal_range(topic); next != end;) {
      Waiter& waiter = *next++;
      waiter.ParkedHook::unlink();
      waiter.idle_looks_ = 0;
      polled_.insert(newer, waiter);
    }
  });
}

bool WaitSet::poll_each(bool sleeps) {
  bool got_on = false;
  due_.swap(polled_);
  for (std::size_t left = due_.size(); !due_.empty(); --left) {
    Waiter& waiter = due_.front();
    due_.pop_front();
    polled_.push_back(waiter);
    const unsigned idle_looks = std::exchange(waiter.idle_looks_, 0);
    const bool has_had_its_time = idle_looks >= (left > kMostPolled ? 1 : kLooksBeforeParking);
    const bool parks = !due_.empty() && (sleeps || has_had_its_time);
    if (sleeps || parks ? watch_and_look(waiter, parks) : waiter.look()) {
      got_on = true;
    } else {
      waiter.idle_looks_ = std::min(idle_looks + 1, kLooksBeforeParking);
    }
  }
  return got_on;
}

// Either the awaited rank sees the watch, or the look after it sees what that rank wrote. The look
// may find that another rank is awaited by now.
bool WaitSet::watch_and_look(Waiter& waiter, bool parks) {
  for (;;) {
    const Board::Subject subject = waiter.subject();
    if (subject.watchers != nullptr) board_->watch(subject);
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

}  // namespace halyard::collective
