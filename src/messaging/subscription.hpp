#pragma once

#include <functional>
#include <halyard/messaging/message.hpp>

#include "messaging/engine.hpp"

namespace halyard::messaging {

using MessageHandler = std::function<void(Message)>;

/// Replaces the handler of an id. An empty one only clears it.
void subscribe(Engine& engine, MessageId id, MessageHandler handler);

}  // namespace halyard::messaging
