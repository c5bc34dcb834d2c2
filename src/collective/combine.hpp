#pragma once

#include <cmath>
#include <concepts>
#include <halyard/collective/reduction.hpp>
#include <type_traits>

// What each operator does to two elements. nvcc compiles it too, so that the CPU and a device
// agree.
namespace halyard::collective {

template <class T>
inline constexpr bool kIsHalf = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

template <class T>
inline constexpr bool kIsReal = kIsHalf<T> || std::is_arithmetic_v<T>;

// Widens halves to float, and narrow integers to unsigned, since int's overflow is undefined.
template <class T>
constexpr auto widen(T value) {
  if constexpr (kIsHalf<T>) {
    return static_cast<float>(value);
  } else if constexpr (std::unsigned_integral<T> && sizeof(T) < sizeof(unsigned)) {
    return unsigned{value};
  } else {
    return value;
  }
}

template <Operator op, class T>
constexpr bool right_wins(T left, T right) {
  constexpr bool least = op == Operator::min || op == Operator::minloc;
  const bool better = least ? widen(right) < widen(left) : widen(left) < widen(right);
  if constexpr (std::integral<T>) {
    return better;
  } else {
    return better || std::isnan(widen(right));
  }
}

template <Operator op, class T>
[[gnu::always_inline]] constexpr T combine(T left, T right) {
  using enum Operator;
  if constexpr (op == sum) return static_cast<T>(widen(left) + widen(right));
  if constexpr (op == product) return static_cast<T>(widen(left) * widen(right));
  if constexpr (op == min || op == max) return right_wins<op>(left, right) ? right : left;
  if constexpr (op == logical_and) return static_cast<T>(left != 0 && right != 0);
  if constexpr (op == logical_or) return static_cast<T>(left != 0 || right != 0);
  if constexpr (op == logical_xor) return static_cast<T>((left != 0) != (right != 0));
  if constexpr (op == bit_and) return static_cast<T>(widen(left) & widen(right));
  if constexpr (op == bit_or) return static_cast<T>(widen(left) | widen(right));
  if constexpr (op == bit_xor) return static_cast<T>(widen(left) ^ widen(right));
  if constexpr (op == minloc || op == maxloc) {
    const bool right_is_better = right_wins<op>(left.value, right.value);
    // Two NaNs each win over the other, which counts as a tie.
    const bool tie = right_is_better == right_wins<op>(right.value, left.value);
    const bool takes_right = tie ? right.index < left.index : right_is_better;
    return takes_right ? right : left;
  }
}

}  // namespace halyard::collective
