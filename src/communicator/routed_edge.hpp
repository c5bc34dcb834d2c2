#pragma once

#include <algorithm>
#include <cstdint>

namespace halyard::communicator {

struct GraphEdge {
  int source = 0;
  int destination = 0;
  int weight = 0;
};

/// An edge on its way to one of its ends. In each round it moves on by one bit of the distance,
/// the lowest first.
struct RoutedEdge {
  [[nodiscard]] int target() const { return is_for_source != 0 ? edge.source : edge.destination; }
  [[nodiscard]] std::int64_t distance_from(int rank, std::int64_t size) const {
    return (size + target() - rank) % size;
  }

  /// Whether a peer may send it to `rank` in the round that moves edges by `step` ranks.
  [[nodiscard]] bool may_arrive_at(int rank, std::int64_t size, std::int64_t step) const {
    const auto [low, high] = std::minmax({edge.source, edge.destination, origin});
    return low >= 0 && high < size && edge.weight >= 0 &&
           distance_from(rank, size) % (2 * step) == 0;
  }

  GraphEdge edge;
  int origin = 0;
  int is_for_source = 0;
};

}  // namespace halyard::communicator
