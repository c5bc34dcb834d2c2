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
  return round_up(sizeof(Notice) + (static_cast<std::size_t>(ranks) * sizeof(Desk)), page_size());
}

// In a group of cores, a piece is written twice as fast once it has left its reader's own cache.
std::size_t Ring::bulk_size_for(int ranks) {
  return std::max(kStepsInBulk * capacity_for(ranks), has_core_groups() ? kLongLap : kShortLap);
}

std::size_t Ring::segment_size(int ranks) {
  return bulk_start(ranks) + (static_cast<std::size_t>(ranks) * bulk_size_for(ranks));
}

Ring::Ring(SharedSegment segment, int rank, int ranks)
    : segment_{std::move(segment)},
      bulk_{segment_.data() + bulk_start(ranks)},
      rank_{rank},
      ranks_{ranks},
      capacity_{capacity_for(ranks)},
      bulk_size_{bulk_size_for(ranks)},
      topic_{Board::topic_of(segment_)},
      has_large_desks_{bulk_start(ranks) > kLittleMemory},
      much_from_{little_bulk()} {}

// Of each rank, whose payloads may start and end within a page.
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
    if (desk(rank).steps_finished < end_of_bulk_steps_ && !desk(rank).has_withdrawn) return false;
  }
  if (!host_never_overcommits())
    segment_.free_pages(start + (static_cast<std::size_t>(rank_) * bulk_size_), bulk_size_);
  released_at_ = position_;
  much_from_ = position_ + little_bulk();
  return true;
}

void Ring::release_desks() const {
  if (has_large_desks_) segment_.unmap_until_used(0, bulk_start(ranks_));
}

[[gnu::noinline]] int Ring::find_blocker(std::size_t bytes) {
  int slowest = rank_;
  finished_by_all_ = finished_;
  for (int rank = 0; rank < ranks_; ++rank) {
    const std::uint64_t steps = desk(rank).steps_finished.load(std::memory_order_acquire);
    if (steps >= finished_by_all_) continue;
    finished_by_all_ = steps;
    slowest = rank;
  }
  return has_room(bytes) ? kNobody : slowest;
}

bool Ring::has_any_withdrawn() const {
  std::atomic_thread_fence(std::memory_order_acquire);
  for (int rank = 0; rank < ranks_; ++rank) {
    if (desk(rank).has_withdrawn) return true;
  }
  return false;
}

void Ring::post(const Verdict& verdict) {
  std::uint32_t empty = 0;
  if (segment_.is_inherited() || !notice().state.compare_exchange_strong(empty, 1)) return;
  notice().verdict = verdict;
  notice().state.store(Notice::kPosted);
}

}  // namespace halyard::collective
