#include <algorithm>

#include "mpi/communicators/two_groups.hpp"

namespace test {
namespace {

int likeness_of(MPI_Comm one, MPI_Comm other) {
  int result = -1;
  MPI_Comm_compare(one, other, &result);
  return result;
}

MPI_CASE(messages_between_groups_name_remote_ranks) {
  if (ranks == 1) return;
  const TwoGroups two;
  int is_inter = 0;
  MPI_Comm_test_inter(two.inter, &is_inter);
  EXPECT(is_inter == 1 && rank_in(two.inter) == rank / 2);
  EXPECT(size_of(two.inter) == ranks - two.peers() && remote_size_of(two.inter) == two.peers());
  std::vector<MPI_Request> sends(two.remote.size());
  for (int peer = 0; MPI_Request& send : sends)
    MPI_Isend(&rank, 1, MPI_INT, peer++, 0, two.inter, &send);
  for (int left = two.peers(); left != 0; --left) {
    int sender = -1;
    MPI_Status status;
    MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, two.inter, &status);
    EXPECT(sender == two.remote.at(static_cast<std::size_t>(status.MPI_SOURCE)));
  }
  MPI_Waitall(two.peers(), sends.data(), MPI_STATUSES_IGNORE);
}

MPI_CASE(an_inter_communicator_makes_others) {
  if (ranks == 1) return;
  const TwoGroups two;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(two.inter, &made, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(likeness_of(made, two.inter) == MPI_CONGRUENT);
  EXPECT(likeness_of(made, two.local) == MPI_UNEQUAL);
  EXPECT(gathered_over(made, two.peers()) == two.remote);
  MPI_Comm_free(&made);

  // A color that only one group has gives no communicator.
  MPI_Comm_split(two.inter, rank / 2, 0, &made);
  EXPECT((made == MPI_COMM_NULL) == ((rank ^ 1) == ranks));
  if (made != MPI_COMM_NULL) {
    EXPECT(gathered_over(made, 1) == Ints{rank ^ 1});
    MPI_Comm_free(&made);
  }

  MPI_Intercomm_merge(two.inter, 1 - two.side, &made);
  Ints odd_first = counting(ranks);
  std::ranges::stable_partition(odd_first, [](int other) { return other % 2 == 1; });
  EXPECT(gathered_over(made, ranks) == odd_first);
  MPI_Comm_free(&made);
}

// MPICH 5.0 hangs in this one at three ranks.
MPI_CASE_ON_ITS_OWN(a_split_reorders_both_groups) {
  const TwoGroups two;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_split(two.inter, 0, -rank, &made);
  EXPECT(likeness_of(made, two.inter) == (ranks == 2 ? MPI_CONGRUENT : MPI_SIMILAR));
  EXPECT(gathered_over(made, two.peers()) == Ints(two.remote.rbegin(), two.remote.rend()));
  MPI_Comm_free(&made);
}

MPI_CASE_ON_ITS_OWN(a_bad_leader_fails_its_whole_group) {
  const ErrorsReturn errors;
  MPI_Comm made = MPI_COMM_NULL;
  const int code = MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, ranks, 0, &made);
  EXPECT(code == (rank == 0 ? MPI_ERR_RANK : MPI_ERR_ARG) && made == MPI_COMM_NULL);
  const TwoGroups two;
  int value = 0;
  EXPECT_ERROR(MPI_ERR_COMM, MPI_Comm_remote_size(two.local, &value));
  EXPECT_ERROR(MPI_ERR_COMM, MPI_Scan(&rank, &value, 1, MPI_INT, MPI_SUM, two.inter));
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, two.inter));
  EXPECT_ERROR(MPI_ERR_ROOT, MPI_Bcast(&value, 1, MPI_INT, two.peers(), two.inter));
  EXPECT_ERROR(MPI_ERR_NOT_SAME, MPI_Bcast(&value, 1, MPI_INT, 0, two.inter));
}

}  // namespace
}  // namespace test
