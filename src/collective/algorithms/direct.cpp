// Algorithms in which a rank sends to all others in one round. They suit a few ranks that are far
// apart, where a round costs more than several messages.

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

// Reduces, in their order, the operands of the `count` ranks from `first` on. Those of the others
// are on their way to `arrivals`, which has room for one from each.
void ScheduleBuilder::fold(int first, int count, Place own, Place arrivals, std::size_t bytes,
                           Place result) {
  const int own_place = wrap(rank_ - first);
  const auto operand = [&](int place) {
    if (place == own_place) return own;
    return arrivals + (static_cast<std::size_t>(place - (place > own_place ? 1 : 0)) * bytes);
  };
  Place so_far = operand(0);
  for (int place = 1; place < count; ++place) {
    // In place, the result must not be written before this rank's operand has been read.
    const Place to = place + 1 == count ? result : arrivals;
    combine(to, std::exchange(so_far, to), operand(place), bytes);
  }
}

// Starts to receive an operand from each other of the `count` ranks from `first` on.
Place ScheduleBuilder::receive_operands(int first, int count, std::size_t bytes) {
  const Place arrivals = scratch(static_cast<std::size_t>(count - 1) * bytes);
  Place next = arrivals;
  for (int place = 0; place < count; ++place) {
    if (wrap(first + place) != rank_)
      receive(first + place, std::exchange(next, next + bytes), bytes);
  }
  return arrivals;
}

// Each starts with the next rank, so that they do not all send to the same one at once.
template <class Visitor>
void ScheduleBuilder::for_each_other(int first, int count, Visitor visit) {
  const int own_place = wrap(rank_ - first);
  for (int distance = 1; distance < count; ++distance) visit((own_place + distance) % count);
}

void ScheduleBuilder::barrier_directly() {
  for_each_other(0, size_, [&](int rank) { send(rank, kOutput, 0); });
  for_each_other(0, size_, [&](int rank) { receive(rank, kOutput, 0); });
}

void ScheduleBuilder::broadcast_directly() {
  if (!call_.is_root()) return receive(call_.root, kOutput, bytes_);
  for_each_other(0, size_, [&](int rank) { send(rank, kOutput, bytes_); });
}

// Like `pass_round_ring`.
void ScheduleBuilder::pass_directly(const Partition& parts, int first, int count) {
  const ByteRange own = parts.of(wrap(rank_ - first));
  for_each_other(first, count, [&](int place) {
    receive(first + place, kOutput + parts.of(place).offset, parts.of(place).size);
    send(first + place, kOutput + own.offset, own.size);
  });
}

// Leaves this rank's part of the reduction over the `count` ranks from `first` on at `result`.
void ScheduleBuilder::reduce_parts_directly(const Partition& parts, int first, int count,
                                            Place result) {
  const ByteRange own = parts.of(wrap(rank_ - first));
  const Place arrivals = receive_operands(first, count, own.size);
  for_each_other(first, count, [&](int place) {
    send(first + place, kInput + parts.of(place).offset, parts.of(place).size);
  });
  fold(first, count, kInput + own.offset, arrivals, own.size, result);
}

// With much data, the other ranks first reduce shares among themselves. So the root receives the
// size of its buffer only once.
void ScheduleBuilder::reduce_directly() {
  if (may_repeat() || !call_.reducer.commutative()) {
    if (!call_.is_root()) return send(call_.root, kInput, bytes_);
    return fold(0, size_, kInput, receive_operands(0, size_, bytes_), bytes_, kOutput);
  }
  const int others = size_ - 1;
  const Partition parts = Partition::shares(bytes_, others, call_.reducer.element_size());
  if (call_.is_root()) {
    const Place arrivals = scratch(bytes_);
    for (int place = 0; place < others; ++place)
      receive(rank_ + 1 + place, arrivals + parts.of(place).offset, parts.of(place).size);
    return combine(kOutput, kInput, arrivals, bytes_);
  }
  const std::size_t own_bytes = parts.of(wrap(rank_ - call_.root - 1)).size;
  const Place own = scratch(own_bytes);
  reduce_parts_directly(parts, call_.root + 1, others, own);
  send(call_.root, own, own_bytes);
}

void ScheduleBuilder::allreduce_directly() {
  if (!may_repeat()) {
    reduce_parts_directly(shares(), 0, size_, kOutput + shares().of(rank_).offset);
    return pass_directly(shares(), 0, size_);
  }
  const Place arrivals = receive_operands(0, size_, bytes_);
  for_each_other(0, size_, [&](int rank) { send(rank, kInput, bytes_); });
  fold(0, size_, kInput, arrivals, bytes_, kOutput);
}

}  // namespace halyard::collective
