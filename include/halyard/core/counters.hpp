#pragma once

#include <cstdint>

namespace halyard {

/// What has passed through one endpoint. Calls and replies count as messages; bytes are payload.
struct Counters {
  std::uint64_t eager_sent = 0;
  std::uint64_t rendezvous_sent = 0;
  std::uint64_t bytes_sent = 0;

  /// Counted when the payload has arrived, which for eager may be before its receive.
  std::uint64_t eager_received = 0;
  std::uint64_t rendezvous_received = 0;
  std::uint64_t bytes_received = 0;

  // Of the bytes sent and received, those that did not go as ordinary host memory does.

  /// From or into a device, by UCX's CUDA transports.
  std::uint64_t bytes_direct = 0;
  /// From or into a device, through pinned host memory.
  std::uint64_t bytes_staged = 0;
  /// Copied only once, out of the sender's `shared` buffer.
  std::uint64_t bytes_mapped = 0;

  /// Sends that waited, or went by rendezvous, because the peer's credit was used up.
  std::uint64_t credit_shortages = 0;

  /// The credit that the peer's unreceived messages take up now.
  std::uint64_t stored_bytes = 0;
};

}  // namespace halyard
