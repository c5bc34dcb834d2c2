// MPI_THREAD_MULTIPLE.

#include <array>
#include <atomic>

#include "mpi/harness.hpp"
#include "threads/together.hpp"

namespace test {
namespace {

MPI_CASE(threads_send_probe_and_wait_on_one_communicator) {
  together([](int tag) {
    for (int round = 0; round < kRounds; ++round) {
      const int count = count_for(round);
      const Ints out = counting(count, round + tag);
      Ints in(out.size());
      std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
      const auto send = round % 5 == 0 ? MPI_Issend : MPI_Isend;
      send(out.data(), count, MPI_INT, next(), tag, MPI_COMM_WORLD, requests.data());
      MPI_Status status;
      if (round % 3 == 0) {
        MPI_Probe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        EXPECT(count_in(status) == count);
        MPI_Recv(in.data(), count, MPI_INT, status.MPI_SOURCE, tag, MPI_COMM_WORLD, &status);
      } else {
        MPI_Irecv(in.data(), count, MPI_INT, previous(), tag, MPI_COMM_WORLD, &requests[1]);
      }
      int index = 0;
      MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
      for (int done = 0; round % 3 == 1 && done == 0; std::this_thread::yield())
        MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE);
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      EXPECT(in == out);
    }
  });
}

MPI_CASE(each_message_goes_to_one_of_the_threads_that_compete_for_it) {
  std::array<std::atomic<int>, kRounds> copies{};
  const std::jthread sender{[] {
    for (int round = 0; round < kRounds; ++round)
      MPI_Send(counting(count_for(round)).data(), count_for(round), MPI_INT, next(), round,
               MPI_COMM_WORLD);
  }};
  together([&](int /*thread*/) {
    for (int round = 0; round < kRounds / kThreads; ++round) {
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      MPI_Mprobe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
      Ints in(static_cast<std::size_t>(count_in(status)));
      MPI_Mrecv(in.data(), count_in(status), MPI_INT, &message, &status);
      EXPECT(in == counting(count_for(status.MPI_TAG)));
      EXPECT(++copies.at(static_cast<std::size_t>(status.MPI_TAG)) == 1);
    }
  });
}

MPI_CASE(one_thread_cancels_what_another_waits_for) {
  together([](int tag) {
    for (int round = 0; round < kRounds / 4; ++round) {
      int value = 0;
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &request);
      const std::jthread canceller{[request]() mutable { MPI_Cancel(&request); }};
      MPI_Status status;
      MPI_Wait(&request, &status);
      MPI_Test_cancelled(&status, &value);
      EXPECT(value == 1);
    }
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
void add_pairs(void* from, void* into, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < 2 * *count; ++i) static_cast<int*>(into)[i] += static_cast<int*>(from)[i];
}

/// Makes, uses and frees one object of each kind, all of which live in tables that threads share.
void use_new_objects(MPI_Comm parent) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(parent, 0, -rank, &comm);
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Op add = MPI_OP_NULL;
  MPI_Op_create(add_pairs, 1, &add);
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);

  Ints values{1, 2};
  MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, pair, add, comm);
  EXPECT(values == Ints{ranks, 2 * ranks});
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Send(values.data(), 1, pair, ranks, 0, comm));
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &group);
  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, comm, static_cast<void*>(&base), &window);
  MPI_Win_fence(0, window);

  MPI_Win_free(&window);
  MPI_Group_free(&group);
  MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
  MPI_Comm_free_keyval(&key);
  MPI_Op_free(&add);
  MPI_Type_free(&pair);
  MPI_Comm_free(&comm);
}

MPI_CASE(threads_run_collectives_on_communicators_of_their_own) {
  std::array<MPI_Comm, kThreads> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Datatype shared_type = spaced_int();
  together([&](int thread) {
    MPI_Comm& comm = comms.at(static_cast<std::size_t>(thread));
    for (int round = 0; round < kRounds; ++round) {
      const int count = count_for(round);
      Ints values = counting(count, rank);
      MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_MAX, comm);
      EXPECT(values == counting(count, ranks - 1));
      Ints gaps = spaced(counting(5, rank));
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Ibcast(gaps.data(), 5, shared_type, round % ranks, comm, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT(gaps == spaced(counting(5, round % ranks)));
      if (round % 6 == 0) use_new_objects(comm);
    }
    MPI_Comm_free(&comm);
  });
  MPI_Type_free(&shared_type);
}

}  // namespace
}  // namespace test
