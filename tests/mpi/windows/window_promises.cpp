// What Halyard promises of windows beyond the standard.

#include <malloc.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <list>
#include <thread>

#include "mpi/forbid.hpp"
#include "mpi/windows/flavors.hpp"

namespace test {
namespace {

int put_one(const AnyWindow<>& window, int target, MPI_Aint index = 0) {
  static constexpr int value = 5;
  return MPI_Put(&value, 1, MPI_INT, target, window.at(target, index), 1, MPI_INT, window);
}

void expect_refused_epochs(const AnyWindow<>& window) {
  const OneRank origin{previous()};
  const OneRank target{next()};
  MPI_Win copy = window;
  MPI_Request request = MPI_REQUEST_NULL;
  int value = 0;
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, put_one(window, next()));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_complete(window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_wait(window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_test(window, &value));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_flush_all(window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_start(OneRank{rank}.group, 0, window));
  EXPECT_ERROR(MPI_ERR_ASSERT, MPI_Win_lock_all(MPI_MODE_NOPUT, window));

  MPI_Win_lock(MPI_LOCK_SHARED, next(), 0, window);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, put_one(window, rank));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next(), 0, window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_start(target.group, 0, window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_free(&copy));
  EXPECT(MPI_Win_unlock(next(), window) == MPI_SUCCESS);

  MPI_Win_fence(0, window);
  EXPECT(put_one(window, next()) == MPI_SUCCESS);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Rget(&value, 1, MPI_INT, next(), window.at(next()), 1, MPI_INT,
                                          window, &request));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next(), 0, window));
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_free(&copy));
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, put_one(window, next()));

  MPI_Win_post(origin.group, 0, window);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_post(origin.group, 0, window));
  MPI_Win_start(target.group, 0, window);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, put_one(window, rank));
  EXPECT(MPI_Win_complete(window) == MPI_SUCCESS);
  EXPECT_ERROR(MPI_ERR_RMA_SYNC, MPI_Win_free(&copy));
  EXPECT(MPI_Win_wait(window) == MPI_SUCCESS);
}

void expect_refused_accesses(const AnyWindow<>& window, bool is_dynamic) {
  std::array<int, 2> two{};
  const MPI_Aint start = window.at(next());
  const auto accumulate = [&](MPI_Datatype type, MPI_Op op) {
    return MPI_Accumulate(two.data(), 1, type, next(), start, 1, MPI_INT, op, window);
  };
  MPI_Win_lock_all(0, window);
  // Only its owner knows what is attached, so there the error comes with the completion.
  for (const MPI_Aint index : {MPI_Aint{4}, MPI_Aint{1} << 40U}) {
    const int code = put_one(window, next(), index);
    EXPECT_ERROR(MPI_ERR_RMA_RANGE, is_dynamic ? MPI_Win_flush(next(), window) : code);
    EXPECT_ERROR(MPI_ERR_RMA_RANGE, put_one(window, rank, index));
  }
  if (!is_dynamic) EXPECT_ERROR(MPI_ERR_DISP, put_one(window, next(), -1));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Get(two.data(), 1, MPI_INT, ranks, 0, 1, MPI_INT, window));
  EXPECT_ERROR(MPI_ERR_COUNT, MPI_Get(two.data(), -1, MPI_INT, next(), start, 1, MPI_INT, window));
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Get(nullptr, 1, MPI_INT, next(), start, 1, MPI_INT, window));
  EXPECT_ERROR(MPI_ERR_TRUNCATE,
               MPI_Put(two.data(), 2, MPI_INT, next(), start, 1, MPI_INT, window));
  EXPECT_ERROR(MPI_ERR_TYPE, accumulate(MPI_FLOAT, MPI_SUM));
  EXPECT_ERROR(MPI_ERR_OP, accumulate(MPI_INT, MPI_MAXLOC));
  EXPECT_ERROR(MPI_ERR_OP, accumulate(MPI_INT, MPI_NO_OP));
  EXPECT_ERROR(MPI_ERR_TYPE, MPI_Compare_and_swap(two.data(), two.data(), &two[1], MPI_FLOAT,
                                                  next(), start, window));
  EXPECT(put_one(window, next(), 3) == MPI_SUCCESS && MPI_Win_unlock_all(window) == MPI_SUCCESS);
  EXPECT(window.settled() == Ints{5, 0, 0, 5});
  EXPECT_ERROR(is_dynamic ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR,
               MPI_Win_attach(window, &window.own[1], 4));
}

