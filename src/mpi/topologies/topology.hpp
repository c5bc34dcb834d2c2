#pragma once

#include <halyard/collective/neighbourhood.hpp>
#include <utility>
#include <variant>
#include <vector>

#include "mpi/communicators/communicator.hpp"

namespace halyard::mpi {

struct Axis {
  int length = 1;
  bool is_periodic = false;
};

using Grid = std::vector<Axis>;

/// A graph that every rank knows whole.
struct Graph {
  /// Where each node's neighbours end in `edges`.
  std::vector<int> ends;
  std::vector<int> edges;
};

/// What a distributed graph has besides this rank's neighbours.
struct DistributedGraph {
  bool is_weighted = false;
  std::vector<int> source_weights{};
  std::vector<int> destination_weights{};
};

struct Topology {
  using Shape = std::variant<Grid, Graph, DistributedGraph>;

  Topology(Shape its_shape, detail::Neighbours its_neighbours, bool its_edges_match)
      : shape{std::move(its_shape)},
        neighbours{std::move(its_neighbours)},
        edges_match{its_edges_match} {}

  [[nodiscard]] int kind() const {
    if (std::holds_alternative<Grid>(shape)) return MPI_CART;
    return std::holds_alternative<Graph>(shape) ? MPI_GRAPH : MPI_DIST_GRAPH;
  }

  /// The block of the program's input that goes to `neighbours.destinations[index]`. On each axis
  /// of a grid, what is sent forwards must arrive as the block from behind, even if one rank is the
  /// neighbour on both sides. So it is sent first, though it is the second block.
  [[nodiscard]] std::size_t block_for(std::size_t index) const {
    return std::holds_alternative<Grid>(shape) ? index ^ 1U : index;
  }

  Shape shape;
  detail::Neighbours neighbours;
  /// All ranks' neighbours fit together. If not, an exchange would wait for ever.
  bool edges_match;
};

/// Throws unless the communicator's topology is of that kind, which `name` is for the error.
template <class Shape>
const Shape& shape_of(MPI_Comm handle, const char* name) {
  const Topology* topology = comm_of(handle).topology.get();
  const Shape* shape = topology == nullptr ? nullptr : std::get_if<Shape>(&topology->shape);
  if (shape == nullptr) fail(MPI_ERR_TOPOLOGY, "the communicator has no ", name, " topology");
  return *shape;
}

}  // namespace halyard::mpi
