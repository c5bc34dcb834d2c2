#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/error.hpp>
#include <halyard/core/limits.hpp>
#include <halyard/memory/view.hpp>
#include <span>

namespace halyard {

inline constexpr std::uint64_t kImpossibleSize = ConstView::impossible_size;

/// Error{} when all is well. Cheaper to pass around than an error_code.
inline constexpr Error kNoError{};

template <class View>
bool is_valid(const View& piece) {
  return piece.size() < kImpossibleSize && (piece.data() != nullptr || piece.empty());
}

struct Measure {
  std::uint64_t size = 0;
  Error error = kNoError;
};

/// Checks a user's list and adds up its bytes.
template <class View>
Measure measure(std::span<const View> pieces) {
  if (pieces.size() == 1 && is_valid(pieces.front())) [[likely]]
    return {.size = pieces.front().size()};
  if (pieces.size() > limits::max_pieces) return {.error = Error::too_many_pieces};
  std::uint64_t size = 0;
  for (const View& piece : pieces) {
    size += piece.size();
    if (!is_valid(piece) || size >= kImpossibleSize) return {.error = Error::invalid_piece};
  }
  return {.size = size};
}

inline bool overlap(ConstView one, ConstView other) {
  const auto first = reinterpret_cast<std::uintptr_t>(one.data());
  const auto second = reinterpret_cast<std::uintptr_t>(other.data());
  return !one.empty() && !other.empty() && first < second + other.size() &&
         second < first + one.size();
}

}  // namespace halyard