MPI_CASE_ON_ITS_OWN(misused_windows) {
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 4};
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    expect_refused_epochs(window);
    expect_refused_accesses(window, flavor == MPI_WIN_FLAVOR_DYNAMIC);
  }
}

MPI_CASE_ON_ITS_OWN(detached_memory) {
  const AnyWindow window{MPI_WIN_FLAVOR_DYNAMIC, 1};
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  EXPECT(MPI_Win_detach(window, window.own.data()) == MPI_SUCCESS);
  EXPECT_ERROR(MPI_ERR_RMA_RANGE, MPI_Win_detach(window, window.own.data()));
  MPI_Win_fence(0, window);
  put_one(window, next());
  EXPECT_ERROR(MPI_ERR_RMA_RANGE, MPI_Win_fence(0, window));
  EXPECT(MPI_Win_fence(0, window) == MPI_SUCCESS && window.own[0] == 0);
}

// Rank 0 makes no MPI call until all others have locked its part and added to it.
MPI_CASE_ON_ITS_OWN(computing_target) {
  for (const int flavor : flavors()) {
    const AnyWindow window{flavor, 1};
    if (rank == 0) {
      const volatile int& count = window.own[0];
      while (count != 10 * (ranks - 1)) std::this_thread::yield();
      continue;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
    for (int i = 0, one = 1; i < 10; ++i) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
      MPI_Accumulate(&one, 1, MPI_INT, 0, window.at(0), 1, MPI_INT, MPI_SUM, window);
      MPI_Win_unlock(0, window);
    }
  }
}

