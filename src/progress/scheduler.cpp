#include "progress/scheduler.hpp"

#include <pthread.h>

#include "core/asio_errors.hpp"
#include "progress/pending.hpp"
#include "trace/recorder.hpp"

namespace halyard {
namespace {

using Action = Request::Action;

[[gnu::tls_model("initial-exec")]] thread_local constinit Scheduler* scheduler_in_turn = nullptr;

// A child forked inside a handler must not count as being inside one for its own workers.
[[gnu::constructor]] void forget_turn_at_fork() {
  ::pthread_atfork(nullptr, nullptr, [] { scheduler_in_turn = nullptr; });
}

}  // namespace

Scheduler::Scheduler(const Settings& settings)
    : recorder_{settings.trace.empty() ? nullptr
                                       : std::make_unique<trace::Recorder>(settings.trace)},
      settings_{settings},
      loop_{settings.spin} {}

Scheduler::~Scheduler() {
  for (const auto kind : {Spares::kReceives, Spares::kTaggedReceives}) {
    while (const Pending* spare = Pending::take_spare(*this, kind)) delete spare;
  }
}

// Releases this thread's other worker first: this lock's holder may be about to call that one.
[[gnu::noinline]] Scheduler::Guard::Entry Scheduler::lock_slowly() {
  if (lock_.held_here()) {
    lock_.run_queued();
    ++nested_guards_;
    return Guard::Entry::nested;
  }
  const bool swaps = scheduler_in_turn != nullptr && scheduler_in_turn->lock_.held_here();
  if (swaps) scheduler_in_turn->lock_.unlock();
  lock_.lock();
  return swaps ? Guard::Entry::swapped : Guard::Entry::locked;
}

[[gnu::noinline]] void Scheduler::unlock_slowly(Guard::Entry entry) {
  if (entry == Guard::Entry::nested) {
    --nested_guards_;
    return;
  }
  follow_up();
  lock_.unlock();
  scheduler_in_turn->lock_.lock();
}

const Scheduler* Scheduler::in_turn() { return scheduler_in_turn; }

[[gnu::noinline]] void Scheduler::unlock_for_handler() {
  if (scheduler_in_turn != this || !handler_has_lock_ || !unlocks_for_handlers_ ||
      nested_guards_ != 0)
    return;
  handler_has_lock_ = false;
  loop_.run_deferred_tasks();
  lock_.unlock();
}

[[gnu::noinline]] void Scheduler::lock_after_handler() {
  if (!lock_.held_here()) lock_.lock();
}

[[gnu::noinline]] void Scheduler::schedule() {
  if (abandoned_) drop_ready();
  driver_->schedule();
}

void Scheduler::cancel(std::uint64_t ticket) {
  const auto found = cancellable_.find(ticket);
  if (found != cancellable_.end()) found->second->cancel(aborted());
}

void Scheduler::record_end(Request& request, const error_code& error, trace::Event event) {
  using Outcome = trace::Event::Outcome;
  if (request.ticket == kWatchTicket) request.ticket = 0;
  event.request = &request;
  event.kind = trace::Event::Kind::end;
  if (error) event.outcome = error == aborted() ? Outcome::cancelled : Outcome::failed;
  if (error && error == timed_out()) event.outcome = Outcome::timed_out;
  recorder_->record(event);
}

Request& Scheduler::pop_ready() {
  Request& request = *ready_;
  ready_ = request.next;
  if (ready_ == nullptr) ready_end_ = &ready_;
  return request;
}

[[gnu::noinline]] void Scheduler::drop_ready() {
  while (ready_ != nullptr) {
    Request& request = pop_ready();
    request.consume(request, Action::destroy);
  }
}

// Handlers go before more polling, or arrivals would pile up faster than they are taken.
bool Scheduler::run_handlers() {
  if (ready_ == nullptr) return false;
  do {
    lock_.run_queued();  // Another thread may have made a queue wait for this worker.
    Request& request = pop_ready();
    loop_.note_work();
    handler_has_lock_ = true;
    if (unlocks_for_handlers_) [[unlikely]]
      unlock_for_handler();
    request.consume(request, Action::invoke);
    if (!handler_has_lock_) [[unlikely]]
      lock_after_handler();
  } while (ready_ != nullptr && !loop_.clock_is_due());
  handler_has_lock_ = false;
  return true;
}

Scheduler::Next Scheduler::take_turn() {
  // It also runs if a handler throws.
  const auto restore = [outer = std::exchange(scheduler_in_turn, this)](Scheduler* self) {
    scheduler_in_turn = outer;
    self->lock_after_handler();
    self->handler_has_lock_ = false;
  };
  const std::unique_ptr<Scheduler, decltype(restore)> in_turn{this, restore};
  bool ran_handler = false;
  loop_.begin_slice();
  for (;;) {
    if (ready_ == nullptr && work_ != 0) {
      loop_.step_while_idle();
    } else {
      loop_.step();
    }
    ran_handler |= run_handlers();
    const bool idle = work_ == 0 && ready_ == nullptr;
    if (!idle && !loop_.clock_is_due()) [[likely]]
      continue;
    lock_.run_queued();
    if (loop_.check_clock() || idle) break;
  }

  loop_.run_deferred_tasks();
  if (ready_ != nullptr) return Next::turn;
  if (shut_down_) return Next::idle;
  // With no work left, one more turn lets a handler that was posted elsewhere start an operation.
  const bool may_sleep = work_ == 0 ? !ran_handler : loop_.spun_enough();
  if (!may_sleep || !loop_.try_sleep(work_ != 0) || ready_ != nullptr) return Next::turn;
  note_asleep();
  return work_ == 0 ? Next::idle : Next::wait;
}

// The poller will report the next event, so a blocking call that still waits need not be woken.
void Scheduler::note_asleep() {
  if (!std::exchange(blocking_call_ended_, false)) lock_.unlock_quietly();
}

// Sleeps, or lets other threads take the lock, between the slices of a blocking call.
template <class Condition>
void Scheduler::rest(Condition finished, bool lets_others_in) {
  const bool sleeps = loop_.spun_enough() && loop_.try_sleep(work_ != 0);
  if (finished()) return;
  if (!lets_others_in) {
    if (sleeps) lock_.sleep_inside(loop_.poller().descriptor());
    return;
  }
  blocking_ = false;
  // With no work, only a turn tells the executor that it may stop.
  const bool turn_is_due = has_ready() || (turn_refused_ && work_ == 0);
  if (sleeps || turn_is_due) driver_->schedule();
  if (sleeps) {
    note_asleep();
    lock_.sleep_outside(loop_.poller().descriptor());
  } else if (lock_.has_waiters() || (turn_is_due && std::exchange(turn_refused_, false))) {
    lock_.sleep_outside(std::nullopt);
  }
  blocking_ = true;
}

template <class Condition>
void Scheduler::poll_until(Condition finished, bool lets_others_in) {
  const bool was_blocking = std::exchange(blocking_, true);
  loop_.resume_postponed();
  loop_.note_work();
  do {
    if (loop_.clock_is_due()) {
      lock_.run_queued();
      if (loop_.check_clock()) {
        if (!finished()) rest(finished, lets_others_in);
        loop_.begin_slice();
        loop_.step();
      }
    }
    if (!finished()) loop_.step_while_idle();
  } while (!finished());
  blocking_ = was_blocking;
}

[[gnu::noinline]] void Scheduler::wait_for_pending(const Request& request, bool lets_others_in) {
  poll_until([&] { return request.test(); }, lets_others_in);
  loop_.run_deferred_tasks();
}

[[gnu::noinline]] void Scheduler::wait_unless_set_back(const Request& request, const Guard& guard) {
  poll_until([&, before = setbacks_] { return request.test() || setbacks_ != before; },
             guard.may_let_others_in());
  loop_.run_deferred_tasks();
}

void Scheduler::wait_until(const std::function<bool()>& holds, const Guard& guard) {
  poll_until(std::cref(holds), guard.may_let_others_in());
  loop_.run_deferred_tasks();
}

[[gnu::noinline]] void Scheduler::look_around(bool lets_others_in) {
  poll_until([] { return true; }, lets_others_in);
}

void Scheduler::poll_once() {
  loop_.resume_postponed();
  loop_.note_work();
  if ((loop_.clock_is_due() || loop_.is_beat_due()) && loop_.check_clock()) loop_.begin_slice();
  loop_.step_politely();
}

void Scheduler::poll_for(Clock::duration time, const std::function<bool()>& finished) {
  bool out_of_time = false;
  CallbackTimer limit{[&] { out_of_time = true; }};
  loop_.poller().start_timer(limit, time);
  poll_until([&] { return out_of_time || finished(); }, false);
}

bool Scheduler::begin_end() { return !std::exchange(shut_down_, true); }

void Scheduler::finish_end() {
  flush_thread_.stop();
  loop_.run_deferred_tasks();
  resources_.clear();
  lock_.close();
  driver_->release_descriptor();
  loop_.poller().close();
  if (recorder_ != nullptr) recorder_->flush();
}

void Scheduler::drop_all() {
  drop_ready();
  resources_.clear();
}

void Scheduler::abandon() {
  const Guard guard{*this};
  abandoned_ = true;
  end({});
  drop_ready();
  driver_->abandon();
}

}  // namespace halyard
