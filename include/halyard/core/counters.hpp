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

  /// Sends that waited, or went by rendezvous, because the peer's credit was used up.
  std::uint64_t credit_shortages = 0;

  /// The credit that the peer's unreceived messages take up now.
  std::uint64_t stored_bytes = 0;
};

}  // namespace halyard
