#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <thread>

#include "mpi/harness.hpp"

namespace test {
namespace {

constexpr std::array kCounts{0, 1, 1000, 300'000};

MPI_CASE(every_kind_of_send_reaches_a_posted_receive) {
  for (const auto send : {MPI_Send, MPI_Ssend, MPI_Rsend}) {
    for (const int count : kCounts) {
      Ints in(static_cast<std::size_t>(count) + 1, -1);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(in.data(), count + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                &request);
      MPI_Barrier(MPI_COMM_WORLD);
      send(counting(count, rank).data(), count, MPI_INT, next(), count, MPI_COMM_WORLD);
      MPI_Status status{};
      status.MPI_ERROR = 77;
      MPI_Wait(&request, &status);
      EXPECT(request == MPI_REQUEST_NULL && status.MPI_ERROR == 77);
      EXPECT(status.MPI_SOURCE == previous() && status.MPI_TAG == count &&
             count_in(status) == count);
      EXPECT(in.back() == -1);
      in.pop_back();
      EXPECT(in == counting(count, previous()));
    }
  }
}

MPI_CASE(messages_of_all_sizes_keep_their_order) {
  std::vector<Ints> out;
  std::vector<MPI_Request> requests(2 * kCounts.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Ints& data =
        out.emplace_back(counting(kCounts.at(i % kCounts.size()), static_cast<int>(i)));
    MPI_Isend_c(data.data(), std::ssize(data), MPI_INT, next(), 5, MPI_COMM_WORLD, &requests[i]);
  }
  for (const Ints& expected : out) {
    MPI_Status status;
    MPI_Probe(previous(), 5, MPI_COMM_WORLD, &status);
    Ints in(static_cast<std::size_t>(count_in(status)));
    MPI_Recv_c(in.data(), std::ssize(in), MPI_INT, previous(), 5, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
    EXPECT(in == expected);
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
}

MPI_CASE(a_synchronous_send_waits_for_its_receive_and_not_for_a_probe) {
  for (const int count : {0, 1}) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Issend(&rank, count, MPI_INT, next(), 1, MPI_COMM_WORLD, &request);
    MPI_Probe(previous(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    int is_done = 1;
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    EXPECT(is_done == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    int in = 0;
    MPI_Recv(&in, 1, MPI_INT, previous(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (is_done == 0) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
}

MPI_CASE(sendrecv_turns_a_ring_also_in_place) {
  for (const int count : kCounts) {
    Ints data = counting(count, rank);
    Ints in(data.size());
    MPI_Status status;
    MPI_Sendrecv(data.data(), count, MPI_INT, next(), 1, in.data(), count, MPI_INT, previous(), 1,
                 MPI_COMM_WORLD, &status);
    EXPECT(in == counting(count, previous()) && status.MPI_SOURCE == previous());
    MPI_Sendrecv_replace(data.data(), count, MPI_INT, previous(), 2, next(), 2, MPI_COMM_WORLD,
                         &status);
    EXPECT(data == counting(count, next()) && count_in(status) == count);
  }
}

MPI_CASE(a_send_to_the_null_process_does_not_read_its_buffer) {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 1, 100, MPI_INT, &column);
  MPI_Type_commit(&column);
  void* const forbidden = ::mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::array<MPI_Request, 3> requests{};
  MPI_Send(forbidden, 1, column, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Isend(forbidden, 1, column, MPI_PROC_NULL, 0, MPI_COMM_WORLD, requests.data());
  MPI_Issend(forbidden, 1, column, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Irecv(forbidden, 1, column, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[2]);
  EXPECT(MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS);
  MPI_Type_free(&column);
  ::munmap(forbidden, 4096);
}

MPI_CASE(the_null_process_sends_and_receives_nothing) {
  const auto is_from_nobody = [](const MPI_Status& status) {
    return status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG &&
           count_in(status) == 0;
  };
  int value = 5;
  std::array<MPI_Status, 4> statuses{};
  MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, statuses.data());
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, &statuses[1]);
  EXPECT(message == MPI_MESSAGE_NO_PROC);
  MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[2]);
  int flag = 0;
  MPI_Iprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &flag, &statuses[3]);
  for (const MPI_Status& status : statuses) EXPECT(is_from_nobody(status));
  EXPECT(value == 5 && flag == 1 && message == MPI_MESSAGE_NULL);
}

MPI_CASE(a_matched_probe_takes_its_message_out_of_the_line) {
  for (const int count : kCounts) {
    int flag = 1;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, &flag, &message, &status);
    EXPECT(flag == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    const std::array out{counting(count, 1), counting(count, 2), counting(count, 3)};
    std::array<MPI_Request, 4> requests{};
    for (std::size_t i = 0; i < 3; ++i)
      MPI_Isend(out.at(i).data(), count, MPI_INT, next(), 3, MPI_COMM_WORLD, &requests.at(i));
    while (flag == 0) MPI_Improbe(MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, &flag, &message, &status);
    EXPECT(status.MPI_SOURCE == previous() && count_in(status) == count);
    MPI_Message second = MPI_MESSAGE_NULL;
    MPI_Mprobe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &second, MPI_STATUS_IGNORE);
    std::array in{counting(count), counting(count), counting(count)};
    MPI_Recv(in[2].data(), count, MPI_INT, previous(), 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Imrecv(in[1].data(), count, MPI_INT, &second, &requests[3]);
    MPI_Mrecv(in[0].data(), count, MPI_INT, &message, &status);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(in == out && status.MPI_TAG == 3 && second == MPI_MESSAGE_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

MPI_CASE(persistent_requests_read_their_buffers_at_each_start) {
  MPI_Datatype type = spaced_int();
  Ints out(6, -1);
  Ints in(6, -1);
  std::array<MPI_Request, 2> requests{};
  MPI_Recv_init(in.data(), 3, type, previous(), 0, MPI_COMM_WORLD, requests.data());
  MPI_Ssend_init(out.data(), 3, type, next(), 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Type_free(&type);
  MPI_Status status;
  MPI_Wait(requests.data(), &status);
  EXPECT(status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG &&
         count_in(status) == 0);
  for (int round = 0; round < 5; ++round) {
    std::ranges::copy(spaced(counting(3, rank + round)), out.begin());
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT(in == spaced(counting(3, previous() + round)) && requests[0] != MPI_REQUEST_NULL);
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

MPI_CASE(any_and_some_report_only_what_is_done) {
  std::array<int, 3> in{};
  std::array<MPI_Request, 4> requests{{{}, {}, {}, MPI_REQUEST_NULL}};
  for (int tag = 0; tag < 3; ++tag)
    MPI_Irecv(in.data() + tag, 1, MPI_INT, 0, tag, MPI_COMM_SELF, requests.data() + tag);
  int index = 0;
  int flag = 1;
  int done = 1;
  std::array<int, 4> indices{};
  std::array<MPI_Status, 4> statuses{};
  MPI_Testany(4, requests.data(), &index, &flag, statuses.data());
  MPI_Testsome(4, requests.data(), &done, indices.data(), statuses.data());
  EXPECT(flag == 0 && index == MPI_UNDEFINED && done == 0);
  MPI_Send(&ranks, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
  while (flag == 0) MPI_Request_get_status(requests[2], &flag, statuses.data());
  MPI_Testall(4, requests.data(), &flag, statuses.data());
  EXPECT(flag == 0 && requests[2] != MPI_REQUEST_NULL && in[2] == ranks);
  MPI_Waitany(4, requests.data(), &index, statuses.data());
  EXPECT(index == 2 && statuses[0].MPI_TAG == 2 && requests[2] == MPI_REQUEST_NULL);
  MPI_Send(&ranks, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
  MPI_Waitsome(4, requests.data(), &done, indices.data(), statuses.data());
  EXPECT(done == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1);
  MPI_Send(&ranks, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  while (flag == 0) MPI_Testall(4, requests.data(), &flag, statuses.data());
  EXPECT(statuses[0].MPI_TAG == 0 && statuses[3].MPI_TAG == MPI_ANY_TAG);
  MPI_Waitany(4, requests.data(), &index, MPI_STATUS_IGNORE);
  MPI_Waitsome(4, requests.data(), &done, indices.data(), MPI_STATUSES_IGNORE);
  EXPECT(index == MPI_UNDEFINED && done == MPI_UNDEFINED);
}

MPI_CASE(only_an_unmatched_receive_is_cancelled) {
  for (const int is_sent : {0, 1}) {
    int in = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&in, 1, MPI_INT, previous(), 9, MPI_COMM_WORLD, &request);
    if (is_sent != 0) MPI_Ssend(&rank, 1, MPI_INT, next(), 9, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Cancel(&request);
    MPI_Status status;
    MPI_Wait(&request, &status);
    int is_cancelled = -1;
    MPI_Test_cancelled(&status, &is_cancelled);
    EXPECT(is_cancelled == 1 - is_sent && in == (is_sent != 0 ? previous() : -1));
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

MPI_CASE(a_request_outlasts_its_handle_its_type_and_its_communicator) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Datatype type = spaced_int();
  const Ints out = counting(100'000, rank);
  Ints in(2 * out.size(), -1);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(in.data(), 100'000, type, previous(), 0, comm, requests.data());
  MPI_Isend(out.data(), 100'000, MPI_INT, next(), 0, comm, &requests[1]);
  MPI_Request_free(&requests[1]);
  MPI_Type_free(&type);
  MPI_Comm_free(&comm);
  MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  EXPECT(in == spaced(counting(100'000, previous())));
  MPI_Barrier(MPI_COMM_WORLD);
}

MPI_CASE(threads_send_receive_and_reduce_at_once) {
  std::array<MPI_Comm, 3> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (int tag = 0; tag < 3; ++tag) {
    threads.emplace_back([tag, comm = comms.at(static_cast<std::size_t>(tag))] {
      int is_main = 1;
      MPI_Is_thread_main(&is_main);
      EXPECT(is_main == 0);
      for (int round = 0; round < 10; ++round) {
        const int count = round % 2 == 0 ? 1 : 30'000;
        Ints data = counting(count, rank + tag);
        MPI_Sendrecv_replace(data.data(), count, MPI_INT, next(), tag, previous(), tag,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(data == counting(count, previous() + tag));
        int total = tag;
        MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, comm);
        EXPECT(total == tag * ranks);
      }
    });
  }
  threads.clear();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

}  // namespace
}  // namespace test
