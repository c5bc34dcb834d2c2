#pragma once

#include <optional>
#include <utility>

#include "messaging/connection.hpp"

namespace halyard::transfer {

/// An operation of the protocol that keeps its outcome for a service, which may then go on.
template <class Operation>
class Watched final : public Operation {
 public:
  template <class... Arguments>
  Watched(messaging::Connection& connection, messaging::Service& watcher, Arguments&&... arguments)
      : Operation{std::forward<Arguments>(arguments)...},
        loop_{connection.engine().loop()},
        watcher_{watcher} {}

  void finish(const error_code& error) override {
    outcome = error;
    loop_.request(watcher_);
  }

  std::optional<error_code> outcome;

 private:
  messaging::Loop& loop_;
  messaging::Service& watcher_;
};

using Sending = Watched<protocol::SendOperation>;
using Fetching = Watched<protocol::ReceiveOperation>;

inline constexpr auto kFetch = protocol::ReceiveOperation::Goal::fetch;

}  // namespace halyard::transfer
