#pragma once

#include <algorithm>
#include <cstddef>

#include "collective/call.hpp"
#include "memory/shared_segment.hpp"

namespace halyard::collective {

/// Whether every rank reads from every other.
inline bool is_all_to_all(Pattern pattern) {
  return pattern == Pattern::allgather || pattern == Pattern::alltoall ||
         pattern == Pattern::allreduce || pattern == Pattern::reduce_scatter;
}

/// Who publishes and who reads in a call among the ranks of a ring, and where the parts lie.
struct Lanes {
  /// A call whose lanes hold no more than this together takes a single step.
  static constexpr std::size_t kMostInOneStep = std::size_t{8} << 10U;

  static Lanes of(const Call& call) {
    const bool personal = call.pattern == Pattern::scatter || call.pattern == Pattern::alltoall ||
                          call.pattern == Pattern::reduce_scatter;
    const auto with = [&](bool publishes, int first_source, int end_of_sources) {
      return Lanes{publishes, personal, first_source, end_of_sources,
                   personal ? static_cast<std::size_t>(call.size) - 1 : 1};
    };
    switch (call.pattern) {
      case Pattern::broadcast:
      case Pattern::scatter:
        return with(call.is_root(), call.root, call.root + 1);
      case Pattern::reduce:
        if (call.stride != 0) return of_group(call);
        [[fallthrough]];
      case Pattern::gather:
        return with(!call.is_root(), 0, call.is_root() ? call.size : 0);
      case Pattern::permute:
        return with(call.target != kNobody && call.target != call.rank, std::max(call.source, 0),
                    call.source + 1);
      case Pattern::scan:
        return with(call.rank + 1 < call.size, 0, call.rank + 1);
      case Pattern::exscan:
        return with(call.rank + 1 < call.size, 0, call.rank);
      default:
        return with(true, 0, call.size);
    }
  }

  static Lanes of_group(const Call& call) {
    return {.publishes = !call.is_root() && (call.rank - call.root) % call.stride == 0,
            .first_source = call.root,
            .end_of_sources = call.is_root() ? call.end : 0,
            .stride = call.stride};
  }

  /// For even calls. All ranks get the same value, even if the last parts are cut short.
  static std::size_t longest_part(const Call& call) {
    if (call.pattern == Pattern::allgather ||
        (call.pattern == Pattern::gather && call.outputs.total() != 0))
      return call.outputs.of(0).size;
    return call.pattern == Pattern::reduce_scatter ? call.inputs.of(0).size : call.bytes;
  }

  static std::size_t size_in_one_step(std::size_t part) {
    return round_up(part, alignof(std::max_align_t));
  }

  /// Where the data from `rank` goes in the output.
  static ByteRange coming_from(const Call& call, int rank) {
    const bool divided = call.pattern == Pattern::gather || call.pattern == Pattern::allgather ||
                         call.pattern == Pattern::alltoall;
    return divided ? call.outputs.of(rank) : ByteRange{0, call.bytes};
  }

  /// Where the data for `rank` lies in the input.
  [[nodiscard]] ByteRange going_to(const Call& call, int rank) const {
    return personal ? call.inputs.of(rank) : ByteRange{0, call.bytes};
  }

  /// The reader's lane in a step. A publisher has no lane for itself.
  [[nodiscard]] std::size_t index(int publisher, int reader) const {
    return static_cast<std::size_t>(personal ? reader - (reader > publisher ? 1 : 0) : 0);
  }

  [[nodiscard]] bool is_source(int rank) const {
    return rank >= first_source && rank < end_of_sources;
  }

  bool publishes = false;
  /// Each reader gets a lane of its own in a step, instead of all reading the same.
  bool personal = false;
  int first_source = 0;
  int end_of_sources = 0;
  std::size_t count = 1;
  /// The distance between sources. Only a reduction has another than 1.
  int stride = 1;
};

}  // namespace halyard::collective
