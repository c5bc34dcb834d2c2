#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "collective/call.hpp"
#include "collective/job/board.hpp"
#include "collective/signature.hpp"
#include "collective/verdict.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

/// Where the ranks of a communicator meet on one host. All go through the same numbered steps. In
/// each, a rank may publish some bytes in memory that only it writes, and read what others have.
/// So no rank ever waits for a lock, and one that dies leaves nothing half done for the others.
class Ring {
 public:
  /// A flag, with a small payload in the same cache line.
  struct alignas(kSharingDistance) Cell {
    std::atomic<std::uint64_t> steps_published;
    Seal seal;
    /// In the first step of an uneven call: the longest of the publisher's parts.
    std::uint64_t longest;
    std::array<std::byte, 80> payload;
  };

  static std::size_t segment_size(int ranks);
  Ring(SharedSegment segment, int rank, int ranks);

  /// The most bytes of one step.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // The next step to open. All ranks give it the same size.

  /// `kNobody`, or a rank that has yet to finish an earlier step to make room.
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
    return payload(rank_, opened_++);
  }

  void publish(const Seal& seal, std::uint64_t longest) {
    Cell& own = cell(rank_, opened_ - 1);
    own.seal = seal;
    own.longest = longest;
    own.steps_published.store(opened_, std::memory_order_release);
  }

  // The oldest step that is open.

  /// Null until that rank has published it.
  [[nodiscard]] const Cell* cell_of(int rank) const {
    const Cell& theirs = cell(rank, finished_);
    return theirs.steps_published.load(std::memory_order_acquire) > finished_ ? &theirs : nullptr;
  }
  [[nodiscard]] const std::byte* payload_of(int rank) const { return payload(rank, finished_); }
  void finish() { desk(rank_).steps_finished.store(++finished_, std::memory_order_release); }

  /// Before a failed call ends, because its input is then the user's again.
  void withdraw() {
    if (!segment_.is_inherited()) desk(rank_).has_withdrawn = true;
  }
  /// After reading straight from the others' inputs. If so, what was read is void.
  [[nodiscard]] bool has_any_withdrawn() const;

  /// For those who wait until that rank publishes or finishes a step.
  [[nodiscard]] Board::Subject subject_of(int rank) const { return {&desk(rank).watchers, topic_}; }
  [[nodiscard]] Board::Subject own_subject() const { return subject_of(rank_); }

  // Memory that an idle ring need not hold. Each rank gives back its own, at any time.

  /// Whether the steps since the last call have used pages that are worth giving back.
  bool has_used_much() {
    return has_large_desks_ ||
           (std::exchange(noted_position_, position_) != position_ && position_ >= much_from_);
  }
  /// Frees the pages of this rank's larger payloads. False if a rank has yet to read some.
  bool release_bulk();
  /// Unmaps the flags until their next use, if there are so many ranks that it matters.
  void release_desks() const;

  // The communicator's failure, for all of the host's ranks. The first one stays.

  void post(const Verdict& verdict);
  [[nodiscard]] bool has_verdict() const {
    return notice().state.load(std::memory_order_acquire) == Notice::kPosted;
  }
  [[nodiscard]] const Verdict& verdict() const { return notice().verdict; }

 private:
  static constexpr std::size_t kCells = 64;
  static constexpr std::size_t kInCell = SIZE_MAX;
  /// Small steps turn back early, and so touch fewer pages.
  static constexpr std::size_t kSmallStep = 2048;
  static constexpr std::size_t kShortLap = std::size_t{512} << 10U;

  struct alignas(kSharingDistance) Notice {
    static constexpr std::uint32_t kPosted = 2;

    std::atomic<std::uint32_t> state;
    Verdict verdict;
  };

  struct Desk {
    alignas(kSharingDistance) std::atomic<std::uint64_t> steps_finished;
    alignas(kSharingDistance) std::atomic<bool> has_withdrawn;
    Board::Watchers watchers;
    std::array<Cell, kCells> cells;
  };

  /// Larger payloads lie in a circular buffer, where `position` counts bytes without wrapping.
  struct Step {
    std::uint64_t position = 0;  // Before the step.
    std::size_t offset = kInCell;
  };

  static std::size_t bulk_start(int ranks);
  static std::size_t bulk_size_for(int ranks);

  [[nodiscard]] Notice& notice() const { return *segment_.at<Notice>(0); }
  [[nodiscard]] Desk& desk(int rank) const { return segment_.at<Desk>(sizeof(Notice))[rank]; }
  [[nodiscard]] Cell& cell(int rank, std::uint64_t step) const {
    return desk(rank).cells[step % kCells];
  }
  [[nodiscard]] std::byte* payload(int rank, std::uint64_t step) const {
    const std::size_t offset = steps_[step % kCells].offset;
    if (offset == kInCell) return cell(rank, step).payload.data();
    return bulk_ + (static_cast<std::size_t>(rank) * bulk_size_) + offset;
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
  std::byte* bulk_;
  int rank_;
  int ranks_;
  std::size_t capacity_;
  std::size_t bulk_size_;
  Board::Topic topic_;
  bool has_large_desks_;
  std::uint64_t opened_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t finished_by_all_ = 0;  // As last seen.
  std::uint64_t position_ = 0;
  /// No step from this one on has a payload outside its cell.
  std::uint64_t end_of_bulk_steps_ = 0;
  // Positions.
  std::uint64_t noted_position_ = 0;
  std::uint64_t released_at_ = 0;
  std::uint64_t much_from_;
  std::array<Step, kCells> steps_{};
};

}  // namespace halyard::collective
