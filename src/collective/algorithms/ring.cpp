// Rings: each rank passes shares to the next, which moves the fewest bytes for large data.

#include <array>

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

// Allgathers among the `count` ranks from `first` on. Each starts with its part in the output.
void ScheduleBuilder::pass_round_ring(const Partition& parts, int first, int count) {
  const int place = wrap(rank_ - first);
  for (int round = 0; round + 1 < count; ++round) {
    const ByteRange coming = parts.of((place + count - round - 1) % count);
    const ByteRange going = parts.of((place + count - round) % count);
    receive(first + ((place + count - 1) % count), kOutput + coming.offset, coming.size);
    send(first + ((place + 1) % count), kOutput + going.offset, going.size);
    wait();
  }
}

// Leaves this rank's part of the result at `result`.
void ScheduleBuilder::reduce_round_ring(const Partition& parts, Place result) {
  std::size_t largest = 0;
  for (int rank = 0; rank < size_; ++rank) largest = std::max(largest, parts.of(rank).size);
  const std::array spare{scratch(largest), scratch(size_ > 2 ? largest : 0)};
  Place partial = kInput + parts.of(wrap(rank_ - 1)).offset;
  for (int round = 1; round < size_; ++round) {
    const ByteRange coming = parts.of(wrap(rank_ - round - 1));
    const Place arrival = spare.at(static_cast<std::size_t>(round - 1) % 2);
    receive(rank_ - 1, arrival, coming.size);
    send(rank_ + 1, partial, parts.of(wrap(rank_ - round)).size);
    partial = round + 1 == size_ ? result : arrival;
    combine(partial, arrival, kInput + coming.offset, coming.size);
  }
}

}  // namespace halyard::collective
