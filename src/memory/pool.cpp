#include "memory/pool.hpp"

#include <algorithm>
#include <bit>
#include <halyard/core/error.hpp>

#include "memory/shared_segment.hpp"

namespace halyard {
namespace {

constexpr std::size_t kPage = 4096;

// Eight sizes to a doubling, so that a block suits later requests and wastes an eighth at most.
std::size_t size_class(std::size_t size) {
  return round_up(size, std::max(kPage, std::bit_floor(size) / 8));
}

}  // namespace

Pool::Memory Pool::take(std::size_t size) {
  if (size <= sizes_.slab / 4) return take_part(round_up(size, kAlignment));
  std::unique_lock lock{mutex_};
  Block block = take_block(size, size_class(size));
  lock.unlock();
  std::byte* const start = block.memory.get();
  return {start, [this, block = std::move(block)](std::byte* /*start*/) mutable {
            const std::scoped_lock again{mutex_};
            keep_unused(std::move(block));
          }};
}

Pool::Memory Pool::take_part(std::size_t size) {
  std::unique_lock lock{mutex_};
  if (gaps_by_size_.empty() || gaps_by_size_.rbegin()->first < size) {
    const Block slab = take_block(size, sizes_.slab);
    slabs_.emplace(slab.memory.get(), slab);
    add_gap(slab.memory.get(), slab.size);
  }
  std::byte* const start = gaps_by_size_.lower_bound({size, nullptr})->second;
  if (const std::size_t gap = remove_gap(start); gap > size) add_gap(start + size, gap - size);
  lock.unlock();
  return {start, [this, size](std::byte* part) { give_back_part(part, size); }};
}

void Pool::give_back_part(std::byte* start, std::size_t size) {
  const std::scoped_lock lock{mutex_};
  const auto slab = slabs_.lower_bound(start);
  if (start + size != slab->first + slab->second.size) size += remove_gap(start + size);
  if (const auto next = gaps_.lower_bound(start); start != slab->first && next != gaps_.begin()) {
    if (const auto [before, length] = *std::prev(next); before + length == start) {
      size += remove_gap(start = before);
    }
  }
  if (size != slab->second.size) return add_gap(start, size);
  keep_unused(std::move(slab->second));
  slabs_.erase(slab);
}

void Pool::add_gap(std::byte* start, std::size_t size) {
  gaps_.emplace(start, size);
  gaps_by_size_.emplace(size, start);
}

// Returns its size, or zero if none starts there.
std::size_t Pool::remove_gap(std::byte* start) {
  const auto gap = gaps_.extract(start);
  if (gap.empty()) return 0;
  gaps_by_size_.erase({gap.mapped(), start});
  return gap.mapped();
}

Pool::Block Pool::take_block(std::size_t least, std::size_t wanted) {
  const auto newest = std::ranges::find(unused_.rbegin(), unused_.rend(), wanted, &Block::size);
  if (newest != unused_.rend()) {
    Block block = std::move(*newest);
    unused_.erase(std::prev(newest.base()));
    unused_bytes_ -= block.size;
    return block;
  }
  try {
    return {source_(wanted), wanted};
  } catch (const system_error& error) {
    if (error.code() != Error::out_of_memory) throw;
  }
  unused_.clear();
  unused_bytes_ = 0;
  return {source_(round_up(least, kPage)), round_up(least, kPage)};
}

void Pool::keep_unused(Block block) {
  if (block.size > sizes_.most_unused) return;
  unused_bytes_ += unused_.emplace_back(std::move(block)).size;
  for (; unused_bytes_ > sizes_.most_unused; unused_.pop_front()) {
    unused_bytes_ -= unused_.front().size;
  }
}

void Pool::trim() {
  const std::scoped_lock lock{mutex_};
  unused_.clear();
  unused_bytes_ = 0;
}

}  // namespace halyard
