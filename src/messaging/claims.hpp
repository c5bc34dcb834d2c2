#pragma once

#include <halyard/messaging/detail/claim.hpp>

#include "protocol/envelope.hpp"

// What lets a cancellation give a received message back. See `detail::Claim`.
namespace halyard::messaging {

/// For a receive that `holds`, and has succeeded. The claim takes its envelope and its pieces.
void claim_data(detail::Claim& claim, protocol::ReceiveOperation& receive);
/// For a receive whose result is a `Message`.
void claim_message(detail::Claim& claim);

}  // namespace halyard::messaging
