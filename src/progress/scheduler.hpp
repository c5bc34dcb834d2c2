#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <halyard/core/settings.hpp>
#include <halyard/messaging/detail/request.hpp>
#include <memory>
#include <mutex>

#include "core/flat_map.hpp"
#include "progress/driver.hpp"
#include "progress/flush_thread.hpp"
#include "progress/loop.hpp"
#include "progress/resources.hpp"
#include "progress/worker_lock.hpp"
#include "trace/event.hpp"

namespace halyard {

namespace trace {
class Recorder;
}

using detail::Pending;
using detail::Request;
using detail::RequestOf;

/// A request with a ticket takes a slow way at its start and its end. This one, which cancels
/// nothing, sends it that way for the trace or an `Observer`, so that other requests need no check.
inline constexpr std::uint64_t kWatchTicket = UINT64_MAX;

inline void watch_request(Request& request) {
  if (request.ticket == 0) request.ticket = kWatchTicket;
}

inline bool has_own_ticket(const Request& request) {
  return static_cast<std::int64_t>(request.ticket) > 0;
}

/// Decides who runs a worker's loop and when: the executor in turns, with the handlers that are
/// ready between the steps, or a blocking call until its request is done.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  enum class Next : std::uint8_t { turn, wait, idle };

  /// Finished operations of one class, kept because reusing one costs less than constructing it.
  struct Spares {
    enum Kind : std::uint8_t { kReceives, kTaggedReceives };
    Pending* first = nullptr;
    std::size_t room = 256;
  };

  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void set_driver(std::unique_ptr<Driver> driver) { driver_ = std::move(driver); }
  Driver& driver() { return *driver_; }

  // Any thread may call the functions of this group.

  /// Runs `task` under the worker lock, after all that came before it from any thread: now if that
  /// takes no waiting, and otherwise soon.
  template <class Task>
  void run(Task task) {
    if (lock_.held_here()) lock_.run_queued();
    run_in_any_order(std::move(task));
  }

  /// Like `run`, for what must be done before the program goes on to exit. It waits for the lock,
  /// but only for a second, because a handler that has it may be waiting for this thread.
  template <class Task>
  void run_before_returning(Task task) {
    if (lock_.held_here() || !lock_.try_lock_until(Clock::now() + std::chrono::seconds{1}))
      return run(std::move(task));
    const std::scoped_lock held{std::adopt_lock, lock_};
    run_and_follow_up(task);
  }

  /// Like `run`, but may overtake queued tasks, so it is safe in a step, where those must not run.
  template <class Task>
  void run_in_any_order(Task task) {
    if (lock_.held_here()) return task();
    const auto self = weak_from_this().lock();
    if (const std::unique_lock held{lock_, std::try_to_lock}) return run_and_follow_up(task);
    run_as_chore([task = std::move(task), work = driver_->hold_work()]() mutable { task(); });
  }

  /// Like `run`, for Halyard's own threads. They must not touch the executor until they hold the
  /// lock, because the program does not know of them and may be destroying its context.
  template <class Task>
  void run_as_chore(Task task) {
    if (lock_.held_here()) return task();
    lock_.enqueue([this, task = std::move(task)]() mutable {
      task();
      follow_up();
    });
  }

  /// Holds the worker lock for a scope, waiting for it if need be.
  class Guard {
   public:
    explicit Guard(Scheduler& scheduler)
        : scheduler_{scheduler},
          entry_{scheduler.lock_.try_lock() ? Entry::locked : scheduler.lock_slowly()} {}
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    [[gnu::always_inline]] ~Guard() {
      if (entry_ == Entry::locked) [[likely]] {
        scheduler_.follow_up();
        scheduler_.lock_.unlock();
      } else {
        scheduler_.unlock_slowly(entry_);
      }
    }

    /// False inside a handler that has the lock, which it keeps until it returns.
    [[nodiscard]] bool may_let_others_in() const { return entry_ != Entry::nested; }

   private:
    friend Scheduler;
    /// `swapped`: the thread gave up the lock of the worker whose handler it is running.
    enum class Entry : std::uint8_t { locked, nested, swapped };

    Scheduler& scheduler_;
    Entry entry_;
  };

  /// The worker whose turn this thread is taking, and so whose handler it may be in, or null.
  static const Scheduler* in_turn();

  /// Before a return to the program: frees the lock for the rest of the handler that this thread is
  /// in, if there is one and `set_unlocks_for_handlers` says so.
  void unlock_for_handler();

  std::uint64_t new_ticket() { return ++last_ticket_; }

  /// The execution context is being destroyed: ends everything, and drops handlers unrun.
  void abandon();

  // All functions below need the worker lock.

  Next take_turn();
  /// Makes handlers run without the lock, so that another thread can poll while one of them waits.
  void set_unlocks_for_handlers(bool unlocks) { unlocks_for_handlers_ = unlocks; }
  /// Whether a handler is running that has the lock, or will take it back after a call of another
  /// worker.
  [[nodiscard]] bool handler_has_lock() const { return handler_has_lock_; }
  /// Records that the executor tried to take a turn while the lock was held.
  void note_turn_refused() { turn_refused_ = true; }

  /// Polls and sleeps until the request is done, running no handler.
  void wait_for(const Request& request, const Guard& guard) {
    request.test() ? note_blocking_call(guard)
                   : wait_for_pending(request, guard.may_let_others_in());
  }
  void wait_until(const std::function<bool()>& holds, const Guard& guard);
  /// Like `wait_for`, for a pending request. It also returns after a setback.
  void wait_unless_set_back(const Request& request, const Guard& guard);

