// Algorithms that send each part straight to its rank.

#include "collective/algorithms/builder.hpp"

namespace halyard::collective {

// How many peers an alltoall exchanges with at once. More would only lengthen the queues.
constexpr int kPeersAtOnce = 8;

void ScheduleBuilder::gather(const Partition& parts, Place own, std::size_t own_bytes) {
  if (!call_.is_root()) return send(call_.root, own, own_bytes);
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) receive(rank, kOutput + parts.of(rank).offset, parts.of(rank).size);
  }
  copy(kOutput + parts.of(rank_).offset, own, own_bytes);
}

void ScheduleBuilder::scatter(const Partition& parts, Place whole, int root) {
  if (rank_ != root) return receive(root, kOutput, bytes_);
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) send(rank, whole + parts.of(rank).offset, parts.of(rank).size);
  }
  copy(kOutput, whole + parts.of(rank_).offset, bytes_);
}

void ScheduleBuilder::alltoall() {
  // An in-place input is saved part by part, because the gaps between parts may be unmapped.
  std::vector<Place>& parts = schedule_.lasting_parts;
  parts.clear();
  const ByteRange own = call_.outputs.of(rank_);
  for (int rank = 0; rank < size_; ++rank) {
    const ByteRange part = call_.inputs.of(rank);
    const bool stays = rank == rank_ && part.offset == own.offset;
    parts.push_back(stays ? kInput + part.offset : lasting_input(part.size, part.offset));
  }
  for (int distance = 1; distance < size_; ++distance) {
    const ByteRange coming = call_.outputs.of(wrap(rank_ - distance));
    const int to = wrap(rank_ + distance);
    receive(rank_ - distance, kOutput + coming.offset, coming.size);
    send(to, parts[static_cast<std::size_t>(to)], call_.inputs.of(to).size);
    if (distance % kPeersAtOnce == 0) wait();
  }
  copy(kOutput + own.offset, parts[static_cast<std::size_t>(rank_)], call_.inputs.of(rank_).size);
}

void ScheduleBuilder::permute() {
  if (call_.target == rank_) return copy(kOutput, kInput, bytes_);
  const Place input = call_.target == kNobody ? kInput : lasting_input(bytes_);
  if (call_.source != kNobody) receive(call_.source, kOutput, bytes_);
  if (call_.target != kNobody) send(call_.target, input, bytes_);
  if (call_.source == kNobody) add({.kind = Step::Kind::zero, .bytes = bytes_, .to = kOutput});
}

}  // namespace halyard::collective
