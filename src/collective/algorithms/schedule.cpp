// Chooses the algorithm for a call.

#include "collective/algorithms/schedule.hpp"

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

void ScheduleBuilder::plan() {
  switch (call_.pattern) {
    case Pattern::barrier:
      return goes_directly() ? barrier_directly() : barrier();
    case Pattern::broadcast:
      return broadcast();
    case Pattern::gather:
      return goes_by_tree() ? gather_by_tree() : gather(call_.outputs, kInput, bytes_);
    case Pattern::scatter:
      return goes_by_tree() ? scatter_by_tree() : scatter(call_.inputs, kInput, call_.root);
    case Pattern::allgather:
      return allgather();
    case Pattern::alltoall:
      return alltoall();
    case Pattern::permute:
      return permute();
    case Pattern::reduce:
      return goes_directly() ? reduce_directly() : reduce();
    case Pattern::allreduce:
      return goes_directly() ? allreduce_directly() : allreduce();
    case Pattern::reduce_scatter:
      return reduce_scatter();
    case Pattern::scan:
      return scan(kInput, 0);
    case Pattern::exscan:
      return exscan();
  }
}

void ScheduleBuilder::broadcast() {
  if (goes_directly()) return may_repeat() ? broadcast_directly() : broadcast_in_shares();
  size_ > 2 && is_large(bytes_) ? broadcast_in_shares() : broadcast_by_tree();
}

// The root scatters shares, and the other ranks allgather them.
void ScheduleBuilder::broadcast_in_shares() {
  const int others = size_ - 1;
  const Partition parts = Partition::shares(bytes_, others, 1);
  if (call_.is_root()) {
    for (int i = 0; i < others; ++i) {
      send(rank_ + 1 + i, kOutput + parts.of(i).offset, parts.of(i).size);
    }
    return;
  }
  const int place = wrap(rank_ - call_.root - 1);
  receive(call_.root, kOutput + parts.of(place).offset, parts.of(place).size);
  wait();
  pass_parts(parts, call_.root + 1, others);
}

void ScheduleBuilder::pass_parts(const Partition& parts, int first, int count) {
  goes_directly() ? pass_directly(parts, first, count) : pass_round_ring(parts, first, count);
}

void ScheduleBuilder::allgather() {
  if (!goes_directly() && !call_.uneven && size_ > 3 && !is_large(call_.outputs.total()))
    return allgather_by_bruck();
  copy(kOutput + call_.outputs.of(rank_).offset, kInput, bytes_);
  pass_parts(call_.outputs, 0, size_);
}

void ScheduleBuilder::reduce() {
  if (size_ > 2 && reduces_by_ring(bytes_)) {
    const std::size_t own_bytes = shares().of(rank_).size;
    const Place own = call_.is_root() ? kOutput + shares().of(rank_).offset : scratch(own_bytes);
    reduce_round_ring(shares(), own);
    return gather(shares(), own, own_bytes);
  }
  const int top = call_.reducer.commutative() ? call_.root : 0;
  const Place result = reduce_by_tree(top, bytes_, call_.is_root());
  if (rank_ == top)
    return top == call_.root ? copy(kOutput, result, bytes_) : send(call_.root, result, bytes_);
  if (call_.is_root()) receive(top, kOutput, bytes_);
}

void ScheduleBuilder::allreduce() {
  if (!reduces_by_ring(bytes_)) return allreduce_by_doubling();
  reduce_round_ring(shares(), kOutput + shares().of(rank_).offset);
  pass_round_ring(shares(), 0, size_);
}

void ScheduleBuilder::reduce_scatter() {
  if (goes_directly()) return reduce_parts_directly(call_.inputs, 0, size_, kOutput);
  // In an uneven call the ranks may disagree on the total, so it must not decide the algorithm.
  const bool by_ring = call_.uneven || size_ <= 3 || is_large(call_.inputs.total());
  if (by_ring && size_ > 1 && call_.reducer.commutative()) {
    return reduce_round_ring(call_.inputs, kOutput);
  }
  if (thresholds_.halves_short_parts && call_.reducer.commutative() && !by_ring)
    return reduce_scatter_by_halving();
  scatter(call_.inputs, reduce_by_tree(0, call_.inputs.total(), false), 0);
}

void Schedule::plan(const Call& call, const Thresholds& thresholds) {
  steps.clear();
  scratch_bytes = 0;
  ScheduleBuilder builder{call, thresholds, *this};
  builder.plan();
  builder.wait();
}

}  // namespace halyard::collective
