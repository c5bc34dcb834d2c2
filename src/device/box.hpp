#pragma once

#include <cstddef>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/section.hpp>

namespace halyard {

inline std::uintptr_t address_of(const Section& section) {
  return reinterpret_cast<std::uintptr_t>(section.cover().data());
}

/// Measures, compares and copies the bytes that a `Section` selects from an array.
class Box {
 public:
  enum class Direction : std::uint8_t { to_device, to_host };

  explicit Box(const Section& section) : section_{section} {}

  /// The number of selected bytes, not counting the gaps between them.
  [[nodiscard]] std::size_t size() const;

  /// The number of bytes that both sections select.
  [[nodiscard]] std::size_t shared_with(const Box& other) const;

  /// Queues a copy of the selected bytes. `on_device` mirrors the section's whole cover.
  void copy(Direction direction, MutableView on_device, const Queue& queue) const;

  /// Throws `bad_argument` for a constant array.
  void require_writable() const;

 private:
  [[nodiscard]] std::size_t bytes_below(std::uintptr_t address) const;

  /// Calls `visit` with the offset of each block that the `from` innermost levels make up.
  template <class Visitor>
  void for_each_offset(std::size_t from, Visitor visit) const;

  const Section& section_;
};

}  // namespace halyard
