#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "collective/algorithms/schedule.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

/// Writes one rank's steps for a call. Each family of algorithms has a file.
class ScheduleBuilder {
 public:
  ScheduleBuilder(const Call& call, const Thresholds& thresholds, Schedule& schedule)
      : call_{call},
        thresholds_{thresholds},
        schedule_{schedule},
        rank_{call.rank},
        size_{call.size},
        bytes_{call.bytes} {}

  void plan();

  void wait() {
    if (std::exchange(started_, false)) add({.kind = Step::Kind::wait});
  }

 private:
  static constexpr Place kInput{Place::In::input};
  static constexpr Place kOutput{Place::In::output};

  // schedule.cpp
  void broadcast();
  void allgather();
  void pass_parts(const Partition& parts, int first, int count);
  void broadcast_in_shares();
  void reduce();
  void allreduce();
  void reduce_scatter();

  // tree.cpp
  void broadcast_by_tree();
  void gather_by_tree();
  void scatter_by_tree();
  Place reduce_by_tree(int root, std::size_t bytes, bool into_output);

  // ring.cpp
  void pass_round_ring(const Partition& parts, int first, int count);
  void reduce_round_ring(const Partition& parts, Place result);

  // doubling.cpp
  void barrier();
  void allgather_by_bruck();
  void reduce_scatter_by_halving();
  void allreduce_by_doubling();
  void scan(Place partial, int first);
  void exscan();

  // direct.cpp
  void fold(int first, int count, Place own, Place arrivals, std::size_t bytes, Place result);
  Place receive_operands(int first, int count, std::size_t bytes);
  template <class Visitor>
  void for_each_other(int first, int count, Visitor visit);
  void barrier_directly();
  void broadcast_directly();
  void pass_directly(const Partition& parts, int first, int count);
  void reduce_parts_directly(const Partition& parts, int first, int count, Place result);
  void reduce_directly();
  void allreduce_directly();

  // pairwise.cpp
  void gather(const Partition& parts, Place own, std::size_t own_bytes);
  void scatter(const Partition& parts, Place whole, int root);
  void alltoall();
  void permute();

  void add(const Step& step) { schedule_.steps.push_back(step); }

  void send(int peer, Place from, std::size_t bytes) {
    add({.kind = Step::Kind::send, .peer = wrap(peer), .bytes = bytes, .from = from});
    started_ = true;
  }

  void receive(int peer, Place to, std::size_t bytes) {
    add({.kind = Step::Kind::receive, .peer = wrap(peer), .bytes = bytes, .to = to});
    started_ = true;
  }

  void copy(Place to, Place from, std::size_t bytes) {
    if (to != from) add({.kind = Step::Kind::copy, .bytes = bytes, .to = to, .from = from});
  }

  void combine(Place to, Place left, Place right, std::size_t bytes) {
    wait();
    add({.kind = Step::Kind::reduce, .bytes = bytes, .to = to, .from = left, .right = right});
  }

  Place scratch(std::size_t bytes) {
    const Place place{Place::In::scratch, schedule_.scratch_bytes};
    schedule_.scratch_bytes += round_up(bytes, 64);
    return place;
  }

  // The input, or a copy of it where receives would overwrite it before it is sent.
  Place lasting_input(std::size_t bytes, std::size_t offset = 0) {
    if (call_.input != call_.output) return kInput + offset;
    const Place saved = scratch(bytes);
    copy(saved, kInput + offset, bytes);
    return saved;
  }

  // Copies blocks that start with this rank's into the output, in rank order.
  void copy_from_own_rank_on(Place rotated) {
    const std::size_t lower = call_.outputs.of(rank_).offset;
    const std::size_t rest = call_.outputs.total() - lower;
    copy(kOutput + lower, rotated, rest);
    copy(kOutput, rotated + rest, lower);
  }

  // Where a rank's part starts if the parts follow each other, and rank 0's follows the last again.
  [[nodiscard]] std::size_t cyclic_offset(const Partition& parts, int rank) const {
    return (static_cast<std::size_t>(rank / size_) * parts.total()) + parts.of(rank % size_).offset;
  }

  [[nodiscard]] int wrap(int rank) const {
    if (rank >= 0 && rank < size_) return rank;  // A division takes longer than the rest of a step.
    return ((rank % size_) + size_) % size_;
  }
  [[nodiscard]] std::size_t blocks(int count) const {
    return static_cast<std::size_t>(count) * bytes_;
  }

  /// A node of a binomial tree. Its subtree is the `reach` ranks from itself on, as far as they
  /// exist, and its children are at each smaller power of two.
  struct Node {
    int place;  // The distance from the root.
    int reach;
  };

  [[nodiscard]] Node node_under(int root) const {
    const auto place = static_cast<unsigned>(wrap(rank_ - root));
    const unsigned reach =
        place == 0 ? std::bit_ceil(static_cast<unsigned>(size_)) : place & (~place + 1);
    return {static_cast<int>(place), static_cast<int>(reach)};
  }

  [[nodiscard]] int subtree(int place, int reach) const { return std::min(reach, size_ - place); }

  [[nodiscard]] bool is_large(std::size_t total) const {
    return total / static_cast<std::size_t>(size_) >= thresholds_.ring_share;
  }

  [[nodiscard]] bool goes_directly() const { return size_ > 1 && size_ <= thresholds_.most_direct; }
  /// Whether sending the whole buffer to each rank costs less than a second round would.
  [[nodiscard]] bool may_repeat() const { return blocks(size_ - 2) <= thresholds_.most_repeated; }

  [[nodiscard]] bool goes_by_tree() const {
    return !call_.uneven && size_ > 4 && bytes_ <= thresholds_.tree_block;
  }

  // A ring reduces each share in a different order of ranks, so the operator must commute.
  [[nodiscard]] bool reduces_by_ring(std::size_t total) const {
    return size_ > 1 && call_.reducer.commutative() && is_large(total);
  }

  [[nodiscard]] Partition shares() const {
    return Partition::shares(bytes_, size_, call_.reducer.element_size());
  }

  const Call& call_;
  const Thresholds& thresholds_;
  Schedule& schedule_;
  int rank_;
  int size_;
  std::size_t bytes_;
  bool started_ = false;
};

}  // namespace halyard::collective
