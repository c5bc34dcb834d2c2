#pragma once

#include <cstring>
#include <utility>

#include "collective/on_node/lanes.hpp"
#include "collective/on_node/ring.hpp"
#include "memory/copy.hpp"

namespace halyard::collective {

/// A small call, run on its caller's stack. The other ranks cannot tell it from a `NodeRun`, which
/// takes over if they are late.
class OneStep {
 public:
  OneStep(Ring& ring, const Call& call)
      : ring_{ring},
        call_{call},
        lanes_{Lanes::of(call)},
        lane_size_{Lanes::size_in_one_step(Lanes::longest_part(call))},
        next_source_{lanes_.first_source} {}

  [[nodiscard]] bool can_start() const {
    const bool is_plain = !call_.uneven && call_.device == nullptr &&
                          call_.pattern != Pattern::permute && call_.reducer.is_built_in();
    // The result of the first ranks would overwrite this one's operand.
    const bool needs_scratch =
        call_.reduces() && call_.rank > 1 && !has_published_own() && own_part() == call_.output;
    return is_plain && !needs_scratch &&
           Lanes::longest_part(call_) * lanes_.count <= Lanes::kMostInOneStep &&
           ring_.blocker(lanes_.count * lane_size_, lanes_.publishes) == kNobody;
  }

  void publish(const Seal& seal) const {
    std::byte* lane = ring_.open(lanes_.count * lane_size_);
    if (!lanes_.publishes) return;
    if (!lanes_.personal) copy_bytes(lane, call_.input, call_.bytes);
    for (int rank = 0; lanes_.personal && rank < call_.size; ++rank) {
      if (rank == call_.rank) continue;
      const Extent part = lanes_.going_to(call_, rank);
      copy_bytes(std::exchange(lane, lane + lane_size_), call_.input + part.offset, part.size);
    }
    ring_.publish(seal, 0);
  }

  /// Never true if a source has made another call.
  bool has_all_sources(const Seal& seal) {
    for (; next_source_ < lanes_.end_of_sources; ++next_source_) {
      if (next_source_ == call_.rank) continue;
      const Ring::Cell* cell = ring_.cell_of(next_source_);
      if (cell == nullptr || std::memcmp(&cell->seal, &seal, sizeof seal) != 0) return false;
    }
    return true;
  }

  void finish() const {
    if (call_.reduces()) {
      reduce_parts();
    } else if (call_.pattern != Pattern::barrier) {
      copy_parts();
    }
    ring_.finish();
  }

 private:
  [[nodiscard]] bool has_published_own() const { return lanes_.publishes && !lanes_.personal; }

  [[nodiscard]] const std::byte* own_part() const {
    return call_.input + lanes_.going_to(call_, call_.rank).offset;
  }

  [[nodiscard]] const std::byte* lane_from(int rank) const {
    return ring_.payload_of(rank) + (lanes_.index(rank, call_.rank) * lane_size_);
  }

  void copy_parts() const {
    for (int rank = lanes_.first_source; rank < lanes_.end_of_sources; ++rank) {
      const Extent part = Lanes::coming_from(call_, rank);
      const std::byte* from = rank == call_.rank ? own_part() : lane_from(rank);
      if (from != call_.output + part.offset)
        copy_bytes(call_.output + part.offset, from, part.size);
    }
  }

  void reduce_parts() const {
    if (lanes_.end_of_sources == 0) return;
    const bool reads_own_lane = call_.rank > 1 && has_published_own();
    const auto operand = [&](int rank) {
      return rank == call_.rank && !reads_own_lane ? own_part() : lane_from(rank);
    };
    const std::byte* so_far = operand(0);
    for (int rank = 1; rank < lanes_.end_of_sources; ++rank)
      call_.reducer(call_.output, std::exchange(so_far, call_.output), operand(rank), call_.bytes);
    if (so_far != call_.output) copy_bytes(call_.output, so_far, call_.bytes);
  }

  Ring& ring_;
  const Call& call_;
  Lanes lanes_;
  std::size_t lane_size_;
  int next_source_;
};

}  // namespace halyard::collective
