#pragma once

#include <cstddef>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/section.hpp>

namespace halyard {

/// What the library does with a section.
class Box {
 public:
  enum class Direction : std::uint8_t { to_device, to_host };

  explicit Box(const Section& section) : section_{section} {}

  /// Without the gaps.
  [[nodiscard]] std::size_t size() const;

  /// How many bytes both have.
  [[nodiscard]] std::size_t shared_with(const Box& other) const;

  /// `twin` is the device's memory for the cover.
  void copy(Direction direction, MutableView twin, const Queue& queue) const;

  /// Throws `bad_argument` for a constant array.
  void require_writable() const;

 private:
  [[nodiscard]] std::size_t bytes_below(std::uintptr_t address) const;

  /// Gives `visit` the offset of each repetition of what lies inside the level `from`.
  template <class Visitor>
  void for_each_offset(std::size_t from, Visitor visit) const;

  const Section& section_;
};

}  // namespace halyard
