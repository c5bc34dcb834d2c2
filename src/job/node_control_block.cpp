#include "job/node_control_block.hpp"

#include <utility>

namespace halyard::job {

std::size_t NodeControlBlock::segment_size(int local_size) {
  return (2 * sizeof(Word)) +
         (static_cast<std::size_t>(local_size) * (sizeof(Marks) + sizeof(Word)));
}

NodeControlBlock::NodeControlBlock(SharedSegment segment, int local_rank,
                                   Doorbells<Doorbell> doorbells,
                                   std::vector<Doorbells<std::string>> names)
    : segment_{std::move(segment)},
      doorbells_{std::move(doorbells)},
      names_{std::move(names)},
      local_rank_{local_rank} {}

void NodeControlBlock::watch(const Subject& subject) const {
  *subject.watchers |= std::uint64_t{1} << (static_cast<unsigned>(local_rank_) % kBits);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void NodeControlBlock::ask_to_be_woken() const { marks_of(local_rank_).sleeps.raise(); }

[[gnu::noinline]] void NodeControlBlock::mark_for_watchers(Subject subject) const {
  const unsigned word = subject.topic / kBits;
  for_each_bit(subject.watchers->exchange(0), [&](unsigned first) {
    for (std::size_t local_rank = first; local_rank < names_.size(); local_rank += kBits) {
      Marks& marks = marks_of(static_cast<int>(local_rank));
      marks.topics[word] |= std::uint64_t{1} << (subject.topic % kBits);
      marks.words_in_use |= std::uint64_t{1} << word;
      marks.sleeps.ring_if_raised([&] { doorbells_.wake_up.ring(names_[local_rank].wake_up); });
    }
  });
}

void NodeControlBlock::wake_all() const {
  for (const Doorbells<std::string>& names : names_) {
    if (names.news != doorbells_.news.name()) doorbells_.news.ring(names.news);
  }
}

bool NodeControlBlock::announce_leave() const {
  if (segment_.is_inherited()) return false;
  const bool is_last = ++news(1) == names_.size();
  news(2 + local_rank_) = 1;
  wake_all();
  return is_last;
}

bool NodeControlBlock::has_left(int local_rank) const { return news(2 + local_rank) != 0; }

int NodeControlBlock::announce_death(int rank) const {
  if (segment_.is_inherited()) return rank;
  std::uint64_t first = 0;
  if (!news(0).compare_exchange_strong(first, static_cast<std::uint64_t>(rank) + 1)) {
    return static_cast<int>(first - 1);
  }
  wake_all();
  return rank;
}

std::optional<int> NodeControlBlock::death() const {
  const std::uint64_t word = news(0);
  return word == 0 ? std::nullopt : std::optional{static_cast<int>(word - 1)};
}

}  // namespace halyard::job
