#pragma once

#include <halyard/messaging/message.hpp>

#include "progress/pending.hpp"

namespace halyard::messaging {

/// A receive in a queue's order. It takes its message at once, and fetches the payload in its turn.
class HeldReceive : public Pending, private DeferredTask {
 public:
  void on_queue_turn() final;
  void cancel(const error_code& reason) final;

 protected:
  /// Throws if the pieces are invalid.
  HeldReceive(Scheduler& scheduler, Request& request, Timeout timeout, MutablePieces&& pieces);

  template <class Result>
  struct Step : RequestOf<Result> {
    HeldReceive* owner = nullptr;
  };

  /// Prepares the request of an operation that this one consists of. The first must move the
  /// message into `message()`.
  template <class Result>
  Request& begin_step(Step<Result>& step) {
    step.owner = this;
    step.waiter = Request::Waiter::operation;
    if (has_timeout_or_ticket()) step.ticket = scheduler().new_ticket();
    step.consume = [](Request& done, Request::Action /*action*/) {
      HeldReceive& owner = *static_cast<Step<Result>&>(done).owner;
      owner.scheduler().loop().defer(owner);
    };
    return *(step_ = &step);
  }

  virtual Message& message() = 0;
  /// Sets the result from the message, and returns the error to report.
  virtual error_code describe_end(const error_code& error) = 0;

 private:
  void run_deferred() final;
  void end(const error_code& error);

  MutablePieces pieces_;
  std::uint64_t capacity_;
  Request* step_ = nullptr;
  Step<void> fetch_;
  bool has_turn_ = false;
  error_code cancelled_;
};

}  // namespace halyard::messaging
