#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <halyard/memory/view.hpp>
#include <utility>
#include <vector>

namespace halyard {

/// One dimension of an array, and the indices that are taken from it: `first`, `first + step`, ...
struct Axis {
  /// As a `count`: all indices up to the end of the axis.
  static constexpr std::size_t rest = SIZE_MAX;

  std::size_t extent = 0;
  std::size_t first = 0;
  std::size_t count = rest;
  std::size_t step = 1;
};

/// A host array, or a strided box within it. It owns nothing.
class HALYARD_API Section {
  // A temporary that owns its elements would be gone before the section is used.
  template <class Array>
  static constexpr bool kIsArray =
      std::convertible_to<Array, ConstView> &&
      (std::is_lvalue_reference_v<Array> || std::ranges::borrowed_range<Array> ||
       (detail::UntypedBuffer<Array> && std::is_trivially_copyable_v<Array>));

 public:
  /// The whole of a contiguous range, a view or a `Buffer`.
  template <class Array>
    requires kIsArray<Array>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a section is not an array
  Section(Array&& array) : Section{array, 1, {{.extent = ConstView{array}.size()}}} {}

  /// The axes go from the slowest to the fastest, as in C. Throws `bad_argument` unless their
  /// extents make up the array, and the indices lie within them.
  template <detail::PlainRange Array>
    requires kIsArray<Array>
  Section(Array&& array, const std::vector<Axis>& axes)
      : Section{array, sizeof(std::ranges::range_value_t<Array>), axes} {}

  /// The same for memory of no known type.
  template <class Array>
    requires kIsArray<Array>
  Section(Array&& array, std::size_t element_size, const std::vector<Axis>& axes)
      : writable_{std::convertible_to<Array&, MutableView>} {
    select(array, element_size, axes);
  }

  /// The host memory from the section's first byte to its last, including the gaps.
  [[nodiscard]] ConstView cover() const { return cover_; }

 private:
  friend class Box;

  /// Repeats the next inner level, or the innermost run, `count` times and `pitch` bytes apart.
  struct Level {
    std::size_t count;
    std::size_t pitch;

    bool operator==(const Level&) const = default;
  };

  void select(ConstView array, std::size_t element_size, const std::vector<Axis>& axes);

  ConstView cover_;
  std::size_t run_ = 0;        // Bytes with no gap.
  std::vector<Level> levels_;  // The innermost first.
  bool writable_;
};

}  // namespace halyard