  /// Counts the moments at which a rank's failure may have ended or interrupted some request. So a
  /// thread that waits for many looks at them all only then.
  [[nodiscard]] std::uint64_t setbacks() const { return setbacks_; }
  void note_setback() {
    ++setbacks_;
    loop_.note_wait_ended();
  }

  /// For a blocking call that need not wait. It polls now and then all the same, or one busy peer
  /// would hide all others from a program that only blocks.
  void note_blocking_call(const Guard& guard) {
    loop_.resume_postponed();
    loop_.note_work();
    if (loop_.clock_is_due()) [[unlikely]]
      look_around(guard.may_let_others_in());
    loop_.run_deferred_tasks();
  }

  void poll_once();
  [[nodiscard]] bool blocking() const { return blocking_; }
  [[nodiscard]] bool is_shut_down() const { return shut_down_; }

  /// Every request ends here.
  void complete(Request& request) {
    if (request.waiter != Request::Waiter::poller) loop_.note_wait_ended();
    if (request.waiter == Request::Waiter::handler) {
      request.next = nullptr;
      *std::exchange(ready_end_, &request.next) = &request;
    } else if (request.waiter == Request::Waiter::operation) [[unlikely]] {
      request.done.store(true, std::memory_order_relaxed);
      return request.consume(request, Request::Action::invoke);
    } else {
      blocking_call_ended_ = true;
    }
    request.done.store(true, std::memory_order_release);
  }

  void complete(Request& request, const error_code& error) {
    if (error) request.error = error;
    complete(request);
  }

  /// Puts the handler that is running back at the head of the queue.
  void resume_next(Request& request) {
    if (ready_ == nullptr) ready_end_ = &request.next;
    request.next = std::exchange(ready_, &request);
  }

  [[nodiscard]] bool has_ready() const { return ready_ != nullptr; }

  /// Counts what keeps the executor running: operations and message handlers.
  void add_work() { ++work_; }
  void remove_work() { --work_; }

  /// Like `Loop::postpone`, but the task runs within a few milliseconds even if nothing polls.
  void postpone(DeferredTask& task) {
    if (flush_thread_.schedule(*this)) loop_.postpone(task);
  }

  /// Cancels the operation with this ticket, unless it has ended.
  void cancel(std::uint64_t ticket);

  /// Null unless the worker traces.
  [[nodiscard]] trace::Recorder* recorder() const { return recorder_.get(); }
  /// Adds the end of a request to the trace. `event` has what else is known.
  void record_end(Request& request, const error_code& error, trace::Event event);
  /// Counts the operations whose timeout has come.
  [[nodiscard]] unsigned timeouts() const { return timeouts_; }

  WorkerLock& worker_lock() { return lock_; }
  Loop& loop() { return loop_; }
  Poller& poller() { return loop_.poller(); }
  Resources& resources() { return resources_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }

 protected:
  explicit Scheduler(const Settings& settings);
  ~Scheduler();

  /// Ends all resources, waiting up to `linger` for peers. Calls `begin_end`, then `finish_end`.
  virtual void end(Clock::duration linger) = 0;
  /// False if shutdown had already begun.
  bool begin_end();
  void finish_end();

  /// Polls until `finished` holds or `time` has passed, and keeps the lock throughout.
  void poll_for(Clock::duration time, const std::function<bool()>& finished);
  /// Destroys the handlers and resources that are left.
  void drop_all();

 private:
  friend Pending;

  Guard::Entry lock_slowly();
  void unlock_slowly(Guard::Entry entry);
  // Runs deferred tasks after an outside call, as the loop may never run in a blocking program.
  void follow_up() {
    loop_.run_deferred_tasks();
    if (!driver_->is_scheduled()) [[unlikely]]
      schedule();
  }
  // The task is destroyed under the lock, because it may be the last owner of what it has ended.
  template <class Task>
  void run_and_follow_up(Task& task) {
    Task{std::move(task)}();
    follow_up();
  }
  void schedule();
  void wait_for_pending(const Request& request, bool lets_others_in);
  void look_around(bool lets_others_in);
  bool run_handlers();
  void lock_after_handler();
  Request& pop_ready();
  void drop_ready();
  template <class Condition>
  void poll_until(Condition finished, bool lets_others_in);
  template <class Condition>
  void rest(Condition finished, bool lets_others_in);
  void note_asleep();

  WorkerLock lock_;
  Request* ready_ = nullptr;
  Request** ready_end_ = &ready_;
  std::size_t work_ = 0;
  std::unique_ptr<trace::Recorder> recorder_;
  std::array<Spares, 2> spares_{};
  std::uint64_t setbacks_ = 0;
  unsigned timeouts_ = 0;
  /// It traces, or an observer has watched an operation.
  bool is_watched_ = recorder_ != nullptr;
  unsigned nested_guards_ = 0;
  bool unlocks_for_handlers_ = false;
  bool handler_has_lock_ = false;
  bool blocking_ = false;
  bool blocking_call_ended_ = false;
  bool turn_refused_ = false;
  bool shut_down_ = false;
  bool abandoned_ = false;

  const Settings& settings_;
  Loop loop_;
  FlushThread flush_thread_;
  std::unique_ptr<Driver> driver_;
  std::atomic<std::uint64_t> last_ticket_ = 0;
  FlatMap<std::uint64_t, Pending*> cancellable_;
  Resources resources_{loop_};
};

}  // namespace halyard
