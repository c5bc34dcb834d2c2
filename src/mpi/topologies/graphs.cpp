// Graph and distributed graph topologies. Ranks are never reordered.

#include <algorithm>
#include <utility>

#include "communicator/graph_edges.hpp"
#include "mpi/arguments.hpp"
#include "mpi/entry.hpp"
#include "mpi/info.hpp"
#include "mpi/topologies/topology.hpp"

namespace halyard::mpi {
namespace {

/// Copies as many as there is room for.
void put_front(std::span<const int> values, int room, int* array) {
  const MPI_Count count =
      std::min<MPI_Count>(checked_count(room, "the room", MPI_ERR_ARG), std::ssize(values));
  std::ranges::copy(values.first(static_cast<std::size_t>(count)), array_of(array, count).begin());
}

std::span<const int> neighbours_of_node(const Graph& graph, int node) {
  const auto index = static_cast<std::size_t>(node);
  const int start = node == 0 ? 0 : graph.ends[index - 1];
  return {graph.edges.begin() + start, graph.edges.begin() + graph.ends[index]};
}

Graph read_graph(const Comm& comm, int nodes, const int* ends, const int* edges) {
  if (nodes > comm.size) fail(MPI_ERR_ARG, "the graph has more than the ", comm.size, " ranks");
  const std::span all_ends = array_of(ends, nodes);
  int count = 0;
  for (const int end : all_ends) {
    if (end < count) fail(MPI_ERR_ARG, "the index falls from ", count, " to ", end);
    count = end;
  }
  const std::span all_edges = array_of(edges, count);
  for (const int node : all_edges) check_rank(node, nodes, "the end of an edge");
  return {{all_ends.begin(), all_ends.end()}, {all_edges.begin(), all_edges.end()}};
}

void Graph_map(MPI_Comm handle, int nodes, const int* ends, const int* edges, int* rank) {
  const Comm& comm = intra_comm_of(handle);
  read_graph(comm, nodes, ends, edges);
  at(rank) = comm.rank < nodes ? comm.rank : MPI_UNDEFINED;
}

void Graph_create(MPI_Comm handle, int nodes, const int* ends, const int* edges, int /*reorder*/,
                  MPI_Comm* made) {
  Comm& parent = intra_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  Graph graph = read_graph(parent, nodes, ends, edges);
  const bool is_node = parent.rank < nodes;
  const std::span listed =
      is_node ? neighbours_of_node(graph, parent.rank) : std::span<const int>{};
  const std::vector<int> own{listed.begin(), listed.end()};
  const bool edges_match = communicator::edges_match(parent.native, {own, own});
  *made = split(parent, is_node ? 0 : MPI_UNDEFINED, 0);
  if (!is_node) return;
  Comm& comm = comm_of(*made);
  comm.topology = std::make_shared<Topology>(std::move(graph), detail::Neighbours{own, own},
                                             edges_match && comm.size == nodes);
}

const Graph& graph_of(MPI_Comm comm) { return shape_of<Graph>(comm, "graph"); }

void Graphdims_get(MPI_Comm comm, int* nodes, int* edges) {
  put_count(nodes, std::ssize(graph_of(comm).ends));
  put_count(edges, std::ssize(graph_of(comm).edges));
}

void Graph_get(MPI_Comm comm, int room_for_ends, int room_for_edges, int* ends, int* edges) {
  put_front(graph_of(comm).ends, room_for_ends, ends);
  put_front(graph_of(comm).edges, room_for_edges, edges);
}

std::span<const int> neighbours_of_rank(MPI_Comm comm, int rank) {
  const Graph& graph = graph_of(comm);
  check_rank(rank, comm_of(comm).size, "the rank");
  return neighbours_of_node(graph, rank);
}

void Graph_neighbors_count(MPI_Comm comm, int rank, int* count) {
  put_count(count, std::ssize(neighbours_of_rank(comm, rank)));
}

void Graph_neighbors(MPI_Comm comm, int rank, int room, int* neighbours) {
  put_front(neighbours_of_rank(comm, rank), room, neighbours);
}

std::vector<int> read_neighbours(const Comm& comm, const int* ranks, int count, const char* role) {
  const std::span all = array_of(ranks, count);
  for (const int rank : all) {
    if (rank != MPI_PROC_NULL) check_rank(rank, comm.size, role);
  }
  return {all.begin(), all.end()};
}

/// Empty for MPI_UNWEIGHTED.
std::vector<int> read_weights(const int* weights, MPI_Count count) {
  if (weights == MPI_UNWEIGHTED) return {};
  if (weights == MPI_WEIGHTS_EMPTY && count != 0)
    fail(MPI_ERR_ARG, "MPI_WEIGHTS_EMPTY is given for ", count, " edges");
  const std::span all = array_of(weights, count);
  for (const int weight : all) checked_count(weight, "a weight", MPI_ERR_ARG);
  return {all.begin(), all.end()};
}

MPI_Comm with_distributed_graph(Comm& parent, DistributedGraph graph, detail::Neighbours neighbours,
                                bool edges_match) {
  auto topology = std::make_shared<Topology>(std::move(graph), std::move(neighbours), edges_match);
  MPI_Comm made = split(parent, 0, 0);
  comm_of(made).topology = std::move(topology);
  return made;
}

void Dist_graph_create_adjacent(MPI_Comm handle, int in_degree, const int* sources,
                                const int* source_weights, int out_degree, const int* destinations,
                                const int* destination_weights, MPI_Info info, int /*reorder*/,
                                MPI_Comm* made) {
  Comm& parent = intra_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  check_info(info);
  detail::Neighbours neighbours{read_neighbours(parent, sources, in_degree, "a source"),
                                read_neighbours(parent, destinations, out_degree, "a destination")};
  DistributedGraph graph{source_weights != MPI_UNWEIGHTED && destination_weights != MPI_UNWEIGHTED,
                         read_weights(source_weights, in_degree),
                         read_weights(destination_weights, out_degree)};
  if (!graph.is_weighted && !(graph.source_weights.empty() && graph.destination_weights.empty()))
    fail(MPI_ERR_ARG, "only the sources or only the destinations are MPI_UNWEIGHTED");
  // Lists that do not fit fail only an exchange: some programs make such a graph just to query it.
  const bool edges_match = communicator::edges_match(parent.native, neighbours);
  *made = with_distributed_graph(parent, std::move(graph), std::move(neighbours), edges_match);
}

std::vector<communicator::GraphEdge> read_edges(const Comm& comm, std::span<const int> sources,
                                                const int* degrees, const int* destinations,
                                                const int* weights) {
  MPI_Count count = 0;
  for (const int degree : array_of(degrees, std::ssize(sources)))
    count += checked_count(degree, "a degree", MPI_ERR_ARG);
  const std::span ends = array_of(destinations, count);
  const std::vector<int> all_weights = read_weights(weights, count);
  std::vector<communicator::GraphEdge> edges;
  edges.reserve(ends.size());
  for (const int source : sources) {
    check_rank(source, comm.size, "a source");
    for (int left = *degrees++; left != 0; --left) {
      const std::size_t index = edges.size();
      check_rank(ends[index], comm.size, "a destination");
      edges.push_back({source, ends[index], all_weights.empty() ? 1 : all_weights[index]});
    }
  }
  return edges;
}

void Dist_graph_create(MPI_Comm handle, int count, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, MPI_Info info, int /*reorder*/,
                       MPI_Comm* made) {
  Comm& parent = intra_comm_of(handle);
  at(made) = MPI_COMM_NULL;
  check_info(info);
  const communicator::OwnEdges own = communicator::distribute_edges(
      parent.native, read_edges(parent, array_of(sources, count), degrees, destinations, weights));
  DistributedGraph graph{.is_weighted = weights != MPI_UNWEIGHTED};
  detail::Neighbours neighbours;
  for (const communicator::GraphEdge& edge : own.incoming) {
    neighbours.sources.push_back(edge.source);
    graph.source_weights.push_back(edge.weight);
  }
  for (const communicator::GraphEdge& edge : own.outgoing) {
    neighbours.destinations.push_back(edge.destination);
    graph.destination_weights.push_back(edge.weight);
  }
  *made = with_distributed_graph(parent, std::move(graph), std::move(neighbours), true);
}

const DistributedGraph& distributed_graph_of(MPI_Comm comm) {
  return shape_of<DistributedGraph>(comm, "distributed graph");
}

void Dist_graph_neighbors_count(MPI_Comm comm, int* in_degree, int* out_degree, int* is_weighted) {
  put_flag(is_weighted, distributed_graph_of(comm).is_weighted);
  const detail::Neighbours& neighbours = comm_of(comm).topology->neighbours;
  put_count(in_degree, std::ssize(neighbours.sources));
  put_count(out_degree, std::ssize(neighbours.destinations));
}

void Dist_graph_neighbors(MPI_Comm comm, int room_for_sources, int* sources, int* source_weights,
                          int room_for_destinations, int* destinations, int* destination_weights) {
  const DistributedGraph& graph = distributed_graph_of(comm);
  const detail::Neighbours& neighbours = comm_of(comm).topology->neighbours;
  put_front(neighbours.sources, room_for_sources, sources);
  put_front(neighbours.destinations, room_for_destinations, destinations);
  const auto is_wanted = [&](const int* weights) {
    return graph.is_weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
  };
  if (is_wanted(source_weights)) put_front(graph.source_weights, room_for_sources, source_weights);
  if (is_wanted(destination_weights))
    put_front(graph.destination_weights, room_for_destinations, destination_weights);
}

}  // namespace
}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_GRAPHS)
