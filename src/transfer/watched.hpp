#pragma once

#include <optional>
#include <utility>

#include "messaging/connection.hpp"

namespace halyard::transfer {

/// A protocol operation that, when it finishes, stores its result and defers the task that waits
/// for it.
template <class Operation>
class Watched final : public Operation {
 public:
  template <class... Arguments>
  Watched(messaging::Connection& connection, DeferredTask& watcher, Arguments&&... arguments)
      : Operation{std::forward<Arguments>(arguments)...},
        loop_{connection.engine().loop()},
        watcher_{watcher} {}

  void finish(const error_code& error) override {
    result = error;
    loop_.defer(watcher_);
  }

  [[nodiscard]] bool is_cancellable() const override { return may_be_cancelled; }

  std::optional<error_code> result;
  bool may_be_cancelled = false;

 private:
  Loop& loop_;
  DeferredTask& watcher_;
};

using Sending = Watched<protocol::SendOperation>;
using Fetching = Watched<protocol::ReceiveOperation>;

inline constexpr auto kFetch = protocol::ReceiveOperation::Goal::fetch;

}  // namespace halyard::transfer
