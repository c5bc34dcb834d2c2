#pragma once

#include <algorithm>
#include <cstdint>
#include <halyard/transfer/types.hpp>
#include <optional>
#include <span>
#include <vector>

#include "memory/piece_cursor.hpp"

namespace halyard::transfer {

/// Extents of a region that a peer addresses as one run of bytes.
class ExtentTable {
 public:
  ExtentTable() = default;
  /// Merges neighbours, and drops empty extents. Throws `out_of_bounds`.
  ExtentTable(std::span<const Extent> extents, std::uint64_t region_size);

  [[nodiscard]] std::uint64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  /// The bytes that one access may have, so that its parts fit in one list of pieces.
  [[nodiscard]] std::uint64_t most_per_access() const;

  /// Calls `visit` with each part of `run`, as an extent of the region. `run` lies within `size`.
  template <class Visit>
  void translate(Extent run, Visit visit) const {
    auto index =
        static_cast<std::size_t>(std::ranges::upper_bound(ends_, run.offset) - ends_.begin());
    for (; run.size != 0; ++index) {
      const std::uint64_t left = ends_[index] - run.offset;
      const Extent part{extents_[index].offset + extents_[index].size - left,
                        std::min(left, run.size)};
      visit(part);
      run = {run.offset + part.size, run.size - part.size};
    }
  }

  [[nodiscard]] std::vector<std::byte> encode() const;
  static std::optional<ExtentTable> decode(Bytes bytes, std::uint64_t region_size);

 private:
  bool append(Extent extent, std::uint64_t region_size);

  std::vector<Extent> extents_;
  /// Where each extent ends in the run.
  std::vector<std::uint64_t> ends_;
};

}  // namespace halyard::transfer
