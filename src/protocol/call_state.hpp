#pragma once

#include <halyard/core/detail/block.hpp>

#include "protocol/call_terms.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

class StreamSender;

/// What the envelope of a call has beyond that of a message. A reply's has it only if it is a part
/// or a failure, or must be fetched by a deadline.
struct CallState : detail::Cached {
  [[nodiscard]] bool has_expired() const {
    return deadline != kNoDeadline && CallClock::now() >= deadline;
  }

  CallClock::time_point deadline = kNoDeadline;

  // Of a call.
  CallClock::time_point arrival{};
  /// It has been neither answered nor dropped.
  bool is_pending = false;
  bool is_cancelled = false;
  Refusal refusal = Refusal::none;
  /// Set by its first part.
  StreamSender* streams = nullptr;
  List<WaitOperation> waits_for_cancellation{};

  // Of a reply.
  std::uint64_t answered_call = 0;
  std::uint64_t terms = kLastReply;
};

/// The share of its stream's window that a part takes, whichever protocol it goes by.
inline std::uint64_t cost_of_part(std::uint64_t size, std::size_t pieces, std::size_t header_size) {
  return std::min(kStreamWindow, credit_cost(size + (8 * pieces) + header_size));
}

}  // namespace halyard::protocol
