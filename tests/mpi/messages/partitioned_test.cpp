#include <array>
#include <thread>

#include "mpi/messages/support.hpp"

namespace test {
namespace {

MPI_Request send_in_parts(const Ints& values, int partitions, int destination) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Psend_init(values.data(), partitions, std::ssize(values) / partitions, MPI_INT, destination,
                 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  return request;
}

MPI_Request receive_in_parts(Ints& values, int partitions, int source) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Precv_init(values.data(), partitions, std::ssize(values) / partitions, MPI_INT, source, 0,
                 MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  return request;
}

bool has_arrived(MPI_Request request, int partition) {
  int flag = 0;
  MPI_Parrived(request, partition, &flag);
  return flag != 0;
}

MPI_CASE(partitioned_messages_pair_in_the_order_of_their_making) {
  Ints first = counting(12);
  const Ints second = counting(12, 100);
  std::array<Ints, 2> in{Ints(12), Ints(12)};
  std::array requests{send_in_parts(first, 4, next()), send_in_parts(second, 1, next()),
                      receive_in_parts(in[0], 3, previous()),
                      receive_in_parts(in[1], 6, previous())};
  for (int round = 0; round < 3; ++round) {
    std::iota(first.begin(), first.end(), round);
    MPI_Startall(4, requests.data());
    MPI_Pready(0, requests[1]);
    MPI_Pready_list(2, Ints{3, 0}.data(), requests[0]);
    MPI_Pready_range(1, 2, requests[0]);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(in[0] == counting(12, round) && in[1] == second);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Both sides have gaps. The sender's 3 partitions meet the receiver's 2.
void a_partition_arrives_before_the_others_are_ready() {
  const Ints out = spaced(counting(6));
  Ints in(12, -1);
  MPI_Datatype type = spaced_int();
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
  MPI_Psend_init(out.data(), 3, 2, type, next(), 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
  MPI_Precv_init(in.data(), 2, 3, type, previous(), 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
  MPI_Type_free(&type);
  MPI_Start(&send);
  MPI_Start(&receive);
  MPI_Pready_range(1, 2, send);
  while (!has_arrived(receive, 1)) std::this_thread::yield();
  EXPECT(!has_arrived(receive, 0) && !is_done(wildcard) && in[6] == 3 && in[10] == 5);
  MPI_Cancel(&wildcard);
  in[6] = 33;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Pready(0, send);
  MPI_Status status{};
  MPI_Wait(&receive, &status);
  EXPECT(in == spaced({0, 1, 2, 33, 4, 5}));
  EXPECT(status.MPI_SOURCE == previous() && status.MPI_TAG == 0 && count_in(status) == 6);
  for (MPI_Request* request : {&send, &wildcard}) MPI_Wait(request, MPI_STATUS_IGNORE);
  for (MPI_Request* request : {&send, &receive}) MPI_Request_free(request);
}

void threads_mark_partitions_while_another_waits() {
  const Ints out = counting(4 * kLargeCount);
  Ints in(out.size());
  std::array requests{send_in_parts(out, 4, next()), receive_in_parts(in, 5, previous())};
  MPI_Startall(2, requests.data());
  std::array<std::jthread, 4> threads;
  for (int partition = 0; std::jthread& thread : threads)
    thread = std::jthread{MPI_Pready, partition++, requests[0]};
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT(in == out);
  threads = {};
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

MPI_CASE_ON_ITS_OWN(partitioned_promises) {
  a_partition_arrives_before_the_others_are_ready();
  threads_mark_partitions_while_another_waits();
  const ErrorsReturn returned;
  const Ints out = counting(kLargeCount);
  Ints in(2);
  // A pair that is never started still takes its place in the order.
  for (MPI_Request unused : {send_in_parts(in, 1, next()), receive_in_parts(in, 1, previous())})
    MPI_Request_free(&unused);
  std::array requests{send_in_parts(out, 2, next()), receive_in_parts(in, 1, previous())};
  EXPECT_ERROR(MPI_ERR_REQUEST, MPI_Pready(0, requests[0]));
  MPI_Startall(2, requests.data());
  EXPECT_ERROR(MPI_ERR_REQUEST, MPI_Pready(0, requests[1]));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Pready(2, requests[0]));
  MPI_Pready(1, requests[0]);
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Pready_range(0, 1, requests[0]));
  MPI_Pready(0, requests[0]);
  EXPECT_ERROR(MPI_ERR_TRUNCATE, MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
  EXPECT(MPI_Wait(requests.data(), MPI_STATUS_IGNORE) == MPI_SUCCESS && in == counting(2));
}

MPI_CASE_ON_ITS_OWN(partitioned_death) {
  const ErrorsReturn returned;
  const Ints out = counting(kLargeCount);
  Ints in(out.size());
  std::array doomed{send_in_parts(out, 2, 2), receive_in_parts(in, 2, 2)};
  MPI_Startall(2, doomed.data());
  MPI_Pready_range(0, 1, doomed[0]);
  kill_third_rank();
  for (MPI_Request& request : doomed)
    EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Wait(&request, MPI_STATUS_IGNORE));
  std::array spared{send_in_parts(out, 1, 1 - rank), receive_in_parts(in, 1, 1 - rank)};
  MPI_Startall(2, spared.data());
  MPI_Pready(0, spared[0]);
  EXPECT(MPI_Waitall(2, spared.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS && in == out);
  report_survival();
}

}  // namespace
}  // namespace test
