#pragma once

#include <memory>

#include "messaging/connection.hpp"
#include "progress/pending.hpp"
#include "progress/stall_watchdog.hpp"

// Cancelling sends and receives whose payloads may be moving.
namespace halyard::messaging {

inline Timeout time_until(Clock::time_point deadline) {
  return deadline == protocol::kNoDeadline ? Timeout{} : Timeout{deadline - Clock::now()};
}

inline Timeout limited_by(Clock::time_point deadline, Timeout timeout) {
  return std::min(time_until(deadline).duration(), timeout.duration());
}

/// What a cancellation does about the rest of a payload that is already moving.
enum class Rest : std::uint8_t {
  runs_on,
  /// A send is withdrawn, and a receive leaves its message to the next.
  is_cut_short,
  /// Like `is_cut_short`, for a message that nobody needs any more.
  is_dropped,
};

// Both return null if the operation has finished, and otherwise the connection that still has it.
Connection* cancel_receive(protocol::ReceiveOperation& receive, const error_code& reason,
                           Rest rest);
Connection* cancel_send(Connection& connection, protocol::SendOperation& send,
                        const error_code& reason, Rest rest);

/// The base of sends and receives whose payload may be moving when they are cancelled.
class PayloadMover {
 protected:
  enum class Direction : std::uint8_t { sending, receiving, both };

  PayloadMover() = default;
  ~PayloadMover() = default;

  /// Cancels with the policy `first`. If the operation runs on and its connection then moves
  /// nothing for `cancel_grace`, cancels again with `on_stall`.
  void end_or_watch(const error_code& reason, Rest first, Rest on_stall);
  void stop_watching() { watch_ = nullptr; }

  /// Returns as `cancel_send` does. After a null result, this object may have been destroyed.
  virtual Connection* try_cancel(const error_code& reason, Rest rest) = 0;
  [[nodiscard]] virtual Direction direction() const = 0;

 private:
  struct Watch;
  struct DeleteWatch {
    void operator()(Watch* watch) const;
  };

  std::unique_ptr<Watch, DeleteWatch> watch_;
};

/// A `PayloadMover` that completes a user's request.
class PayloadOperation : public Pending, protected PayloadMover {
 public:
  void cancel(const error_code& reason) final {
    end_or_watch(reason, Rest::runs_on, Rest::is_cut_short);
  }

 protected:
  using Pending::Pending;
  explicit PayloadOperation(Scheduler& scheduler) : Pending{scheduler} {}
};

}  // namespace halyard::messaging
