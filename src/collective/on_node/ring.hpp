#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "collective/call.hpp"
#include "collective/failure_record.hpp"
#include "collective/signature.hpp"
#include "job/node_control_block.hpp"
#include "memory/copy.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

/// The shared memory of a communicator's ranks on one host. All ranks go through the same numbered
/// steps. In each, a rank may publish bytes in memory that only it writes, and read the others'. So
/// no rank waits for a lock, and one that dies leaves nothing half done.
class Ring {
 public:
  /// A flag, with a small payload in the same cache line.
  struct alignas(kSharingDistance) Cell {
    std::atomic<std::uint64_t> steps_published;
    CollectiveHeader header;
    /// In the first step of an uneven call: the longest of the publisher's parts.
    std::uint64_t longest;
    std::array<std::byte, 80> payload;
  };

  /// Identifies a spare ring. Ranks can reuse one only if they all hold it in the same state.
  struct Label {
    /// A digest of the segment's identity and of the steps so far.
    std::uint64_t state = 0;
    std::int32_t rank = 0;
    std::int32_t ranks = 0;

    bool operator==(const Label&) const = default;
  };

  static std::size_t segment_size(int ranks);
  Ring(SharedSegment segment, int rank, int ranks);

  [[nodiscard]] Label label() const;

  /// The most bytes of one step.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // Writing the next step. All ranks must give it the same size.

  /// Returns a rank that must finish an earlier step to make room, or `kNobody`.
  int blocker(std::size_t bytes, bool publishes) {
    if (!publishes) return opened_ - finished_ < kCells ? kNobody : rank_;
    return has_room(bytes) ? kNobody : find_blocker(bytes);
  }

  /// Returns where this rank's payload goes.
  std::byte* open(std::size_t bytes) {
    Step& step = steps_[opened_ % kCells];
    step.position = position_;
    step.offset = kInCell;
    if (bytes > sizeof(Cell::payload)) {
      position_ = end_of_next(bytes);
      step.offset = (position_ - round_up(bytes, kSharingDistance)) & (bulk_size_ - 1);
      end_of_bulk_steps_ = opened_ + 1;
    }
    std::byte* const in_cell = own_cell(opened_++).payload.data();
    return step.offset == kInCell ? in_cell : in_bulk(rank_, step);
  }

  /// The cell's inline payload, free for other use if the step's payload is too large for it.
  std::byte* own_cell_payload() { return own_cell(opened_ - 1).payload.data(); }

  void publish(const CollectiveHeader& header, std::uint64_t longest) {
    Cell& own = own_cell(opened_ - 1);
    own.header = header;
    own.longest = longest;
    own.steps_published.store(opened_, std::memory_order_release);
  }

  // Reading the oldest open step.

  /// Null until that rank has published it.
  [[nodiscard]] const Cell* cell_of(int rank) const {
    const Cell& theirs = cell(rank, finished_);
    return theirs.steps_published.load(std::memory_order_acquire) > finished_ ? &theirs : nullptr;
  }
  [[nodiscard]] const std::byte* payload_of(int rank) const {
    const Step& step = steps_[finished_ % kCells];
    return step.offset == kInCell ? cell(rank, finished_).payload.data() : in_bulk(rank, step);
  }
  void finish() { own_slot_->steps_finished.store(++finished_, std::memory_order_release); }

  /// Marks this rank's input invalid. Call before a failed call returns that memory to the user.
  void withdraw() {
    if (!segment_.is_inherited()) slot(rank_).has_withdrawn = true;
    // On Arm, the user's next writes could otherwise be seen before the mark.
    std::atomic_thread_fence(std::memory_order_release);
  }
  /// Call after reading the others' inputs directly. If true, what was read is invalid.
  [[nodiscard]] bool has_any_withdrawn() const;

  /// What to watch in order to be woken when `rank` publishes or finishes a step.
  [[nodiscard]] job::NodeControlBlock::Subject subject_of(int rank) const {
    return {&slot(rank).watchers, topic_};
  }
  [[nodiscard]] job::NodeControlBlock::Subject own_subject() const {
    return {&own_slot_->watchers, topic_};
  }

  // Releasing an idle ring's memory. Each rank may release its own at any time.

