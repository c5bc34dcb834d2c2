#pragma once

#include <optional>
#include <vector>

#include "messaging/cancellation.hpp"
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

}  // namespace halyard::transfer
