#pragma once

#include <functional>
#include <halyard/core/detail/block.hpp>
#include <halyard/core/timeout.hpp>
#include <memory>

#include "progress/part.hpp"
#include "progress/scheduler.hpp"

namespace halyard {

/// An operation that did not finish inside `submit`. It owns itself until it completes its request.
/// Timeouts and every adapter's cancellation arrive here.
class detail::Pending : public detail::Cached {
 public:
  Pending(Scheduler& scheduler, Request& request, Timeout timeout) : scheduler_{scheduler} {
    begin(request, timeout);
  }

  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  virtual ~Pending() = default;

  /// Ends the operation with `reason` if that is still possible. It may be called again.
  virtual void cancel(const error_code& reason) { complete(reason); }

  /// For an operation that was submitted held: its queue has done all earlier work.
  virtual void on_queue_turn() {}

  // The next four serve polled requests, such as MPI's.

  /// Cancels a send or a receive that has not been matched. If the outcome needs a reply from this
  /// same process, returns a predicate that holds once that has come.
  virtual std::function<bool()> cancel_if_unmatched() { return {}; }
  /// Whether the operation waits for ranks that have left. It then fails only in `on_awaited`,
  /// because until then the program may still cancel it.
  [[nodiscard]] virtual bool is_stranded() const { return false; }
  /// Called when a thread begins to wait for the request.
  virtual void on_awaited() {}
  /// Whether waits should end although the operation stays pending, as a receive from any source
  /// does while a rank's failure is not acknowledged.
  [[nodiscard]] virtual bool is_interrupted() const { return false; }

  /// Who can explain its timeout, or null.
  [[nodiscard]] virtual Inquirer* inquirer() const { return nullptr; }
  /// Adds to the trace's event what only its end knows, if it has succeeded.
  virtual void outline_end(trace::Event& /*event*/) {}
  /// Has the loop's observers told of its end.
  void watch() {
    watch_request(*request_);
    scheduler_.is_watched_ = true;
  }
  [[nodiscard]] bool blocks_a_thread() const { return request_->waiter == Request::Waiter::thread; }
  /// The operation of which this one is a `Part<Result>`, or else itself.
  template <class Result>
  [[nodiscard]] const Pending& whole() const {
    const bool is_part = request_->waiter == Request::Waiter::operation &&
                         request_->consume == Part<Result>::template tell_whole<&Pending::end_part>;
    return is_part ? *static_cast<Part<Result>*>(request_)->whole : *this;
  }

  [[nodiscard]] bool has_timeout_or_ticket() const {
    return deadline_ != nullptr || has_own_ticket(*request_);
  }

  /// Completes the request, and deletes the operation.
  void complete(const error_code& error) {
    Request& request = *request_;
    if (request.ticket != 0) [[unlikely]]
      end_slowly(error);
    scheduler_.remove_work();
    scheduler_.complete(request, error);
    delete this;
  }

  template <class Result>
  Result& result() {
    return static_cast<RequestOf<Result>&>(*request_).result;
  }

  /// Returns a finished operation for reuse, or null. `begin` must give it its next request.
  static Pending* take_spare(Scheduler& scheduler, Scheduler::Spares::Kind kind) {
    Scheduler::Spares& spares = scheduler.spares_[kind];
    if (spares.first == nullptr) return nullptr;
    ++spares.room;
    return std::exchange(spares.first, spares.first->next_spare_);
  }

 protected:
  explicit Pending(Scheduler& scheduler) : scheduler_{scheduler} {}

  void begin(Request& request, Timeout timeout) {
    request_ = &request;
    request.pending = this;
    scheduler_.add_work();
    if (request.ticket != 0 || timeout.limited()) [[unlikely]]
      begin_slowly(timeout);
  }

  /// Completes the request with no error, and keeps this object for reuse. It must be in no list.
  void succeed_and_become_spare(Scheduler::Spares::Kind kind) {
    Scheduler::Spares& spares = scheduler_.spares_[kind];
    if (spares.room == 0 || deadline_ != nullptr) [[unlikely]]
      return succeed();
    --spares.room;
    next_spare_ = std::exchange(spares.first, this);
    Request& request = *request_;
    if (request.ticket != 0) [[unlikely]]
      end_slowly();
    scheduler_.remove_work();
    scheduler_.complete(request);
  }

  template <class Result>
  using Part = PartOf<Result, Pending>;

  /// Prepares `part` for `submit`. Its end calls `on_part_done`, maybe from inside the protocol.
  template <class Result>
  Request& begin_part(Part<Result>& part) {
    if (has_timeout_or_ticket()) part.ticket = scheduler_.new_ticket();
    return part.template begin<&Pending::end_part>(*this);
  }
  virtual void on_part_done(const error_code& /*error*/) {}

  [[nodiscard]] Scheduler& scheduler() const { return scheduler_; }
  [[nodiscard]] Request& request() const { return *request_; }

 private:
  void end_part(const Request& part) { on_part_done(part.error); }

  struct Deadline final : Timer, Cached {
    explicit Deadline(Pending& its_owner) : owner{its_owner} {}
    void on_timer() override;
    Pending& owner;
    /// If it is not zero, the timer runs to this long before the timeout, for an inquiry.
    Clock::duration lead{};
    bool has_inquired = false;
  };

  void succeed();
  void begin_slowly(Timeout timeout);
  void end_slowly(const error_code& error);
  /// For a success, whose caller then needs no error code on its stack.
  void end_slowly();
  void tell_of_end(const error_code& error);

  Scheduler& scheduler_;
  Request* request_ = nullptr;
  Pending* next_spare_ = nullptr;
  std::unique_ptr<Deadline> deadline_;
};

/// An operation that only waits in a list.
struct QueuedPending final : Pending, ListHook<> {
  using Pending::Pending;
};

/// An operation that another object carries out. `on_cancel` must make that object complete it.
class DelegatedPending final : public Pending {
 public:
  DelegatedPending(Scheduler& scheduler, Request& request, Timeout timeout,
                   std::function<void(const error_code&)> on_cancel, Inquirer* inquirer = nullptr)
      : Pending{scheduler, request, timeout},
        on_cancel_{std::move(on_cancel)},
        inquirer_{inquirer} {}

  [[nodiscard]] Inquirer* inquirer() const override { return inquirer_; }

  void cancel(const error_code& reason) override { std::function{on_cancel_}(reason); }

 private:
  std::function<void(const error_code&)> on_cancel_;
  Inquirer* inquirer_;
};

}  // namespace halyard
