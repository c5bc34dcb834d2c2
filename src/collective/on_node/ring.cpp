#include "collective/on_node/ring.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "memory/copy.hpp"

namespace halyard::collective {
namespace {

constexpr std::size_t kStepsInBulk = 8;
constexpr std::size_t kLongLap = std::size_t{2} << 20U;

// What a process may keep mapped of an idle ring.
constexpr std::size_t kLittleMemory = std::size_t{160} << 10U;

// A step of an alltoall has a piece for every rank, and those must not get tiny.
std::size_t capacity_for(int ranks) {
  return std::max<std::size_t>(64, std::bit_ceil(static_cast<std::size_t>(ranks))) << 10U;
}

}  // namespace

std::size_t Ring::bulk_start(int ranks) {
  return round_up(sizeof(FailureSlot) + (static_cast<std::size_t>(ranks) * sizeof(RankSlot)),
                  page_size());
}

// Where cores have separate L3 caches, a lap is long enough for readers to evict a piece before it
// is overwritten, which is twice as fast.
std::size_t Ring::bulk_size_for(int ranks) {
  return std::max(kStepsInBulk * capacity_for(ranks), has_core_groups() ? kLongLap : kShortLap);
}

std::size_t Ring::segment_size(int ranks) {
  return bulk_start(ranks) + (static_cast<std::size_t>(ranks) * bulk_size_for(ranks));
}

Ring::Ring(SharedSegment segment, int rank, int ranks)
    : segment_{std::move(segment)},
      slots_{segment_.at<RankSlot>(sizeof(FailureSlot))},
      own_slot_{slots_ + rank},
      bulk_{segment_.data() + bulk_start(ranks)},
      rank_{rank},
      ranks_{ranks},
      capacity_{capacity_for(ranks)},
      bulk_size_{bulk_size_for(ranks)},
      topic_{job::NodeControlBlock::topic_of(segment_)},
      has_large_slots_{bulk_start(ranks) > kLittleMemory},
      much_from_{little_bulk()} {}

Ring::Label Ring::label() const {
  const std::uint64_t steps = mix(mix(0, opened_), position_);
  return {segment_.handle().inode ^ (steps << 32U), rank_, ranks_};
}

// The bulk bytes that each rank may keep mapped when idle, less a partial page at each end.
std::uint64_t Ring::little_bulk() const {
  const std::size_t left = kLittleMemory - std::min(kLittleMemory, bulk_start(ranks_));
  const std::size_t each = left / static_cast<std::size_t>(ranks_);
  return each - std::min(each, 2 * page_size());
}

bool Ring::release_bulk() {
  if (position_ == released_at_) return true;
  const std::size_t start = bulk_start(ranks_);
  segment_.unmap_until_used(start, segment_.handle().size - start);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (slot(rank).steps_finished < end_of_bulk_steps_ && !slot(rank).has_withdrawn) return false;
  }
  if (!host_never_overcommits())
    segment_.free_pages(start + (static_cast<std::size_t>(rank_) * bulk_size_), bulk_size_);
  released_at_ = position_;
  much_from_ = position_ + little_bulk();
  return true;
}

void Ring::release_slots() const {
  if (has_large_slots_) segment_.unmap_until_used(0, bulk_start(ranks_));
}

[[gnu::noinline]] int Ring::find_blocker(std::size_t bytes) {
  int slowest = rank_;
  finished_by_all_ = finished_;
  for (int rank = 0; rank < ranks_; ++rank) {
    const std::uint64_t steps = slot(rank).steps_finished.load(std::memory_order_acquire);
    if (steps >= finished_by_all_) continue;
    finished_by_all_ = steps;
    slowest = rank;
  }
  return has_room(bytes) ? kNobody : slowest;
}

bool Ring::has_any_withdrawn() const {
  std::atomic_thread_fence(std::memory_order_acquire);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (slot(rank).has_withdrawn) return true;
  }
  return false;
}

void Ring::post(const FailureRecord& failure_record) {
  std::uint32_t empty = 0;
  if (segment_.is_inherited() || !failure_slot().state.compare_exchange_strong(empty, 1)) return;
  failure_slot().failure_record = failure_record;
  failure_slot().state.store(FailureSlot::kPosted);
}

}  // namespace halyard::collective
