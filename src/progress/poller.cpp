#include "progress/poller.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <algorithm>

namespace halyard {

void Watch::start(int descriptor, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.ptr = this}};
  const int operation = descriptor_ < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
  if (::epoll_ctl(poller_.descriptor(), operation, descriptor, &event) != 0) {
    throw system_error{last_system_error(), "epoll_ctl"};
  }
  descriptor_ = descriptor;
}

void Watch::stop() {
  if (descriptor_ < 0) return;
  ::epoll_ctl(poller_.descriptor(), EPOLL_CTL_DEL, std::exchange(descriptor_, -1), nullptr);
}

Poller::Poller()
    : epoll_{::epoll_create1(EPOLL_CLOEXEC), "epoll_create1"},
      alarm_{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"},
      alarm_watch_{*this, [this] {
                     alarm_.clear();
                     alarm_due_ = Clock::time_point::max();
                   }} {
  alarm_watch_.start(alarm_.number(), EPOLLIN);
}

void Poller::start_timer(Timer& timer, Clock::duration delay) {
  start_timer_at(timer, Clock::now() + delay);
}

void Poller::start_timer_at(Timer& timer, Clock::time_point due) {
  timer.stop_timer();
  timer.due_ = due;
  timers_.insert(timers_.end(), timer);
}

void Poller::expire_timers(Clock::time_point now) {
  while (has_timer_due(now)) {
    Timer& timer = *timers_.begin();
    timer.stop_timer();
    timer.on_timer();
  }
}

void Poller::dispatch() const {
  // One event per call, because handling it may destroy the watch of another.
  constexpr int most_per_slice = 64;
  epoll_event event{};
  for (int i = 0; i < most_per_slice && ::epoll_wait(descriptor(), &event, 1, 0) == 1; ++i) {
    static_cast<Watch*>(event.data.ptr)->on_ready_();
  }
}

void Poller::set_alarm(Clock::time_point latest) {
  const auto due = timers_.empty() ? latest : std::min(latest, timers_.begin()->due_);
  if (due >= alarm_due_) return;  // Waking early once is cheaper than a system call each sleep.
  alarm_due_ = due;
  const auto time = due.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  itimerspec setting{};
  setting.it_value = {.tv_sec = seconds.count(), .tv_nsec = (time - seconds).count()};
  ::timerfd_settime(alarm_.number(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Poller::run_until(const std::function<bool()>& done) {
  while (!done()) {
    set_alarm(Clock::time_point::max());
    pollfd event{.fd = descriptor(), .events = POLLIN, .revents = 0};
    ::poll(&event, 1, -1);
    dispatch();
    expire_timers(Clock::now());
  }
}

void Poller::close() {
  alarm_watch_.stop();
  alarm_ = FileDescriptor{};
  epoll_ = FileDescriptor{};
}

}  // namespace halyard
