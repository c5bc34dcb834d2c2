#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "messaging/cancellation.hpp"
#include "messaging/handles.hpp"
#include "transfer/access.hpp"
#include "transfer/watched.hpp"

namespace halyard::transfer {

/// One access by messages: its call, and for a read the fetch of its reply.
class AccessCall {
 public:
  /// Starts the call. `watcher` is deferred whenever `advance` has something to do.
  AccessCall(messaging::Connection& connection, DeferredTask& watcher, const Access& access,
             ConstPieces out, MutablePieces in, bool is_cancellable);
  AccessCall(const AccessCall&) = delete;
  AccessCall& operator=(const AccessCall&) = delete;
  /// The call must have ended.
  ~AccessCall();

  /// Takes the next step. True once the call has ended.
  bool advance();
  void cancel(const error_code& reason, messaging::Rest rest);

  [[nodiscard]] const error_code& error() const { return error_; }
  [[nodiscard]] const Answer& answer() const { return answer_; }

 private:
  bool end(const error_code& error);
  bool take_answer();

  messaging::Connection& connection_;
  DeferredTask& watcher_;
  bool changes_region_;
  std::vector<std::byte> header_;
  MutablePieces in_;
  Sending call_;
  std::optional<Fetching> fetch_;
  Answer answer_;
  error_code error_;
};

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

  void start_call(const Access& access, ConstPieces out = {}, MutablePieces in = {});
  /// Sends an ordinary message, which the operation waits for as it does for a call.
  void start_message(MessageId id, ConstView data);
  [[nodiscard]] std::size_t calls() const { return calls_.size(); }

 private:
  messaging::Connection* try_cancel(const error_code& reason, messaging::Rest rest) final;
  [[nodiscard]] Direction direction() const final { return Direction::both; }
  void note(const error_code& error);
  void finish();
  /// Removes the calls and the message that have ended. True if none is left.
  bool collect();

  std::shared_ptr<messaging::Handle> target_;
  messaging::Connection& connection_;
  std::list<AccessCall> calls_;
  std::optional<Sending> message_;
  error_code error_;
  bool has_started_ = false;
};

}  // namespace halyard::transfer
