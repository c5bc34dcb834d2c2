#include <array>
#include <chrono>
#include <thread>

#include "mpi/messages/support.hpp"

namespace test {
namespace {

/// Counts the calls of a generalised request's functions.
struct Callbacks {
  MPI_Request start() {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Grequest_start(
        [](void* self, MPI_Status* status) {
          ++static_cast<Callbacks*>(self)->queries;
          status->MPI_TAG = 7;
          MPI_Status_set_cancelled(status, 0);
          return MPI_Status_set_elements(status, MPI_INT, 5);
        },
        [](void* self) {
          ++static_cast<Callbacks*>(self)->frees;
          return static_cast<Callbacks*>(self)->code_of_free;
        },
        [](void* self, int is_complete) {
          static_cast<Callbacks*>(self)->cancels.push_back(is_complete != 0 ? 1 : 0);
          return int{MPI_SUCCESS};
        },
        this, &request);
    return request;
  }

  int queries = 0;
  int frees = 0;
  Ints cancels;
  int code_of_free = MPI_SUCCESS;
};

MPI_CASE(a_generalised_request_calls_its_functions) {
  Callbacks calls;
  MPI_Request request = calls.start();
  EXPECT(!is_done(request));
  MPI_Cancel(&request);
  MPI_Grequest_complete(request);
  MPI_Cancel(&request);
  EXPECT(calls.cancels == Ints{0, 1} && calls.queries == 0);
  EXPECT(is_done(request) && calls.queries == 1 && calls.frees == 0);
  MPI_Status status{};
  MPI_Wait(&request, &status);
  EXPECT(request == MPI_REQUEST_NULL && calls.queries == 2 && calls.frees == 1);
  EXPECT(status.MPI_TAG == 7 && count_in(status) == 5);
}

void the_later_of_free_and_complete_frees() {
  Callbacks calls;
  MPI_Request request = calls.start();
  MPI_Request copy = request;
  MPI_Request_free(&request);
  EXPECT(calls.frees == 0);
  MPI_Grequest_complete(copy);
  EXPECT(calls.frees == 1 && calls.queries == 0);

  const ErrorsReturn returned;
  EXPECT_ERROR(MPI_ERR_REQUEST, MPI_Grequest_complete(copy));
  calls.code_of_free = MPI_ERR_IO;
  request = calls.start();
  MPI_Grequest_complete(request);
  EXPECT_ERROR(MPI_ERR_REQUEST, MPI_Grequest_complete(request));
  EXPECT_ERROR(MPI_ERR_IO, MPI_Request_free(&request));
  EXPECT(calls.frees == 2);
}

MPI_CASE_ON_ITS_OWN(a_generalised_request_wakes_its_waiter) {
  the_later_of_free_and_complete_frees();
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(nullptr, 0, MPI_INT, rank, 0, MPI_COMM_WORLD, requests.data());
  for (const bool is_mixed : {true, false}) {
    Callbacks calls;
    requests[1] = calls.start();
    const std::jthread completer{[request = requests[1]] {
      std::this_thread::sleep_for(std::chrono::milliseconds{30});  // So that the waiter sleeps.
      MPI_Grequest_complete(request);
    }};
    int index = 1;
    is_mixed ? MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE)
             : MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT(index == 1 && calls.frees == 1);
    if (is_mixed) MPI_Cancel(requests.data());
    MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  }
}

}  // namespace
}  // namespace test
