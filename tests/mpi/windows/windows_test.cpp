#include <algorithm>

#include "mpi/harness.hpp"

namespace test {
namespace {

int* part_of(MPI_Win window, int owner) {
  MPI_Aint size = -1;
  int unit = 0;
  int* part = nullptr;
  MPI_Win_shared_query(window, owner, &size, &unit, static_cast<void*>(&part));
  EXPECT(size == 4L * (owner + 1) && unit == 4);
  return part;
}

MPI_CASE(a_shared_window_is_contiguous_and_its_locks_exclude) {
  int* own = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(4L * (rank + 1), 4, MPI_INFO_NULL, MPI_COMM_WORLD,
                          static_cast<void*>(&own), &window);
  EXPECT(own == part_of(window, 0) + (rank * (rank + 1) / 2));
  MPI_Win_fence(0, window);
  std::fill_n(own, rank + 1, rank);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EXPECT(part_of(window, next())[next()] == next());
  MPI_Barrier(MPI_COMM_WORLD);
  for (int round = 0; round < 20; ++round) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Win_flush(0, window);
    ++*part_of(window, 0);
    MPI_Win_unlock(0, window);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  MPI_Win_sync(window);
  EXPECT(*part_of(window, 0) == 20 * ranks);
  MPI_Win_flush_all(window);
  MPI_Win_unlock_all(window);

  int* flavor = nullptr;
  int flag = 0;
  MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, static_cast<void*>(&flavor), &flag);
  EXPECT(flag == 1 && *flavor == MPI_WIN_FLAVOR_SHARED);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_unlock(0, window));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, window));
  MPI_Win_free(&window);
  EXPECT(window == MPI_WIN_NULL);
}

MPI_CASE(a_shared_window_is_contiguous_if_only_some_ranks_allow_gaps) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  if (rank != 0) MPI_Info_set(info, "alloc_shared_noncontig", "true");
  int* own = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(4L * (rank + 1), 4, info, MPI_COMM_WORLD, static_cast<void*>(&own),
                          &window);
  EXPECT(rank != 0 || part_of(window, ranks - 1) == own + (ranks * (ranks - 1) / 2));
  MPI_Win_free(&window);
  MPI_Info_free(&info);
}

MPI_CASE(allocated_memory_carries_large_messages) {
  constexpr int count = 1 << 19;
  int* memory = nullptr;
  MPI_Alloc_mem(8L * count, MPI_INFO_NULL, static_cast<void*>(&memory));
  std::iota(memory, memory + count, rank);
  MPI_Sendrecv(memory, count, MPI_INT, next(), 0, memory + count, count, MPI_INT, previous(), 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(Ints(memory + count, memory + (2L * count)) == counting(count, previous()));
  MPI_Free_mem(memory);
}

}  // namespace
}  // namespace test
