// What MPICH exports beside the functions of the standard ABI. Its bindings for Fortran and C++ are
// libraries of their own, which load only if all that they import is here.

#include <boost/preprocessor/cat.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <cstring>

#include "mpi/mpich/translations.hpp"

namespace halyard::mpi::mpich {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define HALYARD_MPICH_RENAME(symbol, name, types) \
  HALYARD_MPICH_EXPORT(int, symbol, MPI_##name, translation::name, types)
#define HALYARD_MPICH_RECOVERY(Result, name, types) \
  HALYARD_MPICH_EXPORT(Result, MPIX_##name, MPIX_##name, With<>, types)
#define HALYARD_MPICH_OPERATION(Result, name, types) \
  HALYARD_MPICH_EXPORT(Result, MPIX_##name, MPIX_##name, CreateOperation, types)
#define HALYARD_MPICH_HANDLER(kind)                                              \
  HALYARD_MPICH_EXPORT(                                                          \
      int, MPIX_##kind##_create_errhandler_x, MPIX_##kind##_create_errhandler_x, \
      CreateHandler<MPI_##kind>,                                                 \
      (MPIX_##kind##_errhandler_function_x*, MPIX_Destructor_function*, void*, MPI_Errhandler*))
#define HALYARD_MPICH_CONVERSIONS(kind, Object)                                   \
  HALYARD_MPICH_EXPORT(int, MPI_##kind##_c2f, MPI_##kind##_toint, Cast, (Object)) \
  HALYARD_MPICH_EXPORT(Object, MPI_##kind##_f2c, MPI_##kind##_fromint, Cast, (int))
#define HALYARD_MPICH_COPY_STATUS(unused, data, name)                          \
  HALYARD_MPICH_DEFINE_JOINED(MPI_Status_, name, const void* from, void* to) { \
    std::memmove(to, from, sizeof(TheirStatus));                               \
    return MPI_SUCCESS;                                                        \
  }
#define HALYARD_MPICH_REFUSE(unused, data, name)                                                  \
  HALYARD_MPICH_DEFINE_JOINED(MPIX_, name) {                                                      \
    return refuse(                                                                                \
        MPI_ERR_UNSUPPORTED_OPERATION,                                                            \
        "MPIX_" BOOST_PP_STRINGIZE(name), "is an extension of MPICH that Halyard does not have"); \
  }
#define HALYARD_MPICH_DEFINE_JOINED(prefix, name, ...) \
  HALYARD_MPICH_DEFINE_NAMED(BOOST_PP_CAT(prefix, name), __VA_ARGS__)
#define HALYARD_MPICH_DEFINE_NAMED(symbol, ...) HALYARD_MPICH_DEFINE(int, symbol, __VA_ARGS__)
#define HALYARD_MPICH_EACH(macro, ...) \
  BOOST_PP_SEQ_FOR_EACH(macro, ~, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))
#define HALYARD_MPICH_ATTRIBUTES(kind)                                                           \
  extern "C" HALYARD_API int MPII_##kind##_set_attr(int object, int key, void* value, int) {     \
    return translation::kind##_set_attr::call(HALYARD_MPI_FORWARDED(MPI_##kind##_set_attr),      \
                                              object, key, value);                               \
  }                                                                                              \
  extern "C" HALYARD_API int MPII_##kind##_get_attr(int object, int key, void* value, int* flag, \
                                                    int) {                                       \
    return get_for_fortran(HALYARD_MPI_FORWARDED(MPI_##kind##_get_attr), object, key, value,     \
                           flag);                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

// Fortran's predefined keys are one more than C's, and give the number instead of its address.
int get_for_fortran(auto get, int object, int key, void* value, int* flag) {
  const int ours = key > 0 ? ToOurs<kKeys>::find(key - 1).value_or(0) : 0;
  const int code = GetAttribute::call(get, object, ours == 0 ? key : key - 1, value, flag);
  if (code != MPI_SUCCESS || *flag == 0 || ours == 0 || ours == MPI_WIN_BASE) return code;
  void*& found = *static_cast<void**>(value);
  found = reinterpret_cast<void*>(ours == MPI_WIN_SIZE ? *static_cast<MPI_Aint*>(found)
                                                       : *static_cast<int*>(found));
  return code;
}

/// `lower` times the lower bound, plus `extent` times the extent.
int get_bound(int type, MPI_Aint* result, MPI_Aint lower, MPI_Aint extent) {
  MPI_Aint its_lower = 0;
  MPI_Aint its_extent = 0;
  const int code = With<>::call(HALYARD_MPI_FORWARDED(MPI_Type_get_extent), type, &its_lower,
                                result == nullptr ? nullptr : &its_extent);
  if (code == MPI_SUCCESS && result != nullptr)
    *result = (lower * its_lower) + (extent * its_extent);
  return code;
}

}  // namespace

HALYARD_MPIX_RECOVERY(HALYARD_MPICH_RECOVERY)
HALYARD_MPIX_OPERATIONS(HALYARD_MPICH_OPERATION)
HALYARD_MPICH_HANDLER(Comm)
HALYARD_MPICH_HANDLER(File)
HALYARD_MPICH_HANDLER(Session)
HALYARD_MPICH_HANDLER(Win)

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): the standard's signature
HALYARD_MPICH_DEFINE(int, MPI_Pcontrol, int, ...) { return MPI_SUCCESS; }

// What MPI 3.0 has removed.

HALYARD_MPICH_RENAME(MPI_Address, Get_address, (const void*, MPI_Aint*))
HALYARD_MPICH_RENAME(MPI_Errhandler_create, Comm_create_errhandler,
                     (MPI_Comm_errhandler_function*, MPI_Errhandler*))
HALYARD_MPICH_RENAME(MPI_Errhandler_get, Comm_get_errhandler, (MPI_Comm, MPI_Errhandler*))
HALYARD_MPICH_RENAME(MPI_Errhandler_set, Comm_set_errhandler, (MPI_Comm, MPI_Errhandler))
HALYARD_MPICH_RENAME(MPI_Type_hindexed, Type_create_hindexed,
                     (int, const int*, const MPI_Aint*, MPI_Datatype, MPI_Datatype*))
HALYARD_MPICH_RENAME(MPI_Type_hvector, Type_create_hvector,
                     (int, int, MPI_Aint, MPI_Datatype, MPI_Datatype*))
HALYARD_MPICH_RENAME(MPI_Type_struct, Type_create_struct,
                     (int, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Datatype*))
HALYARD_MPICH_DEFINE(int, MPI_Type_lb, int type, MPI_Aint* at) { return get_bound(type, at, 1, 0); }
HALYARD_MPICH_DEFINE(int, MPI_Type_ub, int type, MPI_Aint* at) { return get_bound(type, at, 1, 1); }
HALYARD_MPICH_DEFINE(int, MPI_Type_extent, int type, MPI_Aint* extent) {
  return get_bound(type, extent, 0, 1);
}

// Fortran

HALYARD_MPICH_CONVERSIONS(Comm, MPI_Comm)
HALYARD_MPICH_CONVERSIONS(Errhandler, MPI_Errhandler)
HALYARD_MPICH_CONVERSIONS(File, MPI_File)
HALYARD_MPICH_CONVERSIONS(Group, MPI_Group)
HALYARD_MPICH_CONVERSIONS(Info, MPI_Info)
HALYARD_MPICH_CONVERSIONS(Message, MPI_Message)
HALYARD_MPICH_CONVERSIONS(Op, MPI_Op)
HALYARD_MPICH_CONVERSIONS(Request, MPI_Request)
HALYARD_MPICH_CONVERSIONS(Session, MPI_Session)
HALYARD_MPICH_CONVERSIONS(Type, MPI_Datatype)
HALYARD_MPICH_CONVERSIONS(Win, MPI_Win)
HALYARD_MPICH_EACH(HALYARD_MPICH_COPY_STATUS, c2f, f2c, c2f08, f082c, f2f08, f082f)
HALYARD_MPICH_ATTRIBUTES(Comm)
HALYARD_MPICH_ATTRIBUTES(Type)
HALYARD_MPICH_ATTRIBUTES(Win)

// Devices

HALYARD_MPICH_DEFINE(int, MPIX_Query_cuda_support) { return 1; }
HALYARD_MPICH_DEFINE(int, MPIX_Query_hip_support) { return 0; }
HALYARD_MPICH_DEFINE(int, MPIX_Query_ze_support) { return 0; }
HALYARD_MPICH_DEFINE(int, MPIX_GPU_query_support, int kind, int* is_supported) {
  constexpr int cuda = 0;
  if (is_supported == nullptr) return refuse(MPI_ERR_ARG, "MPIX_GPU_query_support", "got null");
  *is_supported = kind == cuda ? 1 : 0;
  return MPI_SUCCESS;
}

HALYARD_MPICH_EACH(HALYARD_MPICH_REFUSE, Allreduce_enqueue, Allreduce_enqueue_c, Async_get_state,
                   Async_spawn, Async_start, Comm_get_stream, Comm_test_threadcomm,
                   Grequest_class_allocate, Grequest_class_create, Grequest_start, Info_set_hex,
                   Irecv_enqueue, Irecv_enqueue_c, Isend_enqueue, Isend_enqueue_c, Recv_enqueue,
                   Recv_enqueue_c, Request_is_complete, Send_enqueue, Send_enqueue_c,
                   Start_progress_thread, Stop_progress_thread, Stream_comm_create,
                   Stream_comm_create_multiplex, Stream_create, Stream_free, Stream_irecv,
                   Stream_irecv_c, Stream_isend, Stream_isend_c, Stream_progress, Stream_recv,
                   Stream_recv_c, Stream_send, Stream_send_c, Threadcomm_finish, Threadcomm_free,
                   Threadcomm_init, Threadcomm_start, Type_iov, Type_iov_len, Wait_enqueue,
                   Waitall_enqueue)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define HALYARD_MPICH_VARIABLE(Type, symbol, ...)              \
  extern "C" HALYARD_API Type mpich_##symbol __asm__(#symbol); \
  constinit Type mpich_##symbol = __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)

HALYARD_MPICH_VARIABLE(int*, MPI_UNWEIGHTED, weight_marks.data());
HALYARD_MPICH_VARIABLE(int*, MPI_WEIGHTS_EMPTY, &weight_marks[1]);
HALYARD_MPICH_VARIABLE(std::intptr_t, MPI_T_PVAR_ALL_HANDLES, 1);
// MPICH's Fortran bindings set the first two.
HALYARD_MPICH_VARIABLE(int*, MPI_F_STATUS_IGNORE, nullptr);
HALYARD_MPICH_VARIABLE(int*, MPI_F_STATUSES_IGNORE, nullptr);
HALYARD_MPICH_VARIABLE(TheirStatus, MPIR_F08_MPI_STATUS_IGNORE_OBJ, {});
HALYARD_MPICH_VARIABLE(TheirStatus, MPIR_F08_MPI_STATUSES_IGNORE_OBJ, {});
HALYARD_MPICH_VARIABLE(TheirStatus*, MPI_F08_STATUS_IGNORE, &mpich_MPIR_F08_MPI_STATUS_IGNORE_OBJ);
HALYARD_MPICH_VARIABLE(TheirStatus*, MPI_F08_STATUSES_IGNORE,
                       &mpich_MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
HALYARD_MPICH_VARIABLE(int, MPIR_fortran_true, 1);
HALYARD_MPICH_VARIABLE(int, MPIR_fortran_false, 0);

}  // namespace halyard::mpi::mpich
