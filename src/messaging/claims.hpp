#pragma once

#include <halyard/messaging/detail/claim.hpp>

#include "protocol/envelope.hpp"

// Lets a cancellation give a received message back. See `detail::Claim`.
namespace halyard::messaging {

/// Moves the envelope and pieces of a successful receive with `holds` set into `claim`.
void claim_data(detail::Claim& claim, protocol::ReceiveOperation& receive);
/// For a receive whose result is a `Message`.
void claim_message(detail::Claim& claim);

}  // namespace halyard::messaging
