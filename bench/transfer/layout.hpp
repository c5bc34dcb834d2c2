#pragma once

#include <algorithm>
#include <cstdint>
#include <halyard/memory/buffer.hpp>
#include <halyard/transfer/types.hpp>
#include <vector>

// What the two processes of the transfer test agree on.
namespace bench {

/// Each thread writes to a lane of its own, in slots of one block.
struct Layout {
  static constexpr std::size_t kBatch = 32;

  std::uint64_t block = 0;
  /// In one operation.
  std::uint64_t blocks = 0;
  std::uint64_t threads = 0;

  /// Large batches write some slots several times, which bounds the memory.
  [[nodiscard]] std::size_t lane_size() const {
    return block * std::min(blocks, std::max<std::uint64_t>(2, (32U << 20U) / block));
  }
  [[nodiscard]] std::size_t size() const { return threads * lane_size(); }

  /// From the same place in `source`. Backwards, so that no two can be merged.
  [[nodiscard]] std::vector<halyard::WriteBlock> blocks_of(std::size_t thread,
                                                           halyard::ConstView source) const {
    std::vector<halyard::WriteBlock> list;
    for (std::size_t i = blocks; i-- > 0;) {
      const std::size_t offset = (thread * lane_size()) + (i * block % lane_size());
      list.push_back({offset, source.subview(offset, block)});
    }
    return list;
  }
};

/// Memory that is written to: spoilt before each turn, and checked after it.
class Checker {
 public:
  halyard::ConstView pattern(std::size_t size) {
    // A prime period, so that no misplaced page or segment goes unseen.
    while (pattern_.size() < size)
      pattern_.push_back(static_cast<std::byte>(pattern_.size() % 251));
    return halyard::ConstView{pattern_}.subview(0, size);
  }

  void spoil(halyard::MutableView memory) {
    if (cpu_can_access(memory.kind())) {
      std::ranges::fill(memory.as_span(), std::byte{0xff});
      return;
    }
    on_host_.assign(memory.size(), std::byte{0xff});
    halyard::copy(memory, on_host_);
  }

  bool is_right(halyard::ConstView memory) {
    if (!cpu_can_access(memory.kind())) {
      on_host_.resize(memory.size());
      halyard::copy(on_host_, memory);
      memory = on_host_;
    }
    return memory.as_string() == pattern(memory.size()).as_string();
  }

 private:
  std::vector<std::byte> pattern_;
  std::vector<std::byte> on_host_;
};

/// The header of a call from the initiator to the target.
struct Order {
  static constexpr halyard::MessageId kId = 1;

  enum class What : std::uint32_t {
    /// Makes a region and publishes it. The answer says where raw UCX finds it.
    prepare,
    spoil,
    /// The same, and then polls raw UCX until the next order.
    spoil_and_poll,
    /// Answers with one byte if the region is right.
    check,
    quit,
  };

  What what{};
  /// The kind of memory, or which of raw UCX's modes.
  std::uint32_t argument = 0;
  Layout layout{};
};

inline constexpr const char* kRegionName = "bench";

}  // namespace bench
