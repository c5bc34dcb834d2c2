/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_COLLECTIVES_H
#define HALYARD_MPI_COLLECTIVES_H

/* clang-format off */
#define HALYARD_MPI_COLLECTIVES(F, C) \
  F(int, Barrier, (MPI_Comm)) \
  F(int, Bcast, (void*, int, MPI_Datatype, int, MPI_Comm)) \
  C(Bcast, (void*, MPI_Count, MPI_Datatype, int, MPI_Comm)) \
  F(int, Gather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm)) \
  C(Gather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, MPI_Comm)) \
  F(int, Gatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, MPI_Datatype, \
    int, MPI_Comm)) \
  C(Gatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, int, MPI_Comm)) \
  F(int, Scatter, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm)) \
  C(Scatter, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Comm)) \
  F(int, Scatterv, (const void*, const int*, const int*, MPI_Datatype, void*, int, MPI_Datatype, \
    int, MPI_Comm)) \
  C(Scatterv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, MPI_Count, \
    MPI_Datatype, int, MPI_Comm)) \
  F(int, Allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Allgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, MPI_Comm)) \
  F(int, Allgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, MPI_Datatype, \
    MPI_Comm)) \
  C(Allgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, MPI_Comm)) \
  F(int, Alltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Alltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, MPI_Comm)) \
  F(int, Alltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, const int*, \
    const int*, MPI_Datatype, MPI_Comm)) \
  C(Alltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm)) \
  F(int, Alltoallw, (const void*, const int*, const int*, const MPI_Datatype*, void*, const int*, \
    const int*, const MPI_Datatype*, MPI_Comm)) \
  C(Alltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, void*, \
    const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm)) \
  F(int, Reduce, (const void*, void*, int, MPI_Datatype, MPI_Op, int, MPI_Comm)) \
  C(Reduce, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm)) \
  F(int, Allreduce, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm)) \
  C(Allreduce, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm)) \
  F(int, Reduce_scatter, (const void*, void*, const int*, MPI_Datatype, MPI_Op, MPI_Comm)) \
  C(Reduce_scatter, (const void*, void*, const MPI_Count*, MPI_Datatype, MPI_Op, MPI_Comm)) \
  F(int, Reduce_scatter_block, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm)) \
  C(Reduce_scatter_block, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm)) \
  F(int, Scan, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm)) \
  C(Scan, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm)) \
  F(int, Exscan, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm)) \
  C(Exscan, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm)) \
  F(int, Ibarrier, (MPI_Comm, MPI_Request*)) \
  F(int, Ibcast, (void*, int, MPI_Datatype, int, MPI_Comm, MPI_Request*)) \
  C(Ibcast, (void*, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Request*)) \
  F(int, Igather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm, \
    MPI_Request*)) \
  C(Igather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, MPI_Comm, \
    MPI_Request*)) \
  F(int, Igatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, MPI_Datatype, \
    int, MPI_Comm, MPI_Request*)) \
  C(Igatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, int, MPI_Comm, MPI_Request*)) \
  F(int, Iscatter, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm, \
    MPI_Request*)) \
  C(Iscatter, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Comm, MPI_Request*)) \
  F(int, Iscatterv, (const void*, const int*, const int*, MPI_Datatype, void*, int, MPI_Datatype, \
    int, MPI_Comm, MPI_Request*)) \
  C(Iscatterv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, MPI_Count, \
    MPI_Datatype, int, MPI_Comm, MPI_Request*)) \
  F(int, Iallgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Iallgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  F(int, Iallgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Iallgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ialltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Ialltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  F(int, Ialltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, const int*, \
    const int*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Ialltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ialltoallw, (const void*, const int*, const int*, const MPI_Datatype*, void*, const int*, \
    const int*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  C(Ialltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, void*, \
    const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  F(int, Ireduce, (const void*, void*, int, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Request*)) \
  C(Ireduce, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Request*)) \
  F(int, Iallreduce, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*)) \
  C(Iallreduce, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*)) \
  F(int, Ireduce_scatter, (const void*, void*, const int*, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Request*)) \
  C(Ireduce_scatter, (const void*, void*, const MPI_Count*, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Request*)) \
  F(int, Ireduce_scatter_block, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Request*)) \
  C(Ireduce_scatter_block, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Request*)) \
  F(int, Iscan, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*)) \
  C(Iscan, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*)) \
  F(int, Iexscan, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*)) \
  C(Iexscan, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request*))

#define HALYARD_MPI_OPERATIONS(F, C) \
  F(int, Op_create, (MPI_User_function*, int, MPI_Op*)) \
  C(Op_create, (MPI_User_function_c*, int, MPI_Op*)) \
  F(int, Op_free, (MPI_Op*)) \
  F(int, Op_commutative, (MPI_Op, int*)) \
  F(int, Reduce_local, (const void*, void*, int, MPI_Datatype, MPI_Op)) \
  C(Reduce_local, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op))

#define HALYARD_MPI_PERSISTENT_COLLECTIVES(F, C) \
  F(int, Allgather_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Allgather_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Allgatherv_init, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Allgatherv_init, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Allreduce_init, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  C(Allreduce_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Alltoall_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Alltoall_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Alltoallv_init, (const void*, const int*, const int*, MPI_Datatype, void*, const int*, \
    const int*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Alltoallv_init, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Alltoallw_init, (const void*, const int*, const int*, const MPI_Datatype*, void*, \
    const int*, const int*, const MPI_Datatype*, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Alltoallw_init, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, void*, \
    const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Barrier_init, (MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Bcast_init, (void*, int, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Bcast_init, (void*, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Exscan_init, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  C(Exscan_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Gather_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Gather_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Gatherv_init, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Gatherv_init, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Reduce_init, (const void*, void*, int, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  C(Reduce_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Reduce_scatter_block_init, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Reduce_scatter_block_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  F(int, Reduce_scatter_init, (const void*, void*, const int*, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Reduce_scatter_init, (const void*, void*, const MPI_Count*, MPI_Datatype, MPI_Op, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  F(int, Scan_init, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  C(Scan_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Scatter_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Scatter_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Scatterv_init, (const void*, const int*, const int*, MPI_Datatype, void*, int, \
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Scatterv_init, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*))

#define HALYARD_MPI_ALL_COLLECTIVES(F, C) \
  HALYARD_MPI_COLLECTIVES(F, C) \
  HALYARD_MPI_OPERATIONS(F, C) \
  HALYARD_MPI_PERSISTENT_COLLECTIVES(F, C)
/* clang-format on */

#endif
