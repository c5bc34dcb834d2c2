#pragma once

#include <cstdint>
#include <span>

namespace halyard::storage {

/// A run, as a rank names it to the owner of the stripe in which it lies.
struct Piece {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

/// Whether a peer's pieces ascend, lie within a stripe of that size, and have that many bytes.
inline bool are_valid(std::span<const Piece> pieces, std::uint64_t stripe, std::uint64_t bytes) {
  std::uint64_t end = 0;
  std::uint64_t total = 0;
  for (const Piece piece : pieces) {
    if (piece.offset < end || piece.size == 0) return false;
    end = std::uint64_t{piece.offset} + piece.size;
    total += piece.size;
  }
  return end <= stripe && total == bytes;
}

}  // namespace halyard::storage
