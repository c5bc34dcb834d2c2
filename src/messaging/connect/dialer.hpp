#pragma once

#include <halyard/messaging/detail/requests.hpp>

#include "messaging/engine.hpp"

namespace halyard::messaging {

/// Starts a connect: looks the name up, tries each address, and shakes hands.
/// On failure, `explanation` gets what is known beyond the error code, if it is not null.
void dial(Engine& engine, const detail::ConnectRequest& request,
          detail::CompletionOf<Endpoint>& completion, std::string* explanation);

}  // namespace halyard::messaging
