#pragma once

#include <halyard/collective/shared_window.hpp>
#include <vector>

#include "communicator/lock_word.hpp"
#include "communicator/state.hpp"

namespace halyard::communicator {

/// The state of a `SharedWindow`. Its segment holds a lock word for each rank, and then the parts.
struct WindowState final : messaging::Handle {
  static std::size_t parts_start(int ranks) {
    return round_up(static_cast<std::size_t>(ranks) * kSharingDistance, 4096);
  }

  WindowState(std::shared_ptr<messaging::Handle> its_handle, SharedSegment its_segment,
              std::vector<std::size_t> its_offsets)
      : Handle{its_handle->engine},
        handle{std::move(its_handle)},
        control_block{communicator().job().control_block()},
        segment{std::move(its_segment)},
        offsets{std::move(its_offsets)} {}

  [[nodiscard]] CommunicatorState& communicator() const { return communicator_of(*handle); }
  [[nodiscard]] LockWord& lock_of(int rank) const {
    return *segment.at<LockWord>(static_cast<std::size_t>(rank) * kSharingDistance);
  }
  /// What a rank watches while it waits for the lock on `rank`.
  [[nodiscard]] job::NodeControlBlock::Subject subject_of(int rank) const {
    const std::size_t offset = (static_cast<std::size_t>(rank) * kSharingDistance) +
                               alignof(job::NodeControlBlock::Watchers);
    return {segment.at<job::NodeControlBlock::Watchers>(offset),
            job::NodeControlBlock::topic_of(segment, rank)};
  }
  [[nodiscard]] MutableView parts(int first, int end) const {
    const std::size_t start = offsets[static_cast<std::size_t>(first)];
    return {segment.data() + start, offsets[static_cast<std::size_t>(end)] - start};
  }

  std::shared_ptr<messaging::Handle> handle;
  std::shared_ptr<job::NodeControlBlock> control_block;
  SharedSegment segment;
  /// Where each part starts, and where the last one ends.
  std::vector<std::size_t> offsets;
};

}  // namespace halyard::communicator
