#include "messaging/standby_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <mutex>
#include <utility>

#include "core/thread.hpp"
#include "messaging/engine.hpp"

namespace halyard::messaging {

StandbyThread::StandbyThread(const detail::Object& target)
    : scheduler_{target.engine},
      stop_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"},
      thread_{start_thread([this] { run(); })} {}

StandbyThread::~StandbyThread() {
  stop_.signal();
  thread_.join();
}

void StandbyThread::run() {
  // Not shorter, because each wake-up takes the core from the rank that is bound to it.
  constexpr int milliseconds_of_rest = 2;
  for (Next next = Next::rest;; next = take_over()) {
    std::array<pollfd, 2> awaited{
        {{stop_.number(), POLLIN, 0}, {next == Next::await_event ? events_ : -1, POLLIN, 0}}};
    ::poll(awaited.data(), awaited.size(), next == Next::poll ? 0 : milliseconds_of_rest);
    if (awaited[0].revents != 0) return;
  }
}

StandbyThread::Next StandbyThread::take_over() {
  WorkerLock& lock = scheduler_.worker_lock();
  const std::unique_lock held{lock, std::try_to_lock};
  if (!held || scheduler_.is_shut_down()) return Next::rest;
  Loop& loop = scheduler_.loop();
  if (std::exchange(steps_seen_, loop.steps()) != loop.steps() || lock.has_sleepers()) {
    lock.unlock_quietly();
    return Next::rest;
  }
  loop.check_clock();
  loop.begin_slice();
  loop.step();
  const bool is_armed = loop.try_sleep(false);
  if (scheduler_.has_ready()) scheduler_.driver().schedule();
  steps_seen_ = loop.steps();
  events_ = loop.poller().descriptor();
  return is_armed ? Next::await_event : Next::poll;
}

}  // namespace halyard::messaging
