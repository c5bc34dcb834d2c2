#pragma once

#include <cstddef>
#include <cstdint>

#include "collective/algorithms/schedule.hpp"

namespace test {

using halyard::collective::Call;
using halyard::collective::Partition;
using halyard::collective::Pattern;
using halyard::collective::Thresholds;

inline constexpr std::size_t kElement = sizeof(std::uint64_t);

/// A collective to plan for any of its ranks.
struct Case {
  Pattern pattern;
  int ranks;
  std::size_t count;
  Thresholds thresholds;
  bool ordered = false;

  [[nodiscard]] int root() const { return ranks / 3; }
  [[nodiscard]] bool divides_input() const {
    return pattern == Pattern::scatter || pattern == Pattern::alltoall ||
           pattern == Pattern::reduce_scatter;
  }
  [[nodiscard]] bool divides_output() const {
    return pattern == Pattern::gather || pattern == Pattern::allgather ||
           pattern == Pattern::alltoall;
  }
  [[nodiscard]] std::size_t all() const { return count * static_cast<std::size_t>(ranks); }

  /// With no buffers.
  [[nodiscard]] Call call_of(int rank, const halyard::Reduction& reduction) const {
    const Partition parts = Partition::even(count * kElement, all() * kElement);
    return {.pattern = pattern,
            .rank = rank,
            .size = ranks,
            .root = root(),
            .target = (rank + 1) % ranks,
            .source = (rank + ranks - 1) % ranks,
            .bytes = count * kElement,
            .inputs = parts,
            .outputs = parts,
            .reducer = {reduction, halyard::element_type_of<std::uint64_t>}};
  }
};

}  // namespace test
