#pragma once

#include <halyard/collective/communicator.hpp>
#include <span>
#include <vector>

namespace halyard::communicator {

struct GraphEdge {
  int source = 0;
  int destination = 0;
  int weight = 0;
};

/// One rank's edges, by the rank that gave them and then in the order given.
struct OwnEdges {
  std::vector<GraphEdge> incoming;
  std::vector<GraphEdge> outgoing;
};

/// A collective in which each rank gives any edges between valid ranks, and gets those that start
/// or end at itself. A rank sends a number of messages that is logarithmic in the number of ranks.
HALYARD_API OwnEdges distribute_edges(const Communicator& ranks, std::span<const GraphEdge> edges);

}  // namespace halyard::communicator
