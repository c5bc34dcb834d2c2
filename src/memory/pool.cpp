#include "memory/pool.hpp"

#include <algorithm>
#include <bit>
#include <halyard/core/error.hpp>

#include "memory/shared_segment.hpp"

namespace halyard {
namespace {

constexpr std::size_t kPage = 4096;

// Eight sizes per doubling, so that a block suits later requests and wastes an eighth at most.
std::size_t size_class(std::size_t size) {
  return round_up(size, std::max(kPage, std::bit_floor(size) / 8));
}

}  // namespace

Pool::Memory Pool::take(std::size_t size) {
  if (size <= sizes_.slab / 4) return take_part(round_up(size, kAlignment));
  Block block = take_block(size, size_class(size));
  std::byte* const start = block.memory.get();
  return {start, [this, block = std::move(block)](std::byte* /*start*/) mutable {
            give_back_block(std::move(block));
          }};
}

void Pool::give_back_block(Block block) {
  if (provenance_.is_inherited() || (discard_ && discard_(block.memory.get(), block.size))) return;
  Dropped dropped;
  const std::scoped_lock lock{mutex_};
  keep_unused(std::move(block), dropped);
}

Pool::Memory Pool::take_part(std::size_t size) {
  std::unique_lock lock{mutex_};
  std::byte* start = nullptr;
  if (const auto gap = gaps_by_size_.lower_bound({size, nullptr}); gap != gaps_by_size_.end()) {
    start = gap->second;
  } else {
    lock.unlock();
    const Block slab = take_block(size, sizes_.slab);
    lock.lock();
    start = slab.memory.get();
    slabs_.emplace(start, Slab{slab});
    add_gap(start, slab.size);
  }
  if (const std::size_t gap = remove_gap(start); gap > size) add_gap(start + size, gap - size);
  slabs_.lower_bound(start)->second.bytes_in_use += size;
  lock.unlock();
  return {start, [this, size](std::byte* part) { give_back_part(part, size); }};
}

void Pool::give_back_part(std::byte* start, std::size_t size) {
  if (provenance_.is_inherited()) return;
  const bool is_discarded = discard_ && discard_(start, size);
  Dropped dropped;
  const std::scoped_lock lock{mutex_};
  const auto found = slabs_.lower_bound(start);
  Slab& slab = found->second;
  std::byte* const slab_end = found->first + slab.block.size;
  slab.has_discarded_parts |= is_discarded;
  slab.bytes_in_use -= size;
  if (slab.bytes_in_use == 0) {
    for (auto gap = gaps_.lower_bound(found->first); gap != gaps_.end() && gap->first < slab_end;)
      remove_gap(gap++->first);
    if (slab.has_discarded_parts) {
      dropped.push_back(std::move(slab.block));
    } else {
      keep_unused(std::move(slab.block), dropped);
    }
    slabs_.erase(found);
    return;
  }
  if (is_discarded) return;
  if (start + size != slab_end) size += remove_gap(start + size);
  if (const auto next = gaps_.lower_bound(start); start != found->first && next != gaps_.begin()) {
    if (const auto [before, length] = *std::prev(next); before + length == start) {
      size += remove_gap(start = before);
    }
  }
  add_gap(start, size);
}

void Pool::add_gap(std::byte* start, std::size_t size) {
  gaps_.emplace(start, size);
  gaps_by_size_.emplace(size, start);
}

// Returns the size of the gap, or zero if none starts there.
std::size_t Pool::remove_gap(std::byte* start) {
  const auto gap = gaps_.extract(start);
  if (gap.empty()) return 0;
  gaps_by_size_.erase({gap.mapped(), start});
  return gap.mapped();
}

Pool::Block Pool::take_block(std::size_t least, std::size_t wanted) {
  {
    const std::scoped_lock lock{mutex_};
    const auto newest = std::ranges::find(unused_.rbegin(), unused_.rend(), wanted, &Block::size);
    if (newest != unused_.rend()) {
      Block block = std::move(*newest);
      unused_.erase(std::prev(newest.base()));
      unused_bytes_ -= block.size;
      return block;
    }
  }
  try {
    return {source_(wanted), wanted};
  } catch (const system_error& error) {
    if (error.code() != Error::out_of_memory) throw;
  }
  trim();
  return {source_(round_up(least, kPage)), round_up(least, kPage)};
}

void Pool::keep_unused(Block block, Dropped& dropped) {
  unused_bytes_ += unused_.emplace_back(std::move(block)).size;
  if (postpone_ == nullptr) return drop_beyond(sizes_.most_unused, dropped);
  if (unused_bytes_ > sizes_.most_unused && !std::exchange(is_shrink_due_, true))
    postpone_([this] { shrink_to(sizes_.most_unused); }, false);
}

// First the blocks that are too large by themselves, and then the oldest.
void Pool::drop_beyond(std::size_t most_unused, Dropped& dropped) {
  if (unused_bytes_ <= most_unused) return;
  std::ranges::stable_partition(unused_,
                                [&](const Block& block) { return block.size > most_unused; });
  for (; unused_bytes_ > most_unused; unused_.pop_front()) {
    unused_bytes_ -= dropped.emplace_back(std::move(unused_.front())).size;
  }
}

void Pool::shrink_to(std::size_t most_unused) {
  Dropped dropped;
  const std::scoped_lock lock{mutex_};
  is_shrink_due_ = false;
  drop_beyond(most_unused, dropped);
}

void Pool::trim() {
  postpone_ == nullptr ? shrink_to(0) : postpone_([this] { shrink_to(0); }, true);
}

}  // namespace halyard
