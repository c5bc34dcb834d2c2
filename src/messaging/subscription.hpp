#pragma once

#include <functional>
#include <halyard/messaging/message.hpp>

#include "messaging/engine.hpp"

namespace halyard::messaging {

using MessageHandler = std::function<void(Message)>;

/// Replaces the handler for messages with this id. An empty `handler` only removes the old one.
void subscribe(Engine& engine, MessageId id, MessageHandler handler);

}  // namespace halyard::messaging