// Rank 1 has to send messages, while rank 2 has the kernel update the same elements.
MPI_CASE_ON_ITS_OWN(no_writing_by_the_kernel) {
  constexpr int count = 3000;
  constexpr int rounds = 100;
  if (rank == 1) forbid(SYS_process_vm_writev);
  const AnyWindow window{MPI_WIN_FLAVOR_CREATE, count};
  const Ints ones(count, 1);
  MPI_Win_fence(0, window);
  for (int i = 0; i < rounds; ++i)
    MPI_Accumulate(ones.data(), count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  EXPECT(std::ranges::count(window.own, rank == 0 ? rounds * ranks : 0) == count);
}

MPI_CASE_ON_ITS_OWN(long_epoch_of_threads) {
  constexpr int each = 5000;
  const AnyWindow window{MPI_WIN_FLAVOR_DYNAMIC, 1};
  const auto add = [&] {
    static constexpr int one = 1;
    for (int i = 0; i < each; ++i)
      MPI_Accumulate(&one, 1, MPI_INT, next(), window.at(next()), 1, MPI_INT, MPI_SUM, window);
    MPI_Win_flush(next(), window);
  };
  MPI_Win_lock_all(0, window);
  {
    const std::array<std::jthread, 3> threads{std::jthread{add}, std::jthread{add},
                                              std::jthread{add}};
  }
  MPI_Win_unlock_all(window);
  EXPECT(window.settled()[0] == 3 * each);
}

/// Rank 2 ends while it holds locks on rank 0, and an epoch that the others wait for.
void outlive_rank_two(int error_class, void (*end)()) {
  const ErrorsReturn errors_return;
  std::list<AnyWindow<>> windows;
  for (const int flavor : flavors()) windows.emplace_back(flavor, 1);
  const OneRank ending{2};
  for (const auto& window : windows) {
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    const int type = &window == &windows.front() ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    if (rank == 2) MPI_Win_lock(type, 0, 0, window);
  }
  // A barrier could still fail on a slow rank.
  for (int other = 0; other < 2 && rank == 2; ++other)
    MPI_Recv(nullptr, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int other = 0; other < 2 && rank == 2; ++other)
    MPI_Ssend(nullptr, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
  if (rank == 2) return end();
  MPI_Send(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
  MPI_Recv(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

  for (const auto& window : windows)
    EXPECT_ERROR(error_class, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
  EXPECT_ERROR(error_class, MPI_Recv(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  for (const auto& window : windows) {
    EXPECT_ERROR(error_class, MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window));
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    const int code = put_one(window, 2);
    EXPECT_ERROR(error_class, code != MPI_SUCCESS ? code : MPI_Win_flush(2, window));
    EXPECT_ERROR(error_class, MPI_Win_unlock_all(window));
    EXPECT_ERROR(error_class, MPI_Win_start(ending.group, 0, window));
    MPI_Win_post(ending.group, MPI_MODE_NOCHECK, window);
    int flag = 0;
    EXPECT_ERROR(error_class, rank == 0 ? MPI_Win_wait(window) : MPI_Win_test(window, &flag));
    // What does not need the rank that has ended still works.
    EXPECT(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window) == MPI_SUCCESS);
    EXPECT(put_one(window, 1) == MPI_SUCCESS && MPI_Win_unlock(1, window) == MPI_SUCCESS);
  }
  MPI_Sendrecv(nullptr, 0, MPI_INT, 1 - rank, 0, nullptr, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (auto& window : windows) {
    EXPECT(rank == 0 || window.own[0] == 5);
    EXPECT_ERROR(error_class, MPI_Win_free(&window.handle));
    EXPECT(window.handle == MPI_WIN_NULL);
  }
  std::cout << "survived\n" << std::flush;
}

MPI_CASE_ON_ITS_OWN(dead_lock_holder) {
  outlive_rank_two(MPI_ERR_PROC_ABORTED, [] { std::ignore = std::raise(SIGKILL); });
}

MPI_CASE_ON_ITS_OWN(finalized_lock_holder) {
  outlive_rank_two(MPI_ERR_OTHER, [] {
    MPI_Finalize();
    std::_Exit(0);
  });
}

// Rank 1 is the partner of rank 0 in each epoch, and in every other one so is the dead rank 2.
MPI_CASE_ON_ITS_OWN(dead_member_of_an_epoch) {
  const ErrorsReturn errors_return;
  AnyWindow window{MPI_WIN_FLAVOR_ALLOCATE, 1};
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  if (rank == 2) {
    for (int other = 0; other < 2; ++other)
      MPI_Recv(nullptr, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::ignore = std::raise(SIGKILL);
  }
  MPI_Send(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
  const OneRank partner{1 - rank};
  const OneRank dead{2};
  std::array<MPI_Group, 2> both{};
  MPI_Group_union(dead.group, partner.group, both.data());
  MPI_Group_union(partner.group, dead.group, &both[1]);
  if (rank == 0) {
    EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Win_start(both[0], 0, window));
  } else {
    MPI_Win_post(partner.group, 0, window);
    EXPECT(MPI_Win_wait(window) == MPI_SUCCESS);
  }
  for (int round = 0; round < 8; ++round) {
    if (rank == 1) {
      const int value = round + 1;
      MPI_Win_start(partner.group, 0, window);
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
      MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
      EXPECT(MPI_Win_complete(window) == MPI_SUCCESS);
      continue;
    }
    const bool has_dead = round % 2 == 0;
    MPI_Win_post(has_dead ? both[round / 2 % 2] : partner.group, 0, window);
    int code = MPI_SUCCESS;
    if (round < 4) code = MPI_Win_wait(window);
    for (int flag = 0; round >= 4 && flag == 0 && code == MPI_SUCCESS;)
      code = MPI_Win_test(window, &flag);
    EXPECT_ERROR(has_dead ? MPI_ERR_PROC_ABORTED : MPI_SUCCESS, code);
    EXPECT(window.own[0] == round + 1);
  }
  for (MPI_Group& group : both) MPI_Group_free(&group);
  MPI_Sendrecv(nullptr, 0, MPI_INT, 1 - rank, 0, nullptr, 0, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Win_free(&window.handle));
  std::cout << "survived\n" << std::flush;
}

// The world model has MPI_THREAD_SINGLE here, and the session has MPI_THREAD_MULTIPLE.
MPI_CASE_ON_ITS_OWN(threads_of_a_session) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group self = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://SELF", &self);
  MPI_Comm_create_from_group(self, "alone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
  {
    const std::jthread target{[&] {
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
      MPI_Win_post(self, 0, window);
      MPI_Win_wait(window);
    }};
    EXPECT(MPI_Win_start(self, 0, window) == MPI_SUCCESS);
    MPI_Win_complete(window);
  }
  MPI_Win_free(&window);
  MPI_Comm_free(&comm);
  MPI_Group_free(&self);
  MPI_Session_finalize(&session);
}

// A sanitizer's allocator reports nothing here.
std::size_t heap_bytes() {
  // mallinfo2 is younger than conda's glibc.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const auto heap = ::mallinfo();  // NOLINT(concurrency-mt-unsafe)
#pragma GCC diagnostic pop
  return static_cast<std::size_t>(heap.uordblks) + static_cast<std::size_t>(heap.hblkhd);
}

// Each access needs a packed copy of 256 KiB, and all of them together 200 MiB.
MPI_CASE_ON_ITS_OWN(long_epoch_with_gaps) {
  constexpr int count = 1 << 16;
  const AnyWindow window{MPI_WIN_FLAVOR_DYNAMIC, count};
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Datatype gaps = spaced_int();
  const Ints ones = spaced(Ints(count, 1));
  MPI_Win_lock_all(0, window);
  if (rank == 0) {
    const std::size_t before = heap_bytes();
    EXPECT(put_one(window, 1, count) == MPI_SUCCESS);
    for (int i = 0; i < 800; ++i) {
      const int target = 1 + (i % 2);
      EXPECT(MPI_Accumulate(ones.data(), count, gaps, target, window.at(target), count, MPI_INT,
                            MPI_SUM, window) == MPI_SUCCESS);
      EXPECT(heap_bytes() < before + (std::size_t{100} << 20U));
    }
    EXPECT(MPI_Win_flush(2, window) == MPI_SUCCESS);
    EXPECT_ERROR(MPI_ERR_RMA_RANGE, MPI_Win_flush(1, window));
  }
  EXPECT(MPI_Win_unlock_all(window) == MPI_SUCCESS);
  EXPECT(window.settled() == Ints(count, rank == 0 ? 0 : 400));
  MPI_Type_free(&gaps);
}

// No rank frees its windows, and rank 0 finalizes before the others end their epochs.
MPI_CASE_ON_ITS_OWN(finalized_target_of_flushed_accesses) {
  const ErrorsReturn errors_return;
  std::list<AnyWindow<>> windows;
  for (const int flavor : flavors()) windows.emplace_back(flavor, ranks);
  if (rank == 0) {
    for (int other = 1; other < ranks; ++other)
      MPI_Recv(nullptr, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    for (const auto& window : windows) {
      MPI_Win_lock_all(0, window);
      put_one(window, 0, rank);
      MPI_Win_flush(0, window);
    }
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    EXPECT_ERROR(MPI_ERR_OTHER,
                 MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    for (const auto& window : windows) EXPECT(MPI_Win_unlock_all(window) == MPI_SUCCESS);
  }
  MPI_Finalize();
  std::_Exit(0);
}

}  // namespace
}  // namespace test
