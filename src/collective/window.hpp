#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/collective/shared_window.hpp>
#include <vector>

#include "collective/group.hpp"

namespace halyard::collective {

/// What is behind a `SharedWindow`: a lock word for each rank, and then the parts.
struct WindowState final : messaging::Handle {
  /// Zero when free. With `kExclusive` it has the holder's rank, and otherwise counts the sharers.
  using Lock = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t kExclusive = 1U << 31U;

  static std::size_t parts_start(int ranks) {
    return round_up(static_cast<std::size_t>(ranks) * kSharingDistance, 4096);
  }

  WindowState(std::shared_ptr<messaging::Handle> its_communicator, SharedSegment its_segment,
              std::vector<std::size_t> its_offsets)
      : Handle{its_communicator->engine},
        communicator{std::move(its_communicator)},
        board{group().job().board()},
        segment{std::move(its_segment)},
        offsets{std::move(its_offsets)} {}

  [[nodiscard]] Group& group() const { return group_of(*communicator); }
  [[nodiscard]] Lock& lock_of(int rank) const {
    return *segment.at<Lock>(static_cast<std::size_t>(rank) * kSharingDistance);
  }
  /// For those who wait for that lock.
  [[nodiscard]] Board::Subject subject_of(int rank) const {
    const std::size_t offset =
        (static_cast<std::size_t>(rank) * kSharingDistance) + alignof(Board::Watchers);
    return {segment.at<Board::Watchers>(offset), Board::topic_of(segment, rank)};
  }
  [[nodiscard]] MutableView parts(int first, int end) const {
    const std::size_t start = offsets[static_cast<std::size_t>(first)];
    return {segment.data() + start, offsets[static_cast<std::size_t>(end)] - start};
  }

  std::shared_ptr<messaging::Handle> communicator;
  std::shared_ptr<Board> board;
  SharedSegment segment;
  /// Where each part starts, and where the last one ends.
  std::vector<std::size_t> offsets;
};

}  // namespace halyard::collective
