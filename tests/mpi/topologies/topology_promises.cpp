// What only Halyard promises of topologies. neighbours_test.sh runs these. The name of this file
// keeps it from being compiled for MPICH, whose header lacks ULFM.

#include <csignal>
#include <cstdio>

#include "mpi/topologies/rings.hpp"

namespace test {
namespace {

/// Exchanges until that fails, which must reach the ranks that are no neighbours of the cause too.
int exchange_until_failure(MPI_Comm line, int count = 1) {
  const Ints own = counting(count);
  Ints halo = counting(2 * count);
  for (;;) {
    const int code =
        MPI_Neighbor_allgather(own.data(), count, MPI_INT, halo.data(), count, MPI_INT, line);
    if (code != MPI_SUCCESS) return code;
  }
}

MPI_CASE_ON_ITS_OWN(tied_dimensions) {
  // 20 by 18 by 14 has the same spread.
  Ints lengths(3);
  MPI_Dims_create(5040, 3, lengths.data());
  EXPECT(lengths == Ints{21, 16, 15});
}

MPI_CASE_ON_ITS_OWN(bad_topologies) {
  const ErrorsReturn errors;
  MPI_Comm made = MPI_COMM_NULL;
  const Ints ends{1, 1, 1};
  const Ints falling{1, 0, 1};
  const int one = 1;
  const int negative = -1;
  EXPECT_ERROR(MPI_ERR_ARG,
               MPI_Graph_create(MPI_COMM_WORLD, ranks + 1, ends.data(), &one, 0, &made));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Graph_create(MPI_COMM_WORLD, 3, falling.data(), &one, 0, &made));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Graph_create(MPI_COMM_WORLD, 1, ends.data(), &one, 0, &made));
  const auto create = [&](const int* destination, const int* weight) {
    return MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, destination, weight, MPI_INFO_NULL,
                                 0, &made);
  };
  EXPECT_ERROR(MPI_ERR_RANK, create(&ranks, &one));
  EXPECT_ERROR(MPI_ERR_ARG, create(&one, &negative));
  EXPECT_ERROR(MPI_ERR_ARG, create(&one, MPI_WEIGHTS_EMPTY));

  Ints halo(2);
  const auto gather = [&](const void* input, MPI_Comm comm) {
    return MPI_Neighbor_allgather(input, 1, MPI_INT, halo.data(), 1, MPI_INT, comm);
  };
  EXPECT_ERROR(MPI_ERR_TOPOLOGY, gather(&rank, MPI_COMM_WORLD));
  MPI_Graph_create(MPI_COMM_WORLD, 3, ends.data(), &one, 0, &made);
  EXPECT_ERROR(MPI_ERR_TOPOLOGY, gather(&rank, made));
  EXPECT_ERROR(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(made, halo.data()));
  MPI_Comm_free(&made);

  MPI_Comm ring = line_of_ranks(1);
  EXPECT_ERROR(MPI_ERR_TOPOLOGY, MPI_Graph_neighbors_count(ring, 0, halo.data()));
  EXPECT_ERROR(MPI_ERR_BUFFER, gather(MPI_IN_PLACE, ring));
  EXPECT_ERROR(MPI_ERR_BUFFER, gather(nullptr, ring));
  EXPECT_ERROR(MPI_ERR_ARG, gather(&halo[1], ring));
  EXPECT(gather(&rank, ring) == MPI_SUCCESS && halo == Ints{previous(), next()});
  MPI_Comm_free(&ring);
}

MPI_CASE_ON_ITS_OWN(neighbours_that_do_not_fit) {
  const ErrorsReturn errors;
  MPI_Comm made = MPI_COMM_NULL;
  const auto create = [&](const Ints& sources, const Ints& destinations) {
    EXPECT(MPI_Dist_graph_create_adjacent(
               MPI_COMM_WORLD, static_cast<int>(sources.size()), sources.data(), MPI_UNWEIGHTED,
               static_cast<int>(destinations.size()), destinations.data(), MPI_UNWEIGHTED,
               MPI_INFO_NULL, 0, &made) == MPI_SUCCESS);
    return made;
  };
  const auto expect_no_exchange = [](MPI_Comm comm) {
    EXPECT_ERROR(MPI_ERR_TOPOLOGY,
                 MPI_Neighbor_allgather(&rank, 1, MPI_INT, Ints(4).data(), 1, MPI_INT, comm));
    MPI_Comm_free(&comm);
  };
  expect_no_exchange(create({next()}, {next()}));
  expect_no_exchange(create({previous(), previous()}, {next()}));
  expect_no_exchange(create({rank == 0 ? 0 : MPI_PROC_NULL}, {}));
  expect_no_exchange(line_of_ranks(rank == 0 ? 1 : 0));
  const Ints lengths{ranks, 1};
  const Ints zeros{0, 0};
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, lengths.data(), zeros.data(), 0, &grid);
  MPI_Cart_sub(grid, Ints{rank == 1 ? 0 : 1, 0}.data(), &made);
  expect_no_exchange(made);
  MPI_Comm_free(&grid);
  // Each rank has a symmetric graph, but not the same.
  const Ints ends = rank == 0 ? Ints{1, 2, 2} : Ints{0, 0, 0};
  MPI_Graph_create(MPI_COMM_WORLD, 3, ends.data(), Ints{1, 0}.data(), 0, &made);
  expect_no_exchange(made);
}

MPI_CASE_ON_ITS_OWN(freed_neighbour) {
  const ErrorsReturn errors;
  MPI_Comm line = line_of_ranks(0);
  if (rank != 0) EXPECT_ERROR(MPI_ERR_OTHER, exchange_until_failure(line));
  MPI_Comm_free(&line);
  EXPECT(MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS);
}

MPI_CASE_ON_ITS_OWN(neighbours_of_other_sizes) {
  const ErrorsReturn errors;
  for (const int count : {2, 300'000}) {
    MPI_Comm line = line_of_ranks(0);
    EXPECT_ERROR(MPI_ERR_NOT_SAME, exchange_until_failure(line, rank == 0 ? count : 1));
    EXPECT(MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS);
    MPI_Comm_free(&line);
  }
}

MPI_CASE_ON_ITS_OWN(revoked_neighbourhood) {
  const ErrorsReturn errors;
  MPI_Comm line = line_of_ranks(0);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) MPIX_Comm_revoke(line);
  EXPECT_ERROR(MPIX_ERR_REVOKED, exchange_until_failure(line, 300'000));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_free(&line);
}

MPI_CASE_ON_ITS_OWN(finalized_neighbour) {
  const ErrorsReturn errors;
  MPI_Comm line = line_of_ranks(0);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) EXPECT_ERROR(MPI_ERR_OTHER, exchange_until_failure(line));
}

MPI_CASE_ON_ITS_OWN(dead_neighbour) {
  const ErrorsReturn errors;
  MPI_Comm line = line_of_ranks(0);
  // Rank 0 dies only once the others have the communicator.
  if (rank != 0) MPI_Send(nullptr, 0, MPI_INT, 0, 0, line);
  for (int other = 1; rank == 0 && other < ranks; ++other)
    MPI_Recv(nullptr, 0, MPI_INT, other, 0, line, MPI_STATUS_IGNORE);
  if (rank == 0) EXPECT(std::raise(SIGKILL) == 0);
  EXPECT_ERROR(MPIX_ERR_PROC_FAILED, exchange_until_failure(line, 300'000));
  std::puts("survived");
}

}  // namespace
}  // namespace test
