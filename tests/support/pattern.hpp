#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace test {

using Data = std::vector<std::uint8_t>;

/// Bytes that differ with the seed, and show any shift by less than 64 KiB.
inline Data pattern(std::size_t size, std::size_t seed = 0) {
  Data data(size);
  std::uint8_t* bytes = data.data();
  for (std::size_t i = 0; i < size; ++i) {
    bytes[i] = static_cast<std::uint8_t>((i * 7) + (i >> 8U) + (i >> 16U) + (seed * 13) + 1);
  }
  return data;
}

}  // namespace test
