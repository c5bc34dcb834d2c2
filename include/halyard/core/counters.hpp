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
  /// Copied only once, out of the sender's `shared` buffer or through the mapping of a region.
  std::uint64_t bytes_mapped = 0;

  /// Sends that waited, or went by rendezvous, because the peer's credit was used up.
  std::uint64_t credit_shortages = 0;

  /// What the peer makes this process hold now: payloads, headers, announcements and calls that
  /// have not been consumed, each with its bookkeeping.
  std::uint64_t stored_bytes = 0;
};

/// What all peers of a worker make it hold.
struct WorkerCounters {
  /// The sum of `Counters::stored_bytes`, also over connections that have ended.
  std::uint64_t stored_bytes = 0;
  /// The part of that from peers that have gone.
  std::uint64_t left_behind_bytes = 0;
  /// Messages that kept clients left behind, and that were dropped because nothing had ever asked
  /// for their id. See `Error::messages_dropped`.
  std::uint64_t dropped_messages = 0;
};

}  // namespace halyard
