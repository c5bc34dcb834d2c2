#pragma once

#include <halyard/core/counters.hpp>
#include <halyard/core/detail/block.hpp>
#include <halyard/core/timeout.hpp>
#include <halyard/messaging/detail/completion.hpp>

#include "messaging/engine.hpp"

namespace halyard::messaging {

/// A user's operation from its start to its completion, with its timeout and its cancellation.
/// It owns itself.
class Pending : public Timer, public detail::Cached {
 public:
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  virtual ~Pending() = default;

  /// Ends the operation with `reason` if that is still possible. It may be called again.
  virtual void cancel(const error_code& reason) = 0;

 protected:
  Pending(Engine& engine, detail::Completion& completion, Timeout timeout)
      : engine_{engine}, completion_{completion} {
    engine.add_work();
    engine.spent_operation().reset();
    if (completion.ticket != 0 || timeout.limited()) make_cancellable(timeout);
  }

  /// Completes and deletes the operation.
  void complete(const error_code& error) {
    report(error);
    delete this;
  }

  /// For an operation that is in no list. It is deleted when the next one starts, so that its
  /// handler runs sooner.
  void complete_now_delete_later(const error_code& error) {
    report(error);
    stop_timer();
    engine_.spent_operation().reset(this);
  }

  template <class Result>
  Result& result() {
    return static_cast<detail::CompletionOf<Result>&>(completion_).result;
  }

  Engine& engine() { return engine_; }
  /// Null unless a cancellation can give back what the operation takes.
  [[nodiscard]] detail::Claim* claim() const { return completion_.claim; }
  void on_timer() override;

 private:
  void report(const error_code& error) {
    if (error) completion_.error = error;
    if (completion_.ticket != 0) engine_.cancellable().erase(completion_.ticket);
    engine_.remove_work();
    engine_.complete(completion_);
  }

  void make_cancellable(Timeout timeout);

  Engine& engine_;
  detail::Completion& completion_;
};

/// What a cancellation does about a payload that is already moving.
enum class Rest : std::uint8_t {
  runs_on,
  /// A send is withdrawn, and a receive leaves its message to the next.
  is_cut_short,
  /// The same for a message that nobody needs any more.
  is_dropped,
};

/// Ends a receive if that is possible. Otherwise it returns the connection that must be waited for.
Connection* cancel_receive(protocol::ReceiveOperation& receive, const error_code& reason,
                           Rest rest);
Connection* cancel_send(Connection& connection, protocol::SendOperation& send,
                        const error_code& reason, Rest rest);

/// An operation that may be moving a payload when it is cancelled. It runs on, unless the payload
/// then stands still for the grace.
class Transfer : public Pending {
 public:
  void cancel(const error_code& reason) final;

 protected:
  using Pending::Pending;

  /// The connection that must be waited for, or null if the operation has completed.
  virtual Connection* try_cancel(const error_code& reason, Rest rest) = 0;

  /// Grows while payloads move in this operation's direction.
  [[nodiscard]] virtual std::uint64_t bytes_moved(const Counters& counters) const = 0;

 private:
  void on_timer() final;
  void start_grace();

  Connection* stalling_ = nullptr;
  std::uint64_t bytes_at_last_look_ = 0;
  bool has_timed_out_ = false;
};

}  // namespace halyard::messaging
