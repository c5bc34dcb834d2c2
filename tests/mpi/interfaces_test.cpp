// The tools interface, the removal of error codes, and what the library has for Fortran.

#include <array>
#include <cstdint>
#include <string>

#include "mpi/harness.hpp"

namespace test {
namespace {

// MPICH counts MPI_Init among the users.
MPI_CASE_ON_ITS_OWN(tools_count_their_users) {
  int provided = -1;
  int count = -1;
  EXPECT(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
  for (int i = 0; i < 2; ++i)
    EXPECT(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS);
  EXPECT(provided == MPI_THREAD_MULTIPLE && MPI_T_finalize() == MPI_SUCCESS);
  EXPECT(MPI_T_cvar_get_num(&count) == MPI_SUCCESS && count == 0);
  EXPECT(MPI_T_cvar_get_index("no such variable", &count) == MPI_T_ERR_INVALID_NAME);
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  EXPECT(MPI_T_pvar_session_create(&session) == MPI_SUCCESS);
  EXPECT(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
  EXPECT(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
  EXPECT(MPI_T_finalize() == MPI_SUCCESS);
  EXPECT(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
}

MPI_CASE(an_error_class_is_removed_after_its_codes_and_strings) {
  const ErrorsReturn returned;
  int error_class = 0;
  int code = 0;
  MPI_Add_error_class(&error_class);
  MPI_Add_error_code(error_class, &code);
  MPI_Add_error_string(code, "the mesh is tangled");
  EXPECT(MPI_Remove_error_class(error_class) != MPI_SUCCESS);
  EXPECT(MPI_Remove_error_code(code) != MPI_SUCCESS);
  EXPECT(MPI_Remove_error_string(code) == MPI_SUCCESS);
  EXPECT(MPI_Remove_error_code(code) == MPI_SUCCESS);
  EXPECT(MPI_Remove_error_class(error_class) == MPI_SUCCESS);
  EXPECT(MPI_Remove_error_class(error_class) != MPI_SUCCESS);
}

// MPICH's header for the standard ABI has none of these names.
#ifndef MPI_ABI
MPI_CASE_ON_ITS_OWN(fortran) {
  const ErrorsReturn returned;
  const MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD);
  EXPECT(MPI_Comm_f2c(world) == MPI_COMM_WORLD);
  EXPECT(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
  MPI_Status status{};
  status.MPI_TAG = 7;
  std::array<MPI_Fint, MPI_F_STATUS_SIZE> in_fortran{};
  MPI_Status_c2f(&status, in_fortran.data());
  EXPECT(in_fortran[MPI_F_TAG] == 7);

  MPI_Info info = MPI_INFO_NULL;
  MPI_Abi_get_fortran_info(&info);
  std::array<char, 8> value{};
  int found = 0;
  MPI_Info_get(info, "mpi_integer_size", 7, value.data(), &found);
  EXPECT(found != 0 && value.data() == std::to_string(sizeof(MPI_Fint)));
  MPI_Info_set(info, "mpi_integer_size", "8");
  EXPECT_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
  MPI_Info_set(info, "mpi_integer_size", value.data());
  EXPECT_ERROR(MPI_SUCCESS, MPI_Abi_set_fortran_info(info));
  EXPECT_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
  MPI_Info_free(&info);

  std::int16_t truth = -1;
  std::int16_t falsehood = -1;
  EXPECT_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(2, &truth, &falsehood));
  EXPECT_ERROR(MPI_ERR_ARG, MPI_Abi_get_fortran_booleans(3, &truth, &falsehood, &found));
  MPI_Abi_get_fortran_booleans(2, &truth, &falsehood, &found);
  EXPECT(found != 0 && truth == 1 && falsehood == 0);
  EXPECT_ERROR(MPI_SUCCESS, MPI_Abi_set_fortran_booleans(2, &truth, &falsehood));
  EXPECT_ERROR(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(2, &truth, &falsehood));
}

MPI_CASE_ON_ITS_OWN(callbacks_with_a_state) {
  int offset = 10;
  const auto add = [](void* in, void* out, MPI_Count count, MPI_Datatype type, void* state) {
    EXPECT(count == 1 && type == MPI_INT);
    *static_cast<int*>(out) += *static_cast<int*>(in) + *static_cast<int*>(state);
  };
  MPI_Op op = MPI_OP_NULL;
  MPIX_Op_create_x(add, [](void* state) { *static_cast<int*>(state) = -1; }, 1, &offset, &op);
  const int one = 1;
  int sum = 2;
  MPI_Reduce_local(&one, &sum, 1, MPI_INT, op);
  MPI_Op_free(&op);
  EXPECT(sum == 13 && offset == -1);

  static int noted = 0;
  const auto note = [](MPI_Comm comm, int code, void* state) {
    EXPECT(comm == MPI_COMM_SELF);
    *static_cast<int*>(state) = code;
  };
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPIX_Comm_create_errhandler_x(note, nullptr, &noted, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  MPI_Bcast(&sum, 1, MPI_INT, 1, MPI_COMM_SELF);
  EXPECT_ERROR(MPI_ERR_ROOT, noted);
}
#endif

}  // namespace
}  // namespace test
