#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>

#include "collective/call.hpp"
#include "collective/signature.hpp"
#include "memory/copy.hpp"

// What the ways to run a call have in common.
namespace halyard::collective {

enum class Advance : std::uint8_t { waiting, moved, done, discord };

/// Why a run cannot go on.
struct Discord {
  /// Numbered as in the call.
  int rank = 0;
  /// Of a transfer with that rank. If there is none, the rank's data does not fit this call.
  error_code error{};
  Seal seal{};
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_expected = 0;
};

/// One advance copies about this much, so that the worker's loop keeps turning.
inline constexpr std::size_t kBytesPerAdvance = std::size_t{256} << 10U;

enum class Origin : bool { own_input, another_rank };

/// Into the call's output, in host memory.
inline void copy_for(const Call& call, std::byte* to, const std::byte* from, std::size_t size,
                     Origin origin) {
  if (std::max(call.bytes, call.outputs.total()) >= kHugeOutput)
    return copy_into_huge_output(to, from, size);
  if (origin == Origin::own_input) return copy_nearby(to, from, size);
  copy_bytes(to, from, size);
}

}  // namespace halyard::collective
