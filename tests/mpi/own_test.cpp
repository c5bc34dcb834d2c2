// What Halyard promises beyond the standard. `jobs_test.sh` runs each case as a job of its own.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ranges>
#include <span>
#include <string>
#include <thread>

#include "mpi/harness.hpp"

namespace test {
namespace {

using namespace std::chrono_literals;

bool says(int code, const char* words) {
  std::string text(MPI_MAX_ERROR_STRING, ' ');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.find(words) < static_cast<std::size_t>(length);
}

MPI_CASE_ON_ITS_OWN(unsupported) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm children = MPI_COMM_NULL;
  const auto spawn = [&](MPI_Comm parent) {
    return MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, parent, &children,
                          MPI_ERRCODES_IGNORE);
  };
  const int code = spawn(comm);
  EXPECT(code == MPI_ERR_UNSUPPORTED_OPERATION && says(code, "MPI_Comm_spawn"));
  EXPECT(says(MPI_ERR_LASTCODE, "MPI_ERR_LASTCODE"));
  spawn(MPI_COMM_WORLD);
}

MPI_CASE_ON_ITS_OWN(clock_under_traps) {
  std::feclearexcept(FE_ALL_EXCEPT);
  ::feenableexcept(FE_ALL_EXCEPT);
  const double first = MPI_Wtime();
  const double tick = MPI_Wtick();
  const double second = MPI_Wtime();
  ::fedisableexcept(FE_ALL_EXCEPT);
  EXPECT(std::fetestexcept(FE_ALL_EXCEPT) == 0 && first > 0 && second >= first && tick > 0);
}

MPI_CASE_ON_ITS_OWN(stale_handles) {
  const ErrorsReturn returned;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm stale = comm;
  MPI_Comm_free(&comm);
  MPI_Datatype type = spaced_int();
  for (MPI_Comm wrong :
       {stale, MPI_Comm{}, reinterpret_cast<MPI_Comm>(type), reinterpret_cast<MPI_Comm>(&rank)})
    EXPECT(MPI_Barrier(wrong) == MPI_ERR_COMM);
  for (const bool is_small_receive : {false, true}) {
    std::array<MPI_Request, 2> twice{};
    int number = 0;
    const auto start = [&] {
      if (is_small_receive) {
        MPI_Irecv(&number, 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, twice.data());
        MPI_Send(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD);
      } else {
        MPI_Ibarrier(MPI_COMM_WORLD, twice.data());
      }
      twice[1] = twice[0];
      return twice.data();
    };
    EXPECT(MPI_Waitall(2, start(), MPI_STATUSES_IGNORE) == MPI_ERR_REQUEST);
    std::array<int, 2> indices{};
    int done = 0;
    EXPECT(MPI_Waitsome(2, start(), &done, indices.data(), MPI_STATUSES_IGNORE) == MPI_ERR_REQUEST);
  }
  EXPECT(MPI_Free_mem(&rank) == MPI_ERR_BASE);
  EXPECT(MPI_Send_c(&rank, INT64_MAX, MPI_INT, 0, 0, MPI_COMM_WORLD) == MPI_ERR_COUNT);
  void* memory = nullptr;
  EXPECT(MPI_Alloc_mem(MPI_Aint{1} << 50U, MPI_INFO_NULL, static_cast<void*>(&memory)) ==
         MPI_ERR_NO_MEM);
}

