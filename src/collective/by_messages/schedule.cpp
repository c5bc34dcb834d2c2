#include "collective/by_messages/schedule.hpp"

#include <array>
#include <bit>
#include <utility>

#include "memory/shared_segment.hpp"

namespace halyard::collective {
namespace {

constexpr Place kInput{Place::In::input};
constexpr Place kOutput{Place::In::output};

// Of an alltoall. More would only lengthen the queues.
constexpr int kPeersAtOnce = 8;

class Planner {
 public:
  Planner(const Call& call, const Thresholds& thresholds, Schedule& schedule)
      : call_{call},
        thresholds_{thresholds},
        schedule_{schedule},
        rank_{call.rank},
        size_{call.size},
        bytes_{call.bytes} {}

  void plan() {
    switch (call_.pattern) {
      case Pattern::barrier:
        return barrier();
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
        return reduce();
      case Pattern::allreduce:
        return allreduce();
      case Pattern::reduce_scatter:
        return reduce_scatter();
      case Pattern::scan:
        return scan(kInput, 0);
      case Pattern::exscan:
        return exscan();
    }
  }

  void wait() {
    if (std::exchange(started_, false)) add({.kind = Step::Kind::wait});
  }

 private:
  // Steps.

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

  // Shapes.

  [[nodiscard]] int wrap(int rank) const { return ((rank % size_) + size_) % size_; }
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

  [[nodiscard]] bool goes_by_tree() const {
    return !call_.uneven && size_ > 4 && bytes_ <= thresholds_.tree_block;
  }

  // A ring meets the operands in another order for each share.
  [[nodiscard]] bool reduces_by_ring(std::size_t total) const {
    return size_ > 1 && call_.reducer.commutative() && is_large(total);
  }

  [[nodiscard]] Layout shares() const {
    return Layout::shares(bytes_, size_, call_.reducer.element_size());
  }

  // Moving data.

  void barrier() {
    for (int distance = 1; distance < size_; distance *= 2) {
      receive(rank_ - distance, kOutput, 0);
      send(rank_ + distance, kOutput, 0);
      wait();
    }
  }

  void broadcast() {
    if (size_ > 2 && is_large(bytes_)) return broadcast_by_ring();
    const auto [place, reach] = node_under(call_.root);
    if (place != 0) receive(rank_ - reach, kOutput, bytes_);
    wait();
    for (int distance = reach / 2; distance > 0; distance /= 2) {
      if (place + distance < size_) send(rank_ + distance, kOutput, bytes_);
    }
  }

  // The root hands out shares, which then go round all the others.
  void broadcast_by_ring() {
    const int others = size_ - 1;
    const Layout parts = Layout::shares(bytes_, others, 1);
    if (call_.is_root()) {
      for (int i = 0; i < others; ++i) {
        send(rank_ + 1 + i, kOutput + parts.of(i).offset, parts.of(i).size);
      }
      return;
    }
    const int place = wrap(rank_ - call_.root - 1);
    receive(call_.root, kOutput + parts.of(place).offset, parts.of(place).size);
    wait();
    pass_round_ring(parts, call_.root + 1, others);
  }

  // Among the `count` ranks from `first` on, each of which has its own part in the output.
  void pass_round_ring(const Layout& parts, int first, int count) {
    const int place = wrap(rank_ - first);
    for (int round = 0; round + 1 < count; ++round) {
      const Extent coming = parts.of((place + count - round - 1) % count);
      const Extent going = parts.of((place + count - round) % count);
      receive(first + ((place + count - 1) % count), kOutput + coming.offset, coming.size);
      send(first + ((place + 1) % count), kOutput + going.offset, going.size);
      wait();
    }
  }

  void gather(const Layout& parts, Place own, std::size_t own_bytes) {
    if (!call_.is_root()) return send(call_.root, own, own_bytes);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) receive(rank, kOutput + parts.of(rank).offset, parts.of(rank).size);
    }
    copy(kOutput + parts.of(rank_).offset, own, own_bytes);
  }