  /// Whether the steps since the last call have used pages that are worth giving back.
  bool has_used_much() {
    return has_large_slots_ ||
           (std::exchange(noted_position_, position_) != position_ && position_ >= much_from_);
  }
  /// Frees the pages of this rank's larger payloads. False if a rank has yet to read some.
  bool release_bulk();
  /// Unmaps the flags until their next use, if there are so many ranks that it matters.
  void release_slots() const;

  // Records the communicator's failure for all of the host's ranks. Only the first record is kept.

  void post(const FailureRecord& failure_record);
  [[nodiscard]] bool has_failure() const {
    return failure_slot().state.load(std::memory_order_acquire) == FailureSlot::kPosted;
  }
  [[nodiscard]] const FailureRecord& failure_record() const {
    return failure_slot().failure_record;
  }

  AdaptiveCopy copy_in;
  AdaptiveCopy copy_out{AdaptiveCopy::Target::own};

 private:
  static constexpr std::size_t kCells = 64;
  static constexpr std::size_t kInCell = SIZE_MAX;
  /// Small steps wrap around after `kShortLap`, and so touch fewer pages.
  static constexpr std::size_t kSmallStep = 2048;
  static constexpr std::size_t kShortLap = std::size_t{512} << 10U;

  struct alignas(kSharingDistance) FailureSlot {
    static constexpr std::uint32_t kPosted = 2;

    std::atomic<std::uint32_t> state;
    FailureRecord failure_record;
  };

  struct RankSlot {
    alignas(kSharingDistance) std::atomic<std::uint64_t> steps_finished;
    alignas(kSharingDistance) std::atomic<bool> has_withdrawn;
    job::NodeControlBlock::Watchers watchers;
    std::array<Cell, kCells> cells;
  };

  /// Larger payloads lie in a circular buffer, where `position` counts bytes without wrapping.
  struct Step {
    std::uint64_t position = 0;  // Where the previous step ended.
    std::size_t offset = kInCell;
  };

  static std::size_t bulk_start(int ranks);
  static std::size_t bulk_size_for(int ranks);

  [[nodiscard]] FailureSlot& failure_slot() const { return *segment_.at<FailureSlot>(0); }
  [[nodiscard]] RankSlot& slot(int rank) const { return slots_[rank]; }
  [[nodiscard]] Cell& cell(int rank, std::uint64_t step) const {
    return slot(rank).cells[step % kCells];
  }
  [[nodiscard]] Cell& own_cell(std::uint64_t step) const { return own_slot_->cells[step % kCells]; }
  [[nodiscard]] std::byte* in_bulk(int rank, const Step& step) const {
    return bulk_ + (static_cast<std::size_t>(rank) * bulk_size_) + step.offset;
  }

  [[nodiscard]] std::uint64_t end_of_next(std::size_t bytes) const {
    const std::size_t size = round_up(bytes, kSharingDistance);
    const std::size_t offset = position_ & (bulk_size_ - 1);
    const std::size_t end = size <= kSmallStep ? kShortLap : bulk_size_;
    return position_ + (offset + size <= end ? 0 : bulk_size_ - offset) + size;
  }

  [[nodiscard]] bool has_room(std::size_t bytes) const {
    if (opened_ - finished_by_all_ >= kCells) return false;
    return bytes <= sizeof(Cell::payload) || opened_ == finished_by_all_ ||
           end_of_next(bytes) - steps_[finished_by_all_ % kCells].position <= bulk_size_;
  }

  int find_blocker(std::size_t bytes);
  [[nodiscard]] std::uint64_t little_bulk() const;

  SharedSegment segment_;
  RankSlot* slots_;
  RankSlot* own_slot_;
  std::byte* bulk_;
  int rank_;
  int ranks_;
  std::size_t capacity_;
  std::size_t bulk_size_;
  job::NodeControlBlock::Topic topic_;
  bool has_large_slots_;
  std::uint64_t opened_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t finished_by_all_ = 0;  // As last seen.
  std::uint64_t position_ = 0;
  /// No step from this one on has a payload outside its cell.
  std::uint64_t end_of_bulk_steps_ = 0;
  // Values of `position_`: at the last `has_used_much`, at the last release, and worth a release.
  std::uint64_t noted_position_ = 0;
  std::uint64_t released_at_ = 0;
  std::uint64_t much_from_;
  std::array<Step, kCells> steps_{};
};

}  // namespace halyard::collective
