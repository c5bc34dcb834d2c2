#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <halyard/collective/parts.hpp>
#include <span>

#include "collective/reducer.hpp"
#include "core/rank.hpp"

namespace halyard::collective {

class DeviceBuffers;

struct ByteRange {
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Each rank's part of a buffer.
class Partition {
 public:
  Partition() = default;

  /// Consecutive parts of `block` bytes, cut short where `total` ends.
  static Partition even(std::size_t block, std::size_t total) { return {{}, block, total}; }

  /// Divides `total` among the ranks as evenly as whole elements allow.
  static Partition shares(std::size_t total, int ranks, std::size_t element_size) {
    const auto count = static_cast<std::size_t>(ranks);
    return even(((total / element_size) + count - 1) / count * element_size, total);
  }

  static Partition listed(std::span<const Parts::Part> parts, std::size_t element_size,
                          std::size_t total) {
    return {parts, element_size, total};
  }

  [[nodiscard]] ByteRange of(int rank) const {
    const auto index = static_cast<std::size_t>(rank);
    if (!parts_.empty()) return {parts_[index].offset * unit_, parts_[index].count * unit_};
    const std::size_t offset = std::min(index * unit_, total_);
    return {offset, std::min(unit_, total_ - offset)};
  }

  [[nodiscard]] std::size_t total() const { return total_; }

 private:
  Partition(std::span<const Parts::Part> parts, std::size_t unit, std::size_t total)
      : parts_{parts}, unit_{unit}, total_{total} {}

  std::span<const Parts::Part> parts_;
  std::size_t unit_ = 0;
  std::size_t total_ = 0;
};

enum class Pattern : std::uint8_t {
  barrier,
  broadcast,
  gather,
  scatter,
  allgather,
  alltoall,
  permute,
  // The patterns from here on reduce.
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  exscan,
};

/// One rank's side of a collective, checked and in bytes.
struct Call {
  Pattern pattern{};
  /// Parts may differ in size and lie in any order, and a rank may not know the others' sizes.
  bool uneven = false;
  int rank = 0;
  int size = 1;
  int root = 0;
  /// For `reduce` in shared memory: if not zero, only each so many ranks from the root on take
  /// part, and none from `end` on.
  int stride = 0;
  int end = 0;
  /// For `permute`.
  int target = kNobody;
  int source = kNobody;

  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  /// The size of a buffer that is not divided among the ranks. For `alltoall`, of an even part.
  std::size_t bytes = 0;
  Partition inputs{};
  Partition outputs{};
  Reducer reducer{};
  /// If a buffer is on a device, all copies and reductions go through this.
  DeviceBuffers* device = nullptr;

  [[nodiscard]] bool reduces() const { return pattern >= Pattern::reduce; }
  [[nodiscard]] bool is_root() const { return rank == root; }
};

}  // namespace halyard::collective
