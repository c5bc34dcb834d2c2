// These need the extension for failures, so they are not built for another library.

#include <cstdlib>
#include <iostream>

#include "mpi/communicators/two_groups.hpp"

namespace test {
namespace {

// The even ranks outlast the odd ones, and stay until all of them have had their error.
void outlast_the_remote_group(bool dies) {
  const ErrorsReturn errors;
  const TwoGroups two;
  MPI_Barrier(MPI_COMM_WORLD);
  if (two.side == 1) {
    // Only the other group can know that it has left the barrier.
    for (int peer = 0; peer < two.peers(); ++peer)
      MPI_Recv(nullptr, 0, MPI_INT, peer, 1, two.inter, MPI_STATUS_IGNORE);
    MPI_Barrier(two.local);
    if (dies) std::_Exit(3);
    return;
  }
  for (int peer = 0; peer < two.peers(); ++peer) MPI_Send(nullptr, 0, MPI_INT, peer, 1, two.inter);
  for (int failed = 0; dies && failed != two.peers();)
    MPIX_Comm_ack_failed(two.inter, ranks, &failed);
  int value = 0;
  EXPECT_ERROR(dies ? MPIX_ERR_PROC_FAILED : MPI_ERR_OTHER,
               MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, two.inter, MPI_STATUS_IGNORE));
  EXPECT(MPI_Barrier(two.local) == MPI_SUCCESS);
  std::cout << "outlasted\n" << std::flush;
}

MPI_CASE_ON_ITS_OWN(the_remote_group_leaves) { outlast_the_remote_group(false); }
MPI_CASE_ON_ITS_OWN(the_remote_group_dies) { outlast_the_remote_group(true); }

MPI_CASE_ON_ITS_OWN(two_groups_agree_and_shrink) {
  const ErrorsReturn errors;
  const TwoGroups two;
  int flag = ~(1 << rank);
  EXPECT(MPIX_Comm_agree(two.inter, &flag) == MPI_SUCCESS);
  for (int other = 0; other < ranks; ++other)
    EXPECT(((flag >> other) & 1) == (other % 2 == two.side ? 1 : 0));
  if (rank == 0) std::_Exit(3);
  EXPECT(MPI_Barrier(two.inter) != MPI_SUCCESS);
  MPIX_Comm_revoke(two.inter);
  MPI_Comm rest = MPI_COMM_NULL;
  EXPECT(MPIX_Comm_shrink(two.inter, &rest) == MPI_SUCCESS);
  Ints left = two.remote;
  std::erase(left, 0);
  EXPECT(gathered_over(rest, remote_size_of(rest)) == left);
  MPI_Comm_free(&rest);
  std::cout << "outlasted\n" << std::flush;
}

MPI_CASE_ON_ITS_OWN(a_revocation_ends_a_persistent_collective) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Barrier_init(comm, MPI_INFO_NULL, &request);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPIX_Comm_revoke(comm);
  } else {
    MPI_Start(&request);
    EXPECT_ERROR(MPIX_ERR_REVOKED, MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Request_free(&request);
  MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace test
