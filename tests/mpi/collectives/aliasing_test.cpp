#include "mpi/harness.hpp"

namespace test {
namespace {

MPI_CASE(types_with_gaps_may_interleave_in_a_collective) {
  Ints both(2 * static_cast<std::size_t>(ranks), rank);
  MPI_Datatype type = spaced_int();
  MPI_Alltoall(both.data(), 1, type, &both[1], 1, type, MPI_COMM_WORLD);
  MPI_Type_free(&type);
  for (std::size_t i = 0; i < both.size(); ++i)
    EXPECT(both[i] == (i % 2 == 0 ? rank : static_cast<int>(i / 2)));
}

MPI_CASE_ON_ITS_OWN(overlapping_buffers_are_refused) {
  const ErrorsReturn errors;
  MPI_Comm world = MPI_COMM_WORLD;
  Ints room(4 * static_cast<std::size_t>(ranks + 1));
  int* const data = room.data();
  const Ints ones(static_cast<std::size_t>(ranks), 1);
  const Ints offsets = counting(ranks);
  MPI_Datatype type = spaced_int();
  MPI_Request request = MPI_REQUEST_NULL;
  for (const int code : {
           MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, world),
           MPI_Iallreduce(data, data + 1, 2, MPI_INT, MPI_SUM, world, &request),
           MPI_Scan_init(data + 1, data, 2, MPI_INT, MPI_SUM, world, MPI_INFO_NULL, &request),
           MPI_Allgather(data + rank, 1, MPI_INT, data, 1, MPI_INT, world),
           MPI_Allgather(data + 2, 2, MPI_INT, data, 2, type, world),
           MPI_Alltoall(data, 2, type, data + 2, 2, type, world),
           MPI_Alltoallv(data, ones.data(), offsets.data(), MPI_INT, data + ranks - 1, ones.data(),
                         offsets.data(), MPI_INT, world),
           MPI_Reduce_scatter_block(data, data, 1, MPI_INT, MPI_SUM, world),
           MPI_Scatter(data, 1, MPI_INT, data, 1, MPI_INT, 0, MPI_COMM_SELF),
           MPI_Reduce_local(data, data, 1, MPI_INT, MPI_SUM),
       })
    EXPECT_ERROR(MPI_ERR_BUFFER, code);
  MPI_Type_free(&type);
  EXPECT(MPI_Allreduce(data, data, 0, MPI_INT, MPI_SUM, world) == MPI_SUCCESS);
}

}  // namespace
}  // namespace test