MPI_CASE_ON_ITS_OWN(truncation) {
  const ErrorsReturn returned;
  for (const int count : {4, 100'000}) {
    const Ints out = counting(count, 5);
    std::array<MPI_Request, 2> requests{};
    for (MPI_Request& request : requests)
      MPI_Issend(out.data(), count, MPI_INT, next(), 0, MPI_COMM_WORLD, &request);
    Ints in(6, -1);
    MPI_Status status;
    const int code = MPI_Recv(in.data(), 2, spaced_int(), previous(), 0, MPI_COMM_WORLD, &status);
    EXPECT(code == MPI_ERR_TRUNCATE && says(code, "but the buffer has 8") && count_in(status) == 2);
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Mprobe(previous(), 0, MPI_COMM_WORLD, &message, &status);
    EXPECT(MPI_Mrecv(&in[4], 1, MPI_INT, &message, &status) == MPI_ERR_TRUNCATE);
    EXPECT(in == Ints{5, -1, 6, -1, 5, -1});
    EXPECT(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS);
  }
}

MPI_CASE_ON_ITS_OWN(cancelled_send) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Issend(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD, &request);
  MPI_Probe(previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Cancel(&request);
  MPI_Status status;
  MPI_Wait(&request, &status);
  int value = 0;
  MPI_Test_cancelled(&status, &value);
  EXPECT(value == 1);
  MPI_Barrier(MPI_COMM_WORLD);  // An earlier receive could still match the other rank's send.
  MPI_Sendrecv(&ranks, 1, MPI_INT, next(), 0, &value, 1, MPI_INT, previous(), 0, MPI_COMM_WORLD,
               &status);
  EXPECT(value == ranks);
}

MPI_CASE_ON_ITS_OWN(cancelled_own_send) {
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Issend(&rank, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &send);
  MPI_Probe(0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_Cancel(&send);
  int done = 0;
  int cancelled = 0;
  MPI_Status status;
  MPI_Test(&send, &done, &status);
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT(done != 0 && cancelled != 0);
}

MPI_CASE_ON_ITS_OWN(burst_before_computing) {
  constexpr int count = 20;
  MPI_Win window = MPI_WIN_NULL;
  int* flag = nullptr;
  MPI_Aint size = 0;
  int unit = 0;
  MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&flag),
                          &window);
  MPI_Win_shared_query(window, 0, &size, &unit, static_cast<void*>(&flag));
  int value = 0;
  MPI_Sendrecv_replace(&value, 1, MPI_INT, next(), 0, previous(), 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  std::array<MPI_Request, count> sends{};
  if (rank == 0) {
    for (MPI_Request& send : sends) MPI_Isend(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &send);
    while (std::atomic_ref{*flag} == 0) std::this_thread::sleep_for(1ms);
    MPI_Waitall(count, sends.data(), MPI_STATUSES_IGNORE);
  } else {
    for (int i = 0; i < count; ++i)
      MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::atomic_ref{* flag} = 1;
  }
  MPI_Win_free(&window);
}

// The message that the receiver wants first comes last.
MPI_CASE_ON_ITS_OWN(million_sends) {
  constexpr int count = 1'100'000;
  Ints values(count + 1);
  if (rank == 0) {
    std::vector<MPI_Request> sends(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<int>(i);
      MPI_Isend(&values[i], 1, MPI_INT, 1, i == count ? 1 : 0, MPI_COMM_WORLD, &sends[i]);
    }
    MPI_Waitall(count + 1, sends.data(), MPI_STATUSES_IGNORE);
    return;
  }
  MPI_Recv(&values.back(), 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int& value : std::span{values}.first(count))
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(std::ranges::equal(values, std::views::iota(0, count + 1)));
}

MPI_CASE_ON_ITS_OWN(claimed_before_a_death) {
  const ErrorsReturn returned;
  Ints data(1 << 18);
  if (rank == 1) MPI_Send(data.data(), 1 << 18, MPI_INT, 0, 0, MPI_COMM_WORLD);
  if (rank == 2) MPI_Recv(nullptr, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 2) std::_Exit(3);
  if (rank != 0) return;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Mprobe(1, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Send(nullptr, 0, MPI_INT, 2, 1, MPI_COMM_WORLD);
  EXPECT(MPI_Probe(2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_ERR_PROC_ABORTED);
  EXPECT(MPI_Mrecv(data.data(), 1 << 18, MPI_INT, &message, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  MPI_Comm copy = MPI_COMM_SELF;
  EXPECT(MPI_Comm_dup(MPI_COMM_WORLD, &copy) == MPI_ERR_PROC_ABORTED && copy == MPI_COMM_NULL);
  std::puts("the death was named");
}

MPI_CASE_ON_ITS_OWN(matched_send) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Issend(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD, &request);
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Mprobe(previous(), 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Cancel(&request);
  MPI_Sendrecv(nullptr, 0, MPI_INT, next(), 1, nullptr, 0, MPI_INT, previous(), 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  int value = -1;
  MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
  EXPECT(value == previous());
  MPI_Status status;
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &value);
  EXPECT(value == 0);
}

MPI_CASE_ON_ITS_OWN(freed_receive) {
  for (const bool probes : {false, true}) {
    Ints in(4, -1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.data(), 2, spaced_int(), previous(), 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    MPI_Send(counting(2).data(), 2, MPI_INT, next(), 0, MPI_COMM_WORLD);
    MPI_Send(nullptr, 0, MPI_INT, next(), 1, MPI_COMM_WORLD);
    if (probes) MPI_Probe(previous(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(!probes || in == spaced(counting(2)));
    MPI_Recv(nullptr, 0, MPI_INT, previous(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(in == spaced(counting(2)));
  }
}

// The parts lie on either side of a page that cannot be read.
MPI_CASE_ON_ITS_OWN(gaps) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  const int stride = 2 * static_cast<int>(page / sizeof(int));
  auto* all = static_cast<int*>(
      ::mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  EXPECT(::mprotect(all + (stride / 2), page, PROT_NONE) == 0);
  all[0] = all[stride] = rank;
  MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, all, Ints{1, 1}.data(),
                Ints{0, stride}.data(), MPI_INT, MPI_COMM_WORLD);
  EXPECT(all[0] == 0 && all[stride] == 1);
  ::munmap(all, 3 * page);
}

MPI_CASE_ON_ITS_OWN(mismatch) {
  const ErrorsReturn returned;
  Ints data(2);
  const int code =
      MPI_Allreduce(MPI_IN_PLACE, data.data(), 1 + rank, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(code == MPI_ERR_NOT_SAME && says(code, "allreduce of 2 int32"));
}

// Rank 1 finalises at once, with sends that it has not waited for.
MPI_CASE_ON_ITS_OWN(early_end) {
  const ErrorsReturn returned;
  static const Ints large = counting(100'000);
  std::array<MPI_Request, 2> requests{};
  if (rank == 1) {
    MPI_Isend(&ranks, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, requests.data());
    MPI_Isend(large.data(), 100'000, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Request_free(&requests[1]);
    return;
  }
  Ints in(large.size());
  MPI_Irecv(in.data(), 1, MPI_INT, 1, 1, MPI_COMM_WORLD, requests.data());
  MPI_Recv(in.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(in[0] == ranks);
  MPI_Recv(in.data(), 100'000, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(in == large);
  const int code =
      MPI_Recv(in.data(), 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT(code == MPI_ERR_OTHER && says(code, "have left"));
  EXPECT(MPI_Ssend(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD) == MPI_ERR_OTHER);
  EXPECT(MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD) == MPI_SUCCESS);

  int flag = 1;
  EXPECT(MPI_Iprobe(1, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && flag == 0);
  EXPECT(MPI_Test(requests.data(), &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && flag == 0);
  MPI_Irecv(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &requests[1]);
  MPI_Send(&rank, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
  int index = 0;
  EXPECT(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE) == MPI_SUCCESS && index == 1);
  EXPECT(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE) == MPI_ERR_OTHER && index == 0);
}

MPI_CASE_ON_ITS_OWN(listener_thread) {
  if (rank != 0) return;
  const ErrorsReturn returned;
  int value = 0;
  const std::jthread listener{[&] {
    EXPECT(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ==
           MPI_SUCCESS);
  }};
  EXPECT(MPI_Probe(1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_ERR_OTHER);
  MPI_Ssend(&ranks, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

MPI_CASE_ON_ITS_OWN(death) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) EXPECT(std::raise(SIGKILL) == 0);
  MPI_Probe(1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

MPI_CASE_ON_ITS_OWN(aborted) {
  if (rank == 1) MPI_Abort(MPI_COMM_SELF, 42);
  std::this_thread::sleep_for(10min);
}

long sleeps_so_far() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

// A call that spins or yields never gives up its processor of its own accord.
MPI_CASE_ON_ITS_OWN(sleeping) {
  const std::array<void (*)(), 3> calls{
      [] { MPI_Barrier(MPI_COMM_WORLD); },
      [] {
        MPI_Sendrecv_replace(nullptr, 0, MPI_INT, next(), 0, previous(), 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
      },
      [] {
        std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL};
        MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
        int index = 0;
        MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
      }};
  for (const auto call : calls) {
    call();
    const long before = sleeps_so_far();
    const std::clock_t start = std::clock();
    if (rank == 1) std::this_thread::sleep_for(1s);
    call();
    EXPECT(sleeps_so_far() > before && std::clock() - start < CLOCKS_PER_SEC / 4);
  }
}

}  // namespace
}  // namespace test
