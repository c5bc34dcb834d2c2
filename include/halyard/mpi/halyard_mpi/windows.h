/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_WINDOWS_H
#define HALYARD_MPI_WINDOWS_H

/* clang-format off */
#define HALYARD_MPI_WINDOWS(F, C) \
  F(int, Win_create, (void*, MPI_Aint, int, MPI_Info, MPI_Comm, MPI_Win*)) \
  C(Win_create, (void*, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win*)) \
  F(int, Win_allocate, (MPI_Aint, int, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  C(Win_allocate, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  F(int, Win_allocate_shared, (MPI_Aint, int, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  C(Win_allocate_shared, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  F(int, Win_create_dynamic, (MPI_Info, MPI_Comm, MPI_Win*)) \
  F(int, Win_attach, (MPI_Win, void*, MPI_Aint)) \
  F(int, Win_detach, (MPI_Win, const void*)) \
  F(int, Win_shared_query, (MPI_Win, int, MPI_Aint*, int*, void*)) \
  C(Win_shared_query, (MPI_Win, int, MPI_Aint*, MPI_Aint*, void*)) \
  F(int, Win_free, (MPI_Win*)) \
  F(int, Win_get_group, (MPI_Win, MPI_Group*)) \
  F(int, Win_set_info, (MPI_Win, MPI_Info)) \
  F(int, Win_get_info, (MPI_Win, MPI_Info*))

#define HALYARD_MPI_EPOCHS(F, C) \
  F(int, Win_fence, (int, MPI_Win)) \
  F(int, Win_post, (MPI_Group, int, MPI_Win)) \
  F(int, Win_start, (MPI_Group, int, MPI_Win)) \
  F(int, Win_complete, (MPI_Win)) \
  F(int, Win_wait, (MPI_Win)) \
  F(int, Win_test, (MPI_Win, int*)) \
  F(int, Win_lock, (int, int, int, MPI_Win)) \
  F(int, Win_unlock, (int, MPI_Win)) \
  F(int, Win_lock_all, (int, MPI_Win)) \
  F(int, Win_unlock_all, (MPI_Win)) \
  F(int, Win_sync, (MPI_Win)) \
  F(int, Win_flush_all, (MPI_Win)) \
  F(int, Win_flush_local, (int, MPI_Win)) \
  F(int, Win_flush_local_all, (MPI_Win))

#define HALYARD_MPI_WINDOW_FLUSH(F, C) \
  F(int, Win_flush, (int, MPI_Win))

#define HALYARD_MPI_WINDOW_ACCESSES(F, C) \
  F(int, Put, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win)) \
  C(Put, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win)) \
  F(int, Get, (void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win)) \
  C(Get, (void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win)) \
  F(int, Accumulate, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op, \
    MPI_Win)) \
  C(Accumulate, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, \
    MPI_Op, MPI_Win))

#define HALYARD_MPI_OTHER_WINDOW_ACCESSES(F, C) \
  F(int, Get_accumulate, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Aint, \
    int, MPI_Datatype, MPI_Op, MPI_Win)) \
  C(Get_accumulate, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win)) \
  F(int, Fetch_and_op, (const void*, void*, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win)) \
  F(int, Compare_and_swap, (const void*, const void*, void*, MPI_Datatype, int, MPI_Aint, \
    MPI_Win)) \
  F(int, Rput, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  C(Rput, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  F(int, Rget, (void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  C(Rget, (void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  F(int, Raccumulate, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op, \
    MPI_Win, MPI_Request*)) \
  C(Raccumulate, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, \
    MPI_Op, MPI_Win, MPI_Request*)) \
  F(int, Rget_accumulate, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, \
    MPI_Aint, int, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request*)) \
  C(Rget_accumulate, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request*))

#define HALYARD_MPI_ALL_WINDOWS(F, C) \
  HALYARD_MPI_WINDOWS(F, C) \
  HALYARD_MPI_EPOCHS(F, C) \
  HALYARD_MPI_WINDOW_FLUSH(F, C) \
  HALYARD_MPI_WINDOW_ACCESSES(F, C) \
  HALYARD_MPI_OTHER_WINDOW_ACCESSES(F, C)
/* clang-format on */

#endif
