#include "job/node_control_block.hpp"

#include <algorithm>
#include <utility>

namespace halyard::job {

std::size_t NodeControlBlock::segment_size(int local_size, int job_size) {
  return (kLeaves * sizeof(Word)) +
         (static_cast<std::size_t>(local_size) * (sizeof(Marks) + sizeof(Word))) +
         (static_cast<std::size_t>(job_size) * sizeof(std::uint32_t));
}

NodeControlBlock::NodeControlBlock(SharedSegment segment, int local_rank, int job_size,
                                   Doorbells<Doorbell> doorbells,
                                   std::vector<Doorbells<std::string>> names)
    : segment_{std::move(segment)},
      doorbells_{std::move(doorbells)},
      names_{std::move(names)},
      local_rank_{local_rank},
      job_size_{job_size} {}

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

void NodeControlBlock::announce_leave() const {
  if (segment_.is_inherited()) return;
  news(kLeaves + local_rank_) = 1;
  wake_all();
}

bool NodeControlBlock::has_left(int local_rank) const { return news(kLeaves + local_rank) != 0; }

bool NodeControlBlock::claim_last_goodbye() const {
  return !segment_.is_inherited() && news(kLastGoodbye).exchange(1) == 0;
}

// A rank that dies half way is announced in turn, which changes the version for both.
void NodeControlBlock::announce_death(int rank) const {
  if (segment_.is_inherited() || is_dead(rank)) return;
  std::uint32_t alive = 0;
  place_among_deaths(rank).compare_exchange_strong(
      alive, static_cast<std::uint32_t>(++news(kDeathsBegun)));
  ++news(kDeathsVersion);
  wake_all();
}

std::vector<int> NodeControlBlock::deaths() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < job_size_; ++rank) {
    if (is_dead(rank)) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [this](int rank) { return place_among_deaths(rank).load(); });
  return ranks;
}

}  // namespace halyard::job
