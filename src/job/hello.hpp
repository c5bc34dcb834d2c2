#pragma once

#include <array>
#include <optional>
#include <utility>

#include "protocol/wire.hpp"

namespace halyard::job {

/// A dialling rank's first words after the proof: its own rank, and the one that it means to reach.
/// All ranks share one key, so the key alone cannot show that a dial reached the wrong rank.
using Hello = std::array<std::byte, 8>;

inline Hello encode_hello(int from, int to) {
  Hello hello{};
  protocol::WireWriter out{hello.data()};
  out.put(static_cast<std::uint32_t>(from));
  out.put(static_cast<std::uint32_t>(to));
  return hello;
}

/// The sender's rank, or nothing unless this is another rank's hello to `own_rank`.
inline std::optional<int> decode_hello(Bytes hello, int own_rank, std::size_t ranks) {
  protocol::WireReader in{hello};
  const auto from = in.take<std::uint32_t>();
  const auto to = in.take<std::uint32_t>();
  if (!in.ok() || std::cmp_not_equal(to, own_rank) || from == to || from >= ranks)
    return std::nullopt;
  return static_cast<int>(from);
}

}  // namespace halyard::job
