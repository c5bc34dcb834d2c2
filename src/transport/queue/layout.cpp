#include "transport/queue/layout.hpp"

#include <utility>

#include "memory/copy.hpp"

namespace halyard::queues {
namespace {

// What the queues that a rank writes may take. It maps as much again, of those that it reads.
constexpr std::size_t kBytesPerRank = std::size_t{4} << 20U;
constexpr std::size_t kShortestQueue = std::size_t{16} << 10U;

// Where cores have separate L3 caches, overwriting data is twice as fast once its reader has
// evicted it, so a queue is longer there.
std::size_t longest_queue() { return std::size_t{has_core_groups() ? 2048U : 512U} << 10U; }

}  // namespace

Layout::Layout(SharedSegment segment, int ranks)
    : segment_{std::move(segment)}, ranks_{ranks}, queue_size_{queue_size(ranks)} {}

std::size_t Layout::start_of_queues(int ranks) {
  return round_up(static_cast<std::size_t>(ranks) * inbox_size(ranks), page_size());
}

std::size_t Layout::queue_size(int ranks) {
  const std::size_t share = kBytesPerRank / static_cast<std::size_t>(ranks);
  return std::clamp(share / kShortestQueue * kShortestQueue, kShortestQueue, longest_queue());
}

std::size_t Layout::start_of_bypass_ends(int ranks) {
  const auto count = static_cast<std::size_t>(ranks);
  return start_of_queues(ranks) + (count * count * queue_size(ranks));
}

std::size_t Layout::segment_size(int ranks) {
  const auto count = static_cast<std::size_t>(ranks);
  return start_of_bypass_ends(ranks) + (count * count * sizeof(BypassEnd));
}

// The two directions of a pair lie side by side, and so share a page table.
std::size_t Layout::index_of(int from, int to) {
  const auto low = static_cast<std::size_t>(std::min(from, to));
  const auto high = static_cast<std::size_t>(std::max(from, to));
  return (high * high) + (2 * low) + (from > to ? 1 : 0);
}

std::size_t Layout::start_of_queue(int from, int to) const {
  return start_of_queues(ranks_) + (index_of(from, to) * queue_size_);
}

}  // namespace halyard::queues
