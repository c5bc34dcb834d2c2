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

  // The next three count the parts of `bytes_sent` and `bytes_received` that took a special path.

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

  /// This side's calls that have ended, and those of them that ended with an error.
  std::uint64_t calls_made = 0;
  std::uint64_t calls_failed = 0;

  /// The peer's calls that have arrived. The next four count some of those.
  std::uint64_t calls_received = 0;
  /// Turned away before the program saw them: expired, not served, over a limit, or in a drain.
  std::uint64_t calls_refused = 0;
  /// Given up by the caller, or cut off by the connection's end, before they were answered.
  std::uint64_t calls_cancelled = 0;
  /// Answered by `Message::fail`.
  std::uint64_t failures_sent = 0;
  /// Neither answered nor dropped yet.
  std::uint64_t pending_calls = 0;
};

/// What a worker counts over all its peers.
struct WorkerCounters {
  /// The sum of `Counters::stored_bytes`, also over connections that have ended.
  std::uint64_t stored_bytes = 0;
  /// The part of `stored_bytes` that is from departed peers.
  std::uint64_t left_behind_bytes = 0;
  /// Messages from departed clients of a `ListenOptions::keeps_clients` listener that were dropped
  /// to bound memory, under ids that nothing had asked for. See `Error::messages_dropped`.
  std::uint64_t dropped_messages = 0;

  /// The connections that have not ended.
  std::uint64_t open_endpoints = 0;
  /// Clients that the worker's listeners have turned away, or whose handshake has failed.
  std::uint64_t refused_clients = 0;
  /// The sum over all endpoints that the worker has ever had. Those that are gone add nothing to
  /// its `stored_bytes` and `pending_calls`.
  Counters total{};
};

}  // namespace halyard