  void gather_by_tree() {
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

  // Into the output, from blocks that start with this rank's.
  void copy_from_own_rank_on(Place rotated) {
    copy(kOutput + blocks(rank_), rotated, blocks(size_ - rank_));
    copy(kOutput, rotated + blocks(size_ - rank_), blocks(rank_));
  }

  void scatter(const Layout& parts, Place whole, int root) {
    if (rank_ != root) return receive(root, kOutput, bytes_);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) send(rank, whole + parts.of(rank).offset, parts.of(rank).size);
    }
    copy(kOutput, whole + parts.of(rank_).offset, bytes_);
  }

  void scatter_by_tree() {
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

  void allgather() {
    if (call_.uneven || size_ <= 3 || is_large(call_.outputs.total())) {
      copy(kOutput + call_.outputs.of(rank_).offset, kInput, bytes_);
      return pass_round_ring(call_.outputs, 0, size_);
    }
    // Bruck's algorithm: each round doubles what a rank holds.
    const Place held = scratch(blocks(size_));
    copy(held, kInput, bytes_);
    for (int distance = 1; distance < size_; distance *= 2) {
      const std::size_t bytes = blocks(std::min(distance, size_ - distance));
      receive(rank_ + distance, held + blocks(distance), bytes);
      send(rank_ - distance, held, bytes);
      wait();
    }
    copy_from_own_rank_on(held);
  }

  void alltoall() {
    // Part by part, because the gaps between them need not be memory.
    std::vector<Place>& parts = schedule_.lasting_parts;
    parts.clear();
    const Extent own = call_.outputs.of(rank_);
    for (int rank = 0; rank < size_; ++rank) {
      const Extent part = call_.inputs.of(rank);
      const bool stays = rank == rank_ && part.offset == own.offset;
      parts.push_back(stays ? kInput + part.offset : lasting_input(part.size, part.offset));
    }
    for (int distance = 1; distance < size_; ++distance) {
      const Extent coming = call_.outputs.of(wrap(rank_ - distance));
      const int to = wrap(rank_ + distance);
      receive(rank_ - distance, kOutput + coming.offset, coming.size);
      send(to, parts[static_cast<std::size_t>(to)], call_.inputs.of(to).size);
      if (distance % kPeersAtOnce == 0) wait();
    }
    copy(kOutput + own.offset, parts[static_cast<std::size_t>(rank_)], call_.inputs.of(rank_).size);
  }

  void permute() {
    if (call_.target == rank_) return copy(kOutput, kInput, bytes_);
    const Place input = call_.target == kNobody ? kInput : lasting_input(bytes_);
    if (call_.source != kNobody) receive(call_.source, kOutput, bytes_);
    if (call_.target != kNobody) send(call_.target, input, bytes_);
    if (call_.source == kNobody) add({.kind = Step::Kind::zero, .bytes = bytes_, .to = kOutput});
  }

  // Reducing.

  // Leaves this rank's part of the result at `result`.
  void reduce_round_ring(const Layout& parts, Place result) {
    std::size_t largest = 0;
    for (int rank = 0; rank < size_; ++rank) largest = std::max(largest, parts.of(rank).size);
    const std::array spare{scratch(largest), scratch(size_ > 2 ? largest : 0)};
    Place partial = kInput + parts.of(wrap(rank_ - 1)).offset;
    for (int round = 1; round < size_; ++round) {
      const Extent coming = parts.of(wrap(rank_ - round - 1));
      const Place arrival = spare.at(static_cast<std::size_t>(round - 1) % 2);
      receive(rank_ - 1, arrival, coming.size);
      send(rank_ + 1, partial, parts.of(wrap(rank_ - round)).size);
      partial = round + 1 == size_ ? result : arrival;
      combine(partial, arrival, kInput + coming.offset, coming.size);
    }
  }

  // Returns where the root has the result. Under root 0, operands meet in the order of the ranks.
  Place reduce_by_tree(int root, std::size_t bytes, bool into_output) {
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

  void reduce() {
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

  void allreduce() {
    if (!reduces_by_ring(bytes_)) return allreduce_by_doubling();
    reduce_round_ring(shares(), kOutput + shares().of(rank_).offset);
    pass_round_ring(shares(), 0, size_);
  }

  // Both of a pair compute the same expression, and so get the same bits. Beyond a power of two,
  // the first ranks pair up beforehand, and the odd one of each pair stands for both.
  void allreduce_by_doubling() {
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

  void reduce_scatter() {
    // Uneven ranks might disagree on the total, and yet must take the same way.
    const bool by_ring = call_.uneven || size_ <= 3 || is_large(call_.inputs.total());
    if (by_ring && size_ > 1 && call_.reducer.commutative()) {
      return reduce_round_ring(call_.inputs, kOutput);
    }
    scatter(call_.inputs, reduce_by_tree(0, call_.inputs.total(), false), 0);
  }

  // Over the ranks from `first` on, starting from `partial`.
  void scan(Place partial, int first) {
    const Place arrival = scratch(rank_ > first ? bytes_ : 0);
    for (int distance = 1; distance < size_ - first; distance *= 2) {
      const bool has_lower = rank_ - distance >= first;
      if (has_lower) receive(rank_ - distance, arrival, bytes_);
      if (rank_ + distance < size_) send(rank_ + distance, partial, bytes_);
      if (has_lower) combine(kOutput, arrival, std::exchange(partial, kOutput), bytes_);
    }
    copy(kOutput, partial, bytes_);
  }

  // A scan of the inputs, moved up by one rank.
  void exscan() {
    if (rank_ == 0) return size_ > 1 ? send(1, kInput, bytes_) : void();
    const Place lower = call_.input == call_.output ? scratch(bytes_) : kOutput;
    receive(rank_ - 1, lower, bytes_);
    if (rank_ + 1 < size_) send(rank_ + 1, kInput, bytes_);
    wait();
    scan(lower, 1);
  }

  const Call& call_;
  const Thresholds& thresholds_;
  Schedule& schedule_;
  int rank_;
  int size_;
  std::size_t bytes_;
  bool started_ = false;
};

}  // namespace

void Schedule::plan(const Call& call, const Thresholds& thresholds) {
  steps.clear();
  scratch_bytes = 0;
  Planner planner{call, thresholds, *this};
  planner.plan();
  planner.wait();
}

}  // namespace halyard::collective
