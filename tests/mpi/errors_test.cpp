#include <array>
#include <string>

#include "mpi/harness.hpp"

namespace test {
namespace {

MPI_CASE(each_invalid_argument_has_its_class) {
  const ErrorsReturn returned;
  MPI_Comm world = MPI_COMM_WORLD;
  std::array<int, 64> data{};
  int* in = data.data();
  int* out = &data[32];
  EXPECT_ERROR(MPI_ERR_COMM, MPI_Send(in, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
  EXPECT_ERROR(MPI_ERR_COUNT, MPI_Send(in, -1, MPI_INT, 0, 0, world));
  EXPECT_ERROR(MPI_ERR_TYPE, MPI_Send(in, 1, MPI_DATATYPE_NULL, 0, 0, world));
  EXPECT_ERROR(MPI_SUCCESS, MPI_Send(in, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, world));
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Send(nullptr, 1, MPI_INT, 0, 0, world));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Send(in, 1, MPI_INT, ranks, 0, world));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Send(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, world));
  EXPECT_ERROR(MPI_ERR_TAG, MPI_Send(in, 1, MPI_INT, 0, MPI_ANY_TAG, world));
  EXPECT_ERROR(MPI_ERR_TAG, MPI_Recv(out, 1, MPI_INT, 0, -7, world, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_RANK, MPI_Probe(-7, 0, world, MPI_STATUS_IGNORE));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Isend(in, 1, MPI_INT, 0, 0, world, nullptr));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Comm_rank(world, nullptr));
  EXPECT_ERROR(MPI_ERR_ROOT, MPI_Bcast(in, 1, MPI_INT, ranks, world));
  EXPECT_ERROR(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, world));
  EXPECT_ERROR(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, world));
  EXPECT_ERROR(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAXLOC, world));
  EXPECT_ERROR(MPI_ERR_BUFFER, MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world));
  EXPECT_ERROR(MPI_ERR_COMM, MPI_Comm_free(&world));
  EXPECT_ERROR(MPI_ERR_GROUP, MPI_Group_size(MPI_GROUP_NULL, out));
  EXPECT_ERROR(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(world, out));
  EXPECT_ERROR(MPI_ERR_DIMS, MPI_Dims_create(7, 2, Ints{2, 0}.data()));
  EXPECT_ERROR(MPI_ERR_KEYVAL, MPI_Comm_set_attr(world, MPI_TAG_UB, in));
  MPI_Datatype type = MPI_INT;
  EXPECT_ERROR(MPI_ERR_TYPE, MPI_Type_free(&type));
  EXPECT_ERROR(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
  MPI_Type_contiguous(2, MPI_INT, &type);
  EXPECT_ERROR(MPI_ERR_TYPE, MPI_Send(in, 1, type, 0, 0, world));
  MPI_Type_free(&type);
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_ERROR(MPI_ERR_REQUEST, MPI_Start(&request));
}

MPI_CASE(a_message_that_does_not_fit_is_truncated_and_gone) {
  const ErrorsReturn returned;
  for (const int count : {4, 100'000}) {
    Ints in(3, -1);
    int after = -1;
    std::array<MPI_Request, 2> requests{};
    MPI_Irecv(in.data(), 2, MPI_INT, previous(), 0, MPI_COMM_WORLD, requests.data());
    MPI_Irecv(&after, 1, MPI_INT, previous(), 0, MPI_COMM_WORLD, &requests[1]);
    EXPECT_ERROR(MPI_SUCCESS,
                 MPI_Send(counting(count).data(), count, MPI_INT, next(), 0, MPI_COMM_WORLD));
    MPI_Send(&rank, 1, MPI_INT, next(), 0, MPI_COMM_WORLD);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    std::array<MPI_Status, 2> statuses{};
    EXPECT_ERROR(MPI_ERR_IN_STATUS, MPI_Waitall(2, requests.data(), statuses.data()));
    EXPECT_ERROR(MPI_ERR_TRUNCATE, statuses[0].MPI_ERROR);
    EXPECT(in[2] == -1 && after == previous());
  }
}

Ints handler_calls;

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the standard's signature
void note_error(MPI_Comm* comm, int* code, ...) {
  handler_calls.insert(handler_calls.end(), {MPI_Comm_toint(*comm), class_of(*code)});
}

MPI_CASE(a_handler_is_inherited_and_gets_the_communicator_and_the_code) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(note_error, &handler);
  std::array<MPI_Comm, 2> comms{};
  MPI_Comm_dup(MPI_COMM_WORLD, comms.data());
  MPI_Comm_set_errhandler(comms[0], handler);
  MPI_Errhandler_free(&handler);
  MPI_Comm_split(comms[0], 0, 0, &comms[1]);
  int error_class = 0;
  int code = 0;
  MPI_Add_error_class(&error_class);
  MPI_Add_error_code(error_class, &code);
  MPI_Add_error_string(code, "the mesh is tangled");
  MPI_Comm_call_errhandler(comms[0], code);
  MPI_Bcast(&code, 1, MPI_INT, -1, comms[1]);
  EXPECT(handler_calls ==
         Ints{MPI_Comm_toint(comms[0]), error_class, MPI_Comm_toint(comms[1]), MPI_ERR_ROOT});
  std::string text(MPI_MAX_ERROR_STRING, ' ');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  EXPECT(text.substr(0, static_cast<std::size_t>(length)) == "the mesh is tangled");
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

// MPICH 5.0 gives MPI_SUCCESS after a handler, takes -1 for MPI_ANY_TAG, and has no class for a
// lock.
MPI_CASE_ON_ITS_OWN(exact_classes) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(note_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  EXPECT_ERROR(MPI_ERR_TAG,
               MPI_Recv(nullptr, 0, MPI_INT, 0, -1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  int* memory = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&memory),
                          &window);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  EXPECT_ERROR(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, 0, 0, window));
  MPI_Win_free(&window);
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the standard's signature
void reword_error(MPI_Comm* /*comm*/, int* code, ...) { *code = MPI_ERR_UNKNOWN; }

MPI_CASE_ON_ITS_OWN(a_handler_chooses_the_code) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(reword_error, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  EXPECT(MPI_Send(nullptr, -1, MPI_INT, 0, 0, MPI_COMM_WORLD) == MPI_ERR_UNKNOWN);
}

MPI_CASE(a_callback_may_return_a_code_that_the_program_added) {
  const ErrorsReturn returned;
  static int code = 0;
  MPI_Add_error_class(&code);
  int key = 0;
  const auto refuse = [](MPI_Comm, int, void*, void*, void*, int*) { return code; };
  MPI_Comm_create_keyval(refuse, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  MPI_Comm copy = MPI_COMM_NULL;
  EXPECT_ERROR(code, MPI_Comm_dup(MPI_COMM_SELF, &copy));
  MPI_Comm_delete_attr(MPI_COMM_SELF, key);
}

}  // namespace
}  // namespace test
