#pragma once

#include <cstdint>
#include <halyard/collective/reduction.hpp>
#include <utility>

// Operands that show any that is missing, doubled or out of order.
namespace test {

/// A number that depends on every bit of both arguments.
constexpr std::uint64_t scramble(std::uint64_t first, std::uint64_t second) {
  const std::uint64_t value = ((first << 32U) + second + 1) * 0x9e37'79b9'7f4a'7c15;
  return value ^ (value >> 29U);
}

/// Composes two maps `x -> a * x + b`, each with `a` in its upper half. That is not commutative.
constexpr std::uint64_t compose(std::uint64_t left, std::uint64_t right) {
  const auto slope = [](std::uint64_t map) { return static_cast<std::uint32_t>(map >> 32U) | 1U; };
  const std::uint32_t offset =
      (slope(right) * static_cast<std::uint32_t>(left)) + static_cast<std::uint32_t>(right);
  return (static_cast<std::uint64_t>(slope(left) * slope(right)) << 32U) | offset;
}

inline halyard::Reduction reduction_for(bool ordered) {
  if (!ordered) return halyard::sum;
  return halyard::Reduction::of<std::uint64_t>(
      [](std::uint64_t left, std::uint64_t right) { return compose(left, right); });
}

/// The scalar reference: element `index` reduced over the ranks below `end`.
constexpr std::uint64_t reduced(bool ordered, int end, std::uint64_t index) {
  std::uint64_t result = scramble(0, index);
  for (std::uint64_t rank = 1; std::cmp_less(rank, end); ++rank) {
    result = ordered ? compose(result, scramble(rank, index)) : result + scramble(rank, index);
  }
  return result;
}

}  // namespace test
