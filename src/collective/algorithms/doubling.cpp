// Algorithms that double their distance with each round: the fewest rounds for small data.

#include <bit>
#include <utility>

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

// Bruck's algorithm: each round doubles the number of parts that a rank holds. The parts must
// follow each other in the output.
void ScheduleBuilder::allgather_by_bruck() {
  const Partition& parts = call_.outputs;
  const auto start = [&](int rank) { return cyclic_offset(parts, rank); };
  const Place held = scratch(parts.total());
  copy(held, kInput, bytes_);
  for (int distance = 1; distance < size_; distance *= 2) {
    const int count = std::min(distance, size_ - distance);
    const int source = rank_ + distance;
    receive(source, held + (start(source) - start(rank_)), start(source + count) - start(source));
    send(rank_ - distance, held, start(rank_ + count) - start(rank_));
    wait();
  }
  copy_from_own_rank_on(held);
}

// Bruck's algorithm backwards: in each round a rank passes on the far half of the parts that it
// holds, and reduces what it gets into the near half. The parts must follow each other in the
// input, and the operator must commute.
void ScheduleBuilder::reduce_scatter_by_halving() {
  const Partition& parts = call_.inputs;
  const std::size_t lower = parts.of(rank_).offset;
  const auto first = [&](int count) { return cyclic_offset(parts, rank_ + count) - lower; };
  const Place held = scratch(parts.total());
  const Place arrival = scratch(first(size_ / 2));
  copy(held, kInput + lower, parts.total() - lower);
  copy(held + (parts.total() - lower), kInput, lower);
  for (int distance = static_cast<int>(std::bit_floor(static_cast<unsigned>(size_ - 1)));
       distance > 0; distance /= 2) {
    const int count = std::min(distance, size_ - distance);
    receive(rank_ - distance, arrival, first(count));
    send(rank_ + distance, held + first(distance), first(distance + count) - first(distance));
    combine(distance == 1 ? kOutput : held, held, arrival, first(count));
  }
}

void ScheduleBuilder::barrier() {
  for (int distance = 1; distance < size_; distance *= 2) {
    receive(rank_ - distance, kOutput, 0);
    send(rank_ + distance, kOutput, 0);
    wait();
  }
}

// Both ranks of a pair compute the same expression, and so get the same bits. If the size is not a
// power of two, the first ranks pair up beforehand, and the odd one of each pair acts for both.
void ScheduleBuilder::allreduce_by_doubling() {
  const auto players = static_cast<int>(std::bit_floor(static_cast<unsigned>(size_)));
  const int pairs = size_ - players;
  const bool paired = rank_ < 2 * pairs;
  if (paired && rank_ % 2 == 0) {
    send(rank_ + 1, kInput, bytes_);
    wait();
    return receive(rank_ + 1, kOutput, bytes_);
  }
  const Place arrival = scratch(bytes_);
  Place partial = kInput;
  const auto take_in = [&](int peer) {
    const Place own = std::exchange(partial, kOutput);
    combine(kOutput, peer < rank_ ? arrival : own, peer < rank_ ? own : arrival, bytes_);
  };
  if (paired) {
    receive(rank_ - 1, arrival, bytes_);
    take_in(rank_ - 1);
  }
  const auto player = static_cast<unsigned>(paired ? rank_ / 2 : rank_ - pairs);
  for (unsigned bit = 1; std::cmp_less(bit, players); bit *= 2) {
    const auto other = static_cast<int>(player ^ bit);
    const int peer = other < pairs ? (2 * other) + 1 : other + pairs;
    receive(peer, arrival, bytes_);
    send(peer, partial, bytes_);
    take_in(peer);
  }
  copy(kOutput, partial, bytes_);
  if (paired) send(rank_ - 1, kOutput, bytes_);
}

// Scans over the ranks from `first` on. `partial` is this rank's operand.
void ScheduleBuilder::scan(Place partial, int first) {
  const Place arrival = scratch(rank_ > first ? bytes_ : 0);
  for (int distance = 1; distance < size_ - first; distance *= 2) {
    const bool has_lower = rank_ - distance >= first;
    if (has_lower) receive(rank_ - distance, arrival, bytes_);
    if (rank_ + distance < size_) send(rank_ + distance, partial, bytes_);
    if (has_lower) combine(kOutput, arrival, std::exchange(partial, kOutput), bytes_);
  }
  copy(kOutput, partial, bytes_);
}

// Shifts the inputs up by one rank, and then scans them.
void ScheduleBuilder::exscan() {
  if (rank_ == 0) return size_ > 1 ? send(1, kInput, bytes_) : void();
  const Place lower = call_.input == call_.output ? scratch(bytes_) : kOutput;
  receive(rank_ - 1, lower, bytes_);
  if (rank_ + 1 < size_) send(rank_ + 1, kInput, bytes_);
  wait();
  scan(lower, 1);
}

}  // namespace halyard::collective
