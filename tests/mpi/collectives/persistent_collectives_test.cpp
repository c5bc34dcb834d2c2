#include <algorithm>
#include <array>

#include "mpi/communicators/two_groups.hpp"

namespace test {
namespace {

void run_once(MPI_Request& request) {
  MPI_Start(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

MPI_CASE(persistent_collectives_start_in_any_order) {
  int term = 0;
  int sum = 0;
  int news = 0;
  std::array<MPI_Request, 3> requests{};
  MPI_Allreduce_init(&term, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                     requests.data());
  MPI_Bcast_init(&news, 1, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[2]);
  std::ranges::rotate(requests, requests.begin() + (rank % 3));
  for (int round = 1; round < 5; ++round) {
    term = round;
    news = rank == 0 ? round : -1;
    for (MPI_Request& request : requests) MPI_Start(&request);
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(sum == round * ranks && news == round);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

MPI_CASE(a_persistent_collective_packs_anew_and_outlives_its_datatype) {
  Ints all = spaced(Ints(static_cast<std::size_t>(ranks)));
  Ints own = spaced({0, 0});
  Ints pairs(2 * static_cast<std::size_t>(ranks));
  MPI_Datatype type = spaced_int();
  MPI_Request in_place = MPI_REQUEST_NULL;
  MPI_Request apart = MPI_REQUEST_NULL;
  MPI_Allgather_init(MPI_IN_PLACE, 0, MPI_INT, all.data(), 1, type, MPI_COMM_WORLD, MPI_INFO_NULL,
                     &in_place);
  MPI_Allgather_init(own.data(), 2, type, pairs.data(), 2, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL,
                     &apart);
  MPI_Type_free(&type);
  for (int base = 1; base < 4; ++base) {
    all[2 * static_cast<std::size_t>(rank)] = rank + base;
    own[0] = (2 * rank) + base;
    own[2] = own[0] + 1;
    run_once(in_place);
    run_once(apart);
    EXPECT(all == spaced(counting(ranks, base)) && pairs == counting(2 * ranks, base));
  }
  MPI_Request_free(&in_place);
  MPI_Request_free(&apart);
}

MPI_CASE(a_persistent_collective_runs_between_groups) {
  if (ranks == 1) return;
  const TwoGroups two;
  int term = 0;
  int sum = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Allreduce_init(&term, &sum, 1, MPI_INT, MPI_SUM, two.inter, MPI_INFO_NULL, &request);
  for (int round = 1; round < 4; ++round) {
    term = round * rank;
    run_once(request);
    EXPECT(sum == round * two.sum_of_remote());
  }
  MPI_Request_free(&request);
}

MPI_CASE_ON_ITS_OWN(a_persistent_collective_has_copied_its_arguments) {
  Ints counts(static_cast<std::size_t>(ranks), 1);
  const Ints input = counting(ranks);
  int own = -1;
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(
      [](void* left, void* right, int* count, MPI_Datatype* /*type*/) {
        for (int i = 0; i < *count; ++i) static_cast<int*>(right)[i] += static_cast<int*>(left)[i];
      },
      1, &add);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Reduce_scatter_init(input.data(), &own, counts.data(), MPI_INT, add, comm, MPI_INFO_NULL,
                          &request);
  MPI_Op_free(&add);
  MPI_Comm_free(&comm);
  std::ranges::fill(counts, -1);
  run_once(request);
  EXPECT(own == rank * ranks);
  MPI_Request_free(&request);
}

}  // namespace
}  // namespace test
