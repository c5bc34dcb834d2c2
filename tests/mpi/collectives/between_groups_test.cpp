#include <algorithm>

#include "mpi/communicators/two_groups.hpp"

namespace test {
namespace {

MPI_CASE(rooted_collectives_cross_to_the_other_group) {
  if (ranks == 1) return;
  const TwoGroups two;
  for (const int root : {0, 1, ranks - 1}) {
    const int named = two.root_for(root);
    const bool is_opposite = named >= 0;
    Ints data = counting(5000, rank);
    MPI_Bcast(data.data(), 5000, MPI_INT, named, two.inter);
    EXPECT(data == counting(5000, is_opposite ? root : rank));

    Ints all(two.remote.size(), -1);
    MPI_Gather(&rank, 1, MPI_INT, all.data(), 1, MPI_INT, named, two.inter);
    EXPECT(all == (rank == root ? two.remote : Ints(all.size(), -1)));

    int own = -1;
    MPI_Scatter(two.remote.data(), 1, MPI_INT, &own, 1, MPI_INT, named, two.inter);
    EXPECT(own == (is_opposite ? rank : -1));

    const Ints input = counting(7, rank);
    Ints sums(7, -1);
    MPI_Reduce(input.data(), sums.data(), 7, MPI_INT, MPI_SUM, named, two.inter);
    for (int i = 0; const int sum : sums)
      EXPECT(sum == (rank == root ? two.sum_of_remote() + (i++ * two.peers()) : -1));
  }
}

MPI_CASE(each_group_gets_the_uneven_parts_of_the_other) {
  if (ranks == 1) return;
  const TwoGroups two;
  // A rank of the world gives as many copies of its number as that says.
  Ints offsets;
  Ints expected;
  for (const int other : two.remote) {
    offsets.push_back(static_cast<int>(expected.size()));
    expected.insert(expected.end(), static_cast<std::size_t>(other), other);
  }
  const Ints own(static_cast<std::size_t>(rank), rank);
  Ints all(2 * expected.size(), -1);
  MPI_Datatype type = spaced_int();
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgatherv(own.data(), rank, MPI_INT, all.data(), two.remote.data(), offsets.data(), type,
                  two.inter, &request);
  MPI_Type_free(&type);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(all == spaced(expected));

  Ints echoes(two.remote.size());
  MPI_Alltoall(two.remote.data(), 1, MPI_INT, echoes.data(), 1, MPI_INT, two.inter);
  EXPECT(echoes == Ints(echoes.size(), rank));
}

MPI_CASE(each_group_gets_the_reduction_of_the_other_in_order) {
  if (ranks == 1) return;
  const TwoGroups two;
  MPI_Op keep_first = MPI_OP_NULL;
  MPI_Op_create(
      [](void* left, void* right, int* count, MPI_Datatype* /*type*/) {
        std::copy_n(static_cast<int*>(left), *count, static_cast<int*>(right));
      },
      0, &keep_first);
  for (const int count : {0, 1, 100'001}) {
    const Ints input = counting(count, rank);
    Ints result(input.size());
    MPI_Allreduce(input.data(), result.data(), count, MPI_INT, keep_first, two.inter);
    EXPECT(result == counting(count, two.remote.front()));
  }
  MPI_Op_free(&keep_first);

  const int each = two.peers();
  const Ints input = counting(each * size_of(two.inter), rank);
  Ints part(static_cast<std::size_t>(each));
  MPI_Reduce_scatter_block(input.data(), part.data(), each, MPI_INT, MPI_MAX, two.inter);
  EXPECT(part == counting(each, two.remote.back() + (rank / 2 * each)));
}

}  // namespace
}  // namespace test
