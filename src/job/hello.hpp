#pragma once

#include <array>
#include <optional>

#include "protocol/wire.hpp"

namespace halyard::job {

/// How a rank identifies itself to another: the receiver's secret, then the sender's rank. It opens
/// each connection, and as a datagram it is the sender's farewell.
using Hello = std::array<std::byte, 12>;

inline Hello encode_hello(std::uint64_t receivers_secret, int own_rank) {
  Hello hello{};
  protocol::WireWriter out{hello.data()};
  out.put(receivers_secret);
  out.put(static_cast<std::uint32_t>(own_rank));
  return hello;
}

/// The sender's rank, or nothing if the sender is no rank of this job.
inline std::optional<int> decode_hello(Bytes hello, std::uint64_t own_secret, std::size_t ranks) {
  protocol::WireReader in{hello};
  const bool knows_secret = in.take<std::uint64_t>() == own_secret;
  const auto rank = in.take<std::uint32_t>();
  if (!knows_secret || !in.ok() || rank >= ranks) return std::nullopt;
  return static_cast<int>(rank);
}

}  // namespace halyard::job
