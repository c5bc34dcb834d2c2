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

  /// The first step must move the message into `message()`.
  template <class Result>
  Request& begin_step(Part<Result>& step) {
    return *(step_ = &begin_part(step));
  }

  virtual Message& message() = 0;
  /// Sets the result from the message, and returns the error to report.
  virtual error_code describe_end(const error_code& error) = 0;

 private:
  void on_part_done(const error_code& /*error*/) final { scheduler().loop().defer(*this); }
  void run_deferred() final;
  void end(const error_code& error);

  MutablePieces pieces_;
  std::uint64_t capacity_;
  Request* step_ = nullptr;
  Part<void> fetch_;
  bool has_turn_ = false;
  error_code cancelled_;
};

}  // namespace halyard::messaging
