#pragma once

#include <cstdint>
#include <halyard/collective/reduction.hpp>

namespace halyard::detail {

/// The numbers are part of the wire format. All but the first two are atomic for each element.
enum class WindowVerb : std::uint8_t { write, read, fetch, replace, combine, compare_swap };

/// What an access does to the bytes of a window.
struct WindowUpdate {
  [[nodiscard]] bool has_input() const {
    return verb != WindowVerb::read && verb != WindowVerb::fetch;
  }
  [[nodiscard]] bool is_atomic() const { return verb > WindowVerb::read; }

  WindowVerb verb{};
  /// It gives the earlier bytes.
  bool fetches = false;
  Operator op{};
  /// If it is not zero, it names the elements' type to the window's `CustomCombine`.
  std::uint8_t custom = 0;
  ElementType type{};
};

/// Combines elements that have no built-in kernel. They need not be aligned. It returns false if
/// the update is not defined, and must then change nothing.
using CustomCombine = bool (*)(const WindowUpdate& update, MutableView target, ConstView operand);

}  // namespace halyard::detail
