#pragma once

#include <list>
#include <memory>
#include <optional>

#include "messaging/cancellation.hpp"
#include "messaging/handles.hpp"
#include "transfer/access_call.hpp"
#include "transfer/rdma_transfer.hpp"

namespace halyard::transfer {

/// A user's operation that consists of access calls. It completes when it has started all of them,
/// and all have ended.
class TransferOperation : public messaging::PayloadOperation,
                          public DeferredTask,
                          private messaging::TransferOrder::Entry {
 public:
  void run_deferred() final;
  void on_queue_turn() final { run_deferred(); }

 protected:
  /// Keeps `target` alive, and with it the connection.
  TransferOperation(detail::Object& target, messaging::Connection& connection, Request& request,
                    Timeout timeout);

  // These three throw to fail the operation, and are not called after that.
  /// Called once, before `advance`.
  virtual void start() = 0;
  /// Does a bounded amount of work. True once all calls have been started.
  virtual bool advance() { return true; }
  virtual void on_answer(const Answer& /*answer*/) {}

  /// Called once, just before the operation completes.
  virtual void on_end(const error_code& /*error*/) {}

  /// Whether it may have work left that the channel does not know of, and that an abort must end.
  [[nodiscard]] virtual bool ends_on_abort() const { return false; }

  void start_call(const Access& access, ConstPieces out = {}, MutablePieces in = {});
  /// Sends an ordinary message, which the operation waits for as it does for a call.
  void start_message(MessageId id, ConstView data);
  [[nodiscard]] std::size_t calls() const { return calls_.size(); }
  /// The operation waits for this too, if it has one.
  std::optional<RdmaTransfer>& by_rdma() { return by_rdma_; }

 private:
  messaging::Connection* try_cancel(const error_code& reason, messaging::Rest rest) final;
  [[nodiscard]] Direction direction() const final { return Direction::both; }
  void on_abort() final;
  void note(const error_code& error);
  void finish();
  /// Removes the parts that have ended. True if none is left.
  bool collect();

  std::shared_ptr<messaging::Handle> target_;
  messaging::Connection& connection_;
  std::list<AccessCall> calls_;
  std::optional<Sending> message_;
  std::optional<RdmaTransfer> by_rdma_;
  error_code error_;
  bool has_started_ = false;
};

}  // namespace halyard::transfer
