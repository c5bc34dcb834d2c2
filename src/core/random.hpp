#pragma once

#include <cstdint>
#include <random>

namespace halyard {

/// Returns 64 bits from the system's random source.
inline std::uint64_t random_token() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>{}(source);
}

}  // namespace halyard
