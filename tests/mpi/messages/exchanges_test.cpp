#include <array>

#include "mpi/messages/support.hpp"

namespace test {
namespace {

MPI_CASE(an_exchange_is_one_request) {
  for (const int count : {3, kLargeCount}) {
    const Ints out = counting(count, rank);
    Ints in(out.size());
    Ints replaced = out;
    std::array<MPI_Request, 2> requests{};
    MPI_Isendrecv(out.data(), count, MPI_INT, next(), 1, in.data(), count, MPI_INT, previous(), 1,
                  MPI_COMM_WORLD, requests.data());
    MPI_Isendrecv_replace(replaced.data(), count, MPI_INT, previous(), 2, next(), 2, MPI_COMM_WORLD,
                          &requests[1]);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(in == counting(count, previous()) && replaced == counting(count, next()));
  }
}

void overlapping_buffers_send_what_was_there() {
  MPI_Datatype type = spaced_int();
  for (const bool blocks : {false, true}) {
    Ints both = spaced(counting(kLargeCount + 1, rank));
    MPI_Status status{};
    if (blocks) {
      MPI_Sendrecv(both.data(), kLargeCount, type, next(), 0, &both[2], kLargeCount, type,
                   previous(), 0, MPI_COMM_WORLD, &status);
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isendrecv(both.data(), kLargeCount, type, next(), 0, &both[2], kLargeCount, type,
                    MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, &status);
    }
    EXPECT(status.MPI_SOURCE == previous() && count_in(status) == kLargeCount);
    EXPECT(Ints(both.begin() + 2, both.end()) == spaced(counting(kLargeCount, previous())));
  }
  MPI_Type_free(&type);
}

MPI_CASE_ON_ITS_OWN(exchange_promises) {
  overlapping_buffers_send_what_was_there();
  const ErrorsReturn returned;
  Ints values = counting(2);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
  MPI_Isendrecv_replace(values.data(), 2, MPI_INT, rank, 0, MPI_PROC_NULL, 0, MPI_COMM_WORLD,
                        &request);
  MPI_Wait(&request, &status);
  EXPECT(status.MPI_SOURCE == MPI_PROC_NULL);
  MPI_Isendrecv_replace(values.data(), 1, MPI_INT, MPI_PROC_NULL, 0, rank, 0, MPI_COMM_WORLD,
                        &request);
  EXPECT_ERROR(MPI_ERR_TRUNCATE, MPI_Wait(&request, &status));

  values.resize(kLargeCount);
  MPI_Isendrecv_replace(values.data(), kLargeCount, MPI_INT, rank, 1, rank, 2, MPI_COMM_WORLD,
                        &request);
  MPI_Cancel(&request);
  EXPECT(MPI_Wait(&request, &status) == MPI_SUCCESS);
  int flag = 0;
  MPI_Test_cancelled(&status, &flag);
  EXPECT(flag == 1);
  MPI_Iprobe(rank, 1, MPI_COMM_WORLD, &flag, &status);
  EXPECT(flag == 0);
}

MPI_CASE_ON_ITS_OWN(exchange_death) {
  const ErrorsReturn returned;
  Ints values(kLargeCount);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank != 2) {
    MPI_Isendrecv_replace(values.data(), kLargeCount, MPI_INT, 2, 0, 1 - rank, 0, MPI_COMM_WORLD,
                          &request);
  }
  kill_third_rank();
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Probe(2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  EXPECT(MPI_Ssend(&ranks, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Wait(&request, MPI_STATUS_IGNORE));
  report_survival();
}

void own_messages_are_seen_at_once(int count) {
  const Ints out = counting(count);
  std::vector<Ints> in(3, out);
  std::array<MPI_Request, 3> requests{};
  std::array<int, 3> indices{};
  int found = 0;
  for (std::size_t i = 0; i < 3; ++i)
    MPI_Irecv(in[i].data(), count, MPI_INT, rank, 0, MPI_COMM_WORLD, &requests[i]);
  for (int i = 0; i < 3; ++i) MPI_Ssend(out.data(), count, MPI_INT, rank, 0, MPI_COMM_WORLD);
  MPI_Waitsome(3, requests.data(), &found, indices.data(), MPI_STATUSES_IGNORE);
  EXPECT(found == 3);

  for (MPI_Request& send : requests)
    MPI_Issend(out.data(), count, MPI_INT, rank, 0, MPI_COMM_WORLD, &send);
  MPI_Iprobe(rank, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  EXPECT(found == 1 && !is_done(requests[0]));
  MPI_Cancel(&requests[2]);
  EXPECT(is_done(requests[2]));
  received(count, rank, 0);
  EXPECT(is_done(requests[0]) && !is_done(requests[1]));
  MPI_Request receive = MPI_REQUEST_NULL;
  MPI_Irecv(in[0].data(), count, MPI_INT, rank, 0, MPI_COMM_WORLD, &receive);
  MPI_Test(&receive, &found, MPI_STATUS_IGNORE);
  EXPECT(found == 1);
  MPI_Testall(3, requests.data(), &found, MPI_STATUSES_IGNORE);
  EXPECT(found == 1);
}

MPI_CASE_ON_ITS_OWN(own_messages_do_not_lag) {
  MPI_Sendrecv(nullptr, 0, MPI_INT, rank, 0, nullptr, 0, MPI_INT, rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (const int count : {0, 1, 20'000}) own_messages_are_seen_at_once(count);
}

}  // namespace
}  // namespace test
