#pragma once

#include <halyard/collective/neighbourhood.hpp>
#include <span>
#include <vector>

#include "communicator/routed_edge.hpp"

namespace halyard::communicator {

/// One rank's edges, by the rank that gave them and then in the order given.
struct OwnEdges {
  std::vector<GraphEdge> incoming;
  std::vector<GraphEdge> outgoing;
};

/// A collective in which each rank gives any edges between valid ranks, and gets those that start
/// or end at itself. A rank sends a number of messages that is logarithmic in the number of ranks.
HALYARD_API OwnEdges distribute_edges(const Communicator& ranks, std::span<const GraphEdge> edges);

/// A collective that tells whether each rank lists each other as a source as often as that one
/// lists it as a destination. It compares sums of hashes, so it takes one small reduction.
HALYARD_API bool edges_match(Communicator ranks, const detail::Neighbours& own);

}  // namespace halyard::communicator
