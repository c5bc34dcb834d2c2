#include "mpi/messages/support.hpp"

namespace test {
namespace {

constexpr int kRoomForOne = (kLargeCount * int{sizeof(int)}) + MPI_BSEND_OVERHEAD;

int send_buffered(int first, int destination, MPI_Comm comm = MPI_COMM_WORLD) {
  return MPI_Bsend(counting(kLargeCount, first).data(), kLargeCount, MPI_INT, destination, 0, comm);
}

MPI_CASE(buffered_sends_need_no_receive_and_keep_their_order) {
  std::vector<char> buffer(std::size_t{4} * kRoomForOne);
  MPI_Buffer_attach(buffer.data(), 4 * kRoomForOne);
  send_buffered(0, next());
  MPI_Request request = MPI_REQUEST_NULL;
  Ints values = spaced(counting(3, 1));
  MPI_Datatype type = spaced_int();
  MPI_Ibsend(values.data(), 3, type, next(), 0, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Bsend_init(values.data(), 3, type, next(), 0, MPI_COMM_WORLD, &request);
  MPI_Type_free(&type);
  for (const int first : {10, 20}) {
    values[0] = first;
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);
  EXPECT(received(kLargeCount, previous(), 0) == counting(kLargeCount));
  for (const int first : {1, 10, 20}) EXPECT(received(3, previous(), 0) == Ints{first, 2, 3});
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &size);
  EXPECT(address == buffer.data() && size == 4 * kRoomForOne);
}

void a_full_buffer_has_room_after_a_flush() {
  const ErrorsReturn returned;
  EXPECT_ERROR(MPI_ERR_BUFFER, send_buffered(0, rank));
  EXPECT(send_buffered(0, MPI_PROC_NULL) == MPI_SUCCESS);
  std::vector<char> buffer(kRoomForOne);
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Buffer_attach(buffer.data(), -1));
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Buffer_attach(nullptr, 1));
  MPI_Buffer_attach(buffer.data(), kRoomForOne);
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Buffer_attach(buffer.data(), kRoomForOne));
  for (const int first : {1, 2}) {
    EXPECT(send_buffered(first, rank) == MPI_SUCCESS);
    EXPECT_ERROR(MPI_ERR_BUFFER, send_buffered(0, rank));
    MPI_Request flush = MPI_REQUEST_NULL;
    MPI_Buffer_iflush(&flush);
    EXPECT(!is_done(flush));
    // A later send, which the flush must not wait for.
    MPI_Bsend(&first, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    EXPECT(received(kLargeCount, rank, 0) == counting(kLargeCount, first));
    EXPECT(MPI_Wait(&flush, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    EXPECT(received(1, rank, 0) == Ints{first});
  }
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &size);
}

void sends_outlive_their_communicator_and_their_rank() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (rank == 0) {
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    for (const int first : {1, 2}) send_buffered(first, 1, comm);
    MPI_Comm_free(&comm);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    send_buffered(3, 1);
    MPI_Send(nullptr, 0, MPI_INT, 1, 1, MPI_COMM_WORLD);
    return;
  }
  received(0, 0, 1);
  for (const int first : {1, 2})
    EXPECT(received(kLargeCount, 0, 0, comm) == counting(kLargeCount, first));
  EXPECT(received(kLargeCount, 0, 0) == counting(kLargeCount, 3));
}

MPI_CASE_ON_ITS_OWN(buffered_promises) {
  a_full_buffer_has_room_after_a_flush();
  sends_outlive_their_communicator_and_their_rank();
}

MPI_CASE_ON_ITS_OWN(buffered_death) {
  const ErrorsReturn returned;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  EXPECT(rank == 2 || send_buffered(0, 2) == MPI_SUCCESS);
  kill_third_rank();
  EXPECT_ERROR(MPI_ERR_PROC_ABORTED, MPI_Buffer_flush());
  EXPECT(MPI_Buffer_flush() == MPI_SUCCESS);
  EXPECT(send_buffered(0, 1 - rank) == MPI_SUCCESS);
  EXPECT(received(kLargeCount, 1 - rank, 0) == counting(kLargeCount));
  report_survival();
}

}  // namespace
}  // namespace test
