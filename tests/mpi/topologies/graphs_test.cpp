#include <algorithm>

#include "mpi/harness.hpp"

namespace test {
namespace {

int topology_of(MPI_Comm comm) {
  int kind = -1;
  MPI_Topo_test(comm, &kind);
  return kind;
}

MPI_CASE(a_graph_gives_back_its_edges_and_leaves_out_other_ranks) {
  // A star around node 0, which also has an edge to itself.
  const int nodes = std::max(1, ranks - 1);
  const Ints ends = counting(nodes, nodes);
  Ints edges = counting(nodes);
  edges.resize(static_cast<std::size_t>(ends.back()), 0);
  int mapped = -1;
  MPI_Graph_map(MPI_COMM_WORLD, nodes, ends.data(), edges.data(), &mapped);
  EXPECT(mapped == (rank < nodes ? rank : MPI_UNDEFINED));
  MPI_Comm star = MPI_COMM_NULL;
  MPI_Graph_create(MPI_COMM_WORLD, nodes, ends.data(), edges.data(), 0, &star);
  EXPECT((star == MPI_COMM_NULL) == (rank >= nodes));
  if (star == MPI_COMM_NULL) return;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(star, &copy);
  MPI_Comm_free(&star);
  EXPECT(topology_of(copy) == MPI_GRAPH);

  int node_count = 0;
  int edge_count = 0;
  MPI_Graphdims_get(copy, &node_count, &edge_count);
  EXPECT(node_count == nodes && edge_count == ends.back());
  Ints found_ends(ends.size());
  Ints found_edges(edges.size());
  MPI_Graph_get(copy, node_count, edge_count, found_ends.data(), found_edges.data());
  EXPECT(found_ends == ends && found_edges == edges);
  int degree = 0;
  MPI_Graph_neighbors_count(copy, rank, &degree);
  Ints neighbours(static_cast<std::size_t>(degree), -1);
  MPI_Graph_neighbors(copy, rank, degree, neighbours.data());
  EXPECT(neighbours == counting(rank == 0 ? nodes : 1));

  Ints gathered(neighbours.size(), -1);
  MPI_Neighbor_allgather(&rank, 1, MPI_INT, gathered.data(), 1, MPI_INT, copy);
  EXPECT(gathered == neighbours);
  MPI_Comm_free(&copy);
}

MPI_CASE(an_adjacent_graph_keeps_the_order_and_the_weights) {
  const Ints sources{previous(), rank, next()};
  const Ints destinations{rank, previous(), next()};
  const Ints weights{7, 7, 7};
  for (const bool is_weighted : {true, false}) {
    const int* given = is_weighted ? weights.data() : MPI_UNWEIGHTED;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, sources.data(), given, 3, destinations.data(),
                                   given, MPI_INFO_NULL, 0, &comm);
    EXPECT(topology_of(comm) == MPI_DIST_GRAPH);
    int in = 0;
    int out = 0;
    int flag = -1;
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &flag);
    EXPECT(in == 3 && out == 3 && (flag != 0) == is_weighted);
    Ints from(3);
    Ints to(3);
    Ints found(3, -1);
    MPI_Dist_graph_neighbors(comm, 3, from.data(), is_weighted ? found.data() : MPI_UNWEIGHTED, 3,
                             to.data(), MPI_UNWEIGHTED);
    EXPECT(from == sources && to == destinations && (!is_weighted || found == weights));
    MPI_Comm_free(&comm);
  }
}

MPI_CASE(edges_that_any_rank_gives_reach_both_their_ends) {
  // Each rank gives the edges from the next one to all that are not below that.
  const int source = next();
  const Ints given = counting(ranks - source, source);
  const Ints given_weights = counting(ranks - source, 101 * source);
  const auto degree = static_cast<int>(given.size());
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &degree, given.data(), given_weights.data(),
                        MPI_INFO_NULL, 0, &comm);
  int in = 0;
  int out = 0;
  int is_weighted = 0;
  MPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
  EXPECT(in == rank + 1 && out == ranks - rank && is_weighted != 0);
  Ints from = counting(in);
  Ints from_weights = counting(in);
  Ints to = counting(out);
  Ints to_weights = counting(out);
  MPI_Dist_graph_neighbors(comm, in, from.data(), from_weights.data(), out, to.data(),
                           to_weights.data());
  EXPECT(std::ranges::is_permutation(from, counting(in)));
  EXPECT(std::ranges::is_permutation(to, counting(out, rank)));
  for (std::size_t i = 0; i < from.size(); ++i) EXPECT(from_weights[i] == (100 * from[i]) + rank);
  for (std::size_t i = 0; i < to.size(); ++i) EXPECT(to_weights[i] == (100 * rank) + to[i]);

  Ints received(from.size());
  MPI_Neighbor_alltoall(to_weights.data(), 1, MPI_INT, received.data(), 1, MPI_INT, comm);
  EXPECT(received == from_weights);
  MPI_Comm_free(&comm);
}

MPI_CASE(a_graph_may_have_no_edges) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Dist_graph_create(MPI_COMM_WORLD, 0, nullptr, nullptr, nullptr, MPI_WEIGHTS_EMPTY,
                        MPI_INFO_NULL, 0, &comm);
  int in = -1;
  int out = -1;
  int is_weighted = 0;
  MPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
  EXPECT(in == 0 && out == 0 && is_weighted != 0);
  int untouched = -1;
  MPI_Neighbor_allgather(&rank, 1, MPI_INT, &untouched, 1, MPI_INT, comm);
  EXPECT(untouched == -1);
  MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace test
