#pragma once

#include <functional>
#include <halyard/messaging/message.hpp>
#include <optional>

#include "messaging/engine.hpp"

namespace halyard::messaging {

using MessageHandler = std::function<void(Message)>;

/// Replaces the handler for messages with this id, or with no id the default handler. An empty
/// `handler` only removes the old one.
void subscribe(Engine& engine, std::optional<MessageId> id, MessageHandler handler);

/// While a worker is drained, neither its handlers nor its receives from any peer wait for
/// messages.
void set_drained(Engine& engine, bool is_drained);

}  // namespace halyard::messaging
