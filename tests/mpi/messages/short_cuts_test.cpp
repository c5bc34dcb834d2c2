// Calls that have a faster way for usual arguments, beside ranks and requests that do not take it.

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "mpi/forbid.hpp"
#include "mpi/harness.hpp"

namespace test {
namespace {

MPI_Datatype derived_int() {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(1, MPI_INT, &type);
  return committed(type);
}

/// Each rank's element `i` is `i + 7 * rank + round`.
void check_collectives(int* in, int* out, int count, int round, MPI_Datatype type) {
  const int all = count * ranks;
  const int offsets = (7 * ranks * (ranks - 1) / 2) + (ranks * round);
  const auto gives = [&](int length, auto expected) {
    bool is_right = true;
    for (int i = 0; i < length; ++i) is_right &= std::exchange(out[i], -1) == expected(i);
    return is_right;
  };
  const auto source = [&](int length) -> const void* {
    std::iota(in, in + length, (7 * rank) + round);
    return in == out ? MPI_IN_PLACE : in;
  };
  const auto part_of_each = [&](int first) {
    return [=](int i) { return first + (i % count) + (7 * (i / count)) + round; };
  };
  MPI_Alltoall(source(all), count, type, out, count, type, MPI_COMM_WORLD);
  EXPECT(gives(all, part_of_each(rank * count)));
  const void* own = source(count);
  if (in == out && rank != 0) std::copy_n(in, count, out + (std::ptrdiff_t{rank} * count));
  MPI_Allgather(own, count, type, out, count, type, MPI_COMM_WORLD);
  EXPECT(gives(all, part_of_each(0)));
  MPI_Allreduce(source(count), out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(gives(count, [&](int i) { return (ranks * i) + offsets; }));
  MPI_Reduce_scatter_block(source(all), out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(gives(count, [&](int i) { return (ranks * ((rank * count) + i)) + offsets; }));
  const int root = round % ranks;
  if (rank == root) std::iota(out, out + count, round);
  MPI_Bcast(out, count, type, root, MPI_COMM_WORLD);
  EXPECT(gives(count, [&](int i) { return i + round; }));
}

void check_small_collectives(int rounds) {
  MPI_Datatype derived = derived_int();
  Ints in(static_cast<std::size_t>(ranks) * 5000);
  Ints out(in.size());
  for (int round = 0; round < rounds; ++round) {
    const int count = round % 11 == 0 ? 5000 : 1 + (round * 37 % 600);
    if (round % 16 == rank) std::this_thread::sleep_for(std::chrono::microseconds{300});
    check_collectives(round % 5 == 0 ? out.data() : in.data(), out.data(), count, round,
                      (round + rank) % 3 == 0 ? derived : MPI_INT);
  }
  MPI_Type_free(&derived);
}

MPI_CASE(small_collectives_meet_late_ranks_and_derived_types) { check_small_collectives(16); }
MPI_CASE_ON_ITS_OWN(many_laps) { check_small_collectives(3000); }

void check_large_collectives(int count, bool from_mpi, bool is_in_place) {
  const MPI_Aint all = MPI_Aint{count} * ranks;
  Ints ordinary(static_cast<std::size_t>(2 * all) + 1);
  int* memory = ordinary.data();
  if (from_mpi)
    MPI_Alloc_mem(std::ssize(ordinary) * MPI_Aint{sizeof(int)}, MPI_INFO_NULL,
                  static_cast<void*>(&memory));
  int* in = memory + 1;
  for (const int round : {1, 2})
    check_collectives(in, is_in_place ? in : in + all, count, round, MPI_INT);
  if (from_mpi) MPI_Free_mem(memory);
}

MPI_CASE_ON_ITS_OWN(large_collectives) {
  for (const int count : {8192, 40'001, 300'007, 2'200'000 / ranks}) {
    check_large_collectives(count, false, false);
    check_large_collectives(count, true, false);
    check_large_collectives(count, rank != 1, false);
    check_large_collectives(count, true, true);
  }
}

// As a container's rules may, from the second call on.
MPI_CASE_ON_ITS_OWN(no_reading_by_the_kernel) {
  check_large_collectives(100'003, false, false);
  if (rank == 1) forbid(SYS_process_vm_readv);
  check_large_collectives(100'003, false, false);
}

MPI_CASE(a_burst_of_sends_keeps_its_order_and_its_communicators) {
  constexpr int messages = 700;
  std::array<MPI_Comm, 2> comms{MPI_COMM_WORLD};
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  const auto comm_of = [&](int i) { return comms.at(i % 50 < 45 ? 0 : 1); };
  const auto count_of = [](int i) { return i % 97 == 96 ? 70'000 : i % 300; };
  const Ints out = counting(80'000, rank);
  std::vector<Ints> in(messages);
  std::vector<MPI_Request> requests(2 * in.size());
  std::vector<MPI_Status> statuses(requests.size());
  for (int i = 0; i < messages; ++i)
    MPI_Isend(out.data() + i, count_of(i), MPI_INT, next(), i % 3, comm_of(i),
              requests.data() + messages + i);
  for (int i = 0; Ints& data : in) {
    data.resize(static_cast<std::size_t>(count_of(i)));
    MPI_Irecv(data.data(), count_of(i), MPI_INT, previous(), i % 2 == 0 ? i % 3 : MPI_ANY_TAG,
              comm_of(i), requests.data() + i);
    ++i;
  }
  for (int first = 0; first < 2 * messages; first += 70)
    MPI_Waitall(70, requests.data() + first, statuses.data() + first);
  for (int i = 0; const Ints& data : in) {
    const MPI_Status& status = statuses.at(static_cast<std::size_t>(i));
    EXPECT(data == counting(count_of(i), previous() + i));
    EXPECT(status.MPI_SOURCE == previous() && status.MPI_TAG == i % 3 &&
           count_in(status) == count_of(i));
    ++i;
  }
  EXPECT(std::ranges::count(requests, MPI_REQUEST_NULL) == std::ssize(requests));
  MPI_Comm_free(&comms[1]);
}

constexpr int kRequests = 20;
using Requests = std::array<MPI_Request, kRequests>;

void wait_for_any_of(Requests& requests) {
  std::vector<bool> seen(requests.size());
  for (std::size_t left = seen.size(); left != 0; --left) {
    int index = MPI_UNDEFINED;
    MPI_Waitany(kRequests, requests.data(), &index, MPI_STATUS_IGNORE);
    EXPECT(index != MPI_UNDEFINED && !seen.at(static_cast<std::size_t>(index)));
    seen.at(static_cast<std::size_t>(index)) = true;
  }
}

void test_some_of(Requests& requests) {
  Ints indices(requests.size());
  for (int left = kRequests, done = 0; left != 0; left -= done) {
    MPI_Testsome(kRequests, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE);
    EXPECT(done >= 0 && done <= left);
  }
}

void cancel_too_late(Requests& requests) {
  for (MPI_Request& request : requests) {
    MPI_Status status;
    for (int is_done = 0; is_done == 0;) MPI_Request_get_status(request, &is_done, &status);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    int is_cancelled = 1;
    MPI_Test_cancelled(&status, &is_cancelled);
    EXPECT(is_cancelled == 0);
  }
}

void free_all_of(Requests& requests) {
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

MPI_CASE(small_sends_end_once_in_every_way) {
  static const Ints out = counting(kRequests);
  for (const auto end : {wait_for_any_of, test_some_of, cancel_too_late, free_all_of}) {
    Requests sends{};
    Requests receives{};
    Ints in(out.size(), -1);
    for (std::size_t i = 0; i < out.size(); ++i)
      MPI_Irecv(&in[i], 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, &receives.at(i));
    for (std::size_t i = 0; i < out.size(); ++i)
      MPI_Isend(&out[i], 1, MPI_INT, next(), 0, MPI_COMM_WORLD, &sends.at(i));
    EXPECT(std::ranges::count(sends, MPI_REQUEST_NULL) == 0);
    end(sends);
    (end == free_all_of ? wait_for_any_of : end)(receives);
    EXPECT(in == out && std::ranges::count(sends, MPI_REQUEST_NULL) == std::ssize(sends));
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

MPI_CASE_ON_ITS_OWN(small_receives_that_fail) {
  const ErrorsReturn returned;
  const Ints out = counting(2, 5);
  Ints in(2, -1);
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  for (std::size_t i = 0; i < 2; ++i) {
    MPI_Irecv(&in[i], 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, &requests.at(i));
    MPI_Send(out.data(), static_cast<int>(i) + 1, MPI_INT, next(), 0, MPI_COMM_WORLD);
  }
  MPI_Request stale = requests[0];
  EXPECT(MPI_Waitall(2, requests.data(), statuses.data()) == MPI_ERR_IN_STATUS && in == Ints{5, 5});
  EXPECT(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
  EXPECT(MPI_Wait(&stale, MPI_STATUS_IGNORE) == MPI_ERR_REQUEST);

  MPI_Irecv(in.data(), 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, requests.data());
  MPI_Send(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD);
  requests[1] = requests[0];
  EXPECT(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE) == MPI_ERR_REQUEST);
}

// Rank 1 sends a burst and ends, with no call in between that waits.
MPI_CASE_ON_ITS_OWN(burst_before_the_end) {
  static const Ints out = counting(100);
  MPI_Sendrecv(nullptr, 0, MPI_INT, next(), 0, nullptr, 0, MPI_INT, previous(), 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (const int& value : out) {
    MPI_Request request = MPI_REQUEST_NULL;
    int in = -1;
    if (rank == 1) MPI_Isend(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    if (rank == 0) MPI_Recv(&in, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(rank != 0 || in == value);
  }
}

}  // namespace
}  // namespace test
