// Binomial trees: few rounds for a collective with a root.

#include <utility>

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

void ScheduleBuilder::broadcast_by_tree() {
  const auto [place, reach] = node_under(call_.root);
  if (place != 0) receive(rank_ - reach, kOutput, bytes_);
  wait();
  for (int distance = reach / 2; distance > 0; distance /= 2) {
    if (place + distance < size_) send(rank_ + distance, kOutput, bytes_);
  }
}

void ScheduleBuilder::gather_by_tree() {
  const auto [place, reach] = node_under(call_.root);
  const std::size_t held = blocks(subtree(place, reach));
  const Place gathered = scratch(held);
  for (int distance = 1; distance < subtree(place, reach); distance *= 2) {
    receive(rank_ + distance, gathered + blocks(distance),
            blocks(subtree(place + distance, distance)));
  }
  copy(gathered, kInput, bytes_);
  wait();
  if (place != 0) return send(rank_ - reach, gathered, held);
  copy_from_own_rank_on(gathered);
}

void ScheduleBuilder::scatter_by_tree() {
  const auto [place, reach] = node_under(call_.root);
  const Place held = scratch(blocks(subtree(place, reach)));
  if (place == 0) {
    copy(held, kInput + blocks(rank_), blocks(size_ - rank_));
    copy(held + blocks(size_ - rank_), kInput, blocks(rank_));
  } else {
    receive(rank_ - reach, held, blocks(subtree(place, reach)));
    wait();
  }
  for (int distance = reach / 2; distance > 0; distance /= 2) {
    if (place + distance >= size_) continue;
    send(rank_ + distance, held + blocks(distance), blocks(subtree(place + distance, distance)));
  }
  copy(kOutput, place == 0 ? kInput + blocks(rank_) : held, bytes_);
}

// Returns where the root has the result. Under root 0, operands meet in the order of the ranks.
Place ScheduleBuilder::reduce_by_tree(int root, std::size_t bytes, bool into_output) {
  const auto [place, reach] = node_under(root);
  Place partial = kInput;
  if (subtree(place, reach) > 1) {
    const Place arrival = scratch(bytes);
    const Place result = into_output ? kOutput : scratch(bytes);
    for (int distance = 1; distance < subtree(place, reach); distance *= 2) {
      receive(rank_ + distance, arrival, bytes);
      combine(result, std::exchange(partial, result), arrival, bytes);
    }
  }
  if (place != 0) send(rank_ - reach, partial, bytes);
  wait();
  return partial;
}

}  // namespace halyard::collective
