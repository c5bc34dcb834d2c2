/* Every function of the MPI 5.0 ABI but the variadic MPI_Pcontrol. This table makes the
 * declarations in mpi.h, the exports of both libraries, and the manual's list of what is supported.
 *
 * F(result, name, parameters) is MPI_name, and C(name, parameters) its large-count form MPI_name_c.
 */
#ifndef HALYARD_MPI_FUNCTIONS_H
#define HALYARD_MPI_FUNCTIONS_H

/* clang-format off */
#define HALYARD_MPI_ENVIRONMENT(F, C) \
  F(int, Init, (int*, char***)) \
  F(int, Init_thread, (int*, char***, int, int*)) \
  F(int, Initialized, (int*)) \
  F(int, Finalize, (void)) \
  F(int, Finalized, (int*)) \
  F(int, Abort, (MPI_Comm, int)) \
  F(int, Query_thread, (int*)) \
  F(int, Is_thread_main, (int*)) \
  F(int, Get_version, (int*, int*)) \
  F(int, Get_library_version, (char*, int*)) \
  F(int, Abi_get_version, (int*, int*)) \
  F(int, Abi_get_info, (MPI_Info*)) \
  F(int, Get_processor_name, (char*, int*)) \
  F(double, Wtime, (void)) \
  F(double, Wtick, (void))

#define HALYARD_MPI_ERRORS(F, C) \
  F(int, Error_class, (int, int*)) \
  F(int, Error_string, (int, char*, int*)) \
  F(int, Add_error_class, (int*)) \
  F(int, Add_error_code, (int, int*)) \
  F(int, Add_error_string, (int, const char*)) \
  F(int, Errhandler_free, (MPI_Errhandler*)) \
  F(int, Comm_create_errhandler, (MPI_Comm_errhandler_function*, MPI_Errhandler*)) \
  F(int, Comm_set_errhandler, (MPI_Comm, MPI_Errhandler)) \
  F(int, Comm_get_errhandler, (MPI_Comm, MPI_Errhandler*)) \
  F(int, Comm_call_errhandler, (MPI_Comm, int)) \
  F(int, Win_create_errhandler, (MPI_Win_errhandler_function*, MPI_Errhandler*)) \
  F(int, Win_set_errhandler, (MPI_Win, MPI_Errhandler)) \
  F(int, Win_get_errhandler, (MPI_Win, MPI_Errhandler*)) \
  F(int, Win_call_errhandler, (MPI_Win, int))

#define HALYARD_MPI_INFO(F, C) \
  F(int, Info_create, (MPI_Info*)) \
  F(int, Info_create_env, (int, char**, MPI_Info*)) \
  F(int, Info_dup, (MPI_Info, MPI_Info*)) \
  F(int, Info_free, (MPI_Info*)) \
  F(int, Info_set, (MPI_Info, const char*, const char*)) \
  F(int, Info_delete, (MPI_Info, const char*)) \
  F(int, Info_get, (MPI_Info, const char*, int, char*, int*)) \
  F(int, Info_get_string, (MPI_Info, const char*, int*, char*, int*)) \
  F(int, Info_get_valuelen, (MPI_Info, const char*, int*, int*)) \
  F(int, Info_get_nkeys, (MPI_Info, int*)) \
  F(int, Info_get_nthkey, (MPI_Info, int, char*))

#define HALYARD_MPI_MEMORY(F, C) \
  F(int, Alloc_mem, (MPI_Aint, MPI_Info, void*)) \
  F(int, Free_mem, (void*)) \
  F(int, Get_address, (const void*, MPI_Aint*)) \
  F(MPI_Aint, Aint_add, (MPI_Aint, MPI_Aint)) \
  F(MPI_Aint, Aint_diff, (MPI_Aint, MPI_Aint))

#define HALYARD_MPI_MESSAGES(F, C) \
  F(int, Send, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Send, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Ssend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Ssend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Rsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Rsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Recv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status*)) \
  C(Recv, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Status*)) \
  F(int, Isend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Isend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Issend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Issend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Irsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Irsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Irecv, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Irecv, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Send_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Send_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Ssend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Ssend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Rsend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Rsend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Recv_init, (void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Recv_init, (void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Sendrecv, (const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, \
    MPI_Comm, MPI_Status*)) \
  C(Sendrecv, (const void*, MPI_Count, MPI_Datatype, int, int, void*, MPI_Count, MPI_Datatype, \
    int, int, MPI_Comm, MPI_Status*)) \
  F(int, Sendrecv_replace, (void*, int, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Status*)) \
  C(Sendrecv_replace, (void*, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Status*)) \
  F(int, Probe, (int, int, MPI_Comm, MPI_Status*)) \
  F(int, Iprobe, (int, int, MPI_Comm, int*, MPI_Status*)) \
  F(int, Mprobe, (int, int, MPI_Comm, MPI_Message*, MPI_Status*)) \
  F(int, Improbe, (int, int, MPI_Comm, int*, MPI_Message*, MPI_Status*)) \
  F(int, Mrecv, (void*, int, MPI_Datatype, MPI_Message*, MPI_Status*)) \
  C(Mrecv, (void*, MPI_Count, MPI_Datatype, MPI_Message*, MPI_Status*)) \
  F(int, Imrecv, (void*, int, MPI_Datatype, MPI_Message*, MPI_Request*)) \
  C(Imrecv, (void*, MPI_Count, MPI_Datatype, MPI_Message*, MPI_Request*))

#define HALYARD_MPI_REQUESTS(F, C) \
  F(int, Wait, (MPI_Request*, MPI_Status*)) \
  F(int, Waitall, (int, MPI_Request*, MPI_Status*)) \
  F(int, Waitany, (int, MPI_Request*, int*, MPI_Status*)) \
  F(int, Waitsome, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Test, (MPI_Request*, int*, MPI_Status*)) \
  F(int, Testall, (int, MPI_Request*, int*, MPI_Status*)) \
  F(int, Testany, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Testsome, (int, MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Request_get_status, (MPI_Request, int*, MPI_Status*)) \
  F(int, Request_get_status_all, (int, const MPI_Request*, int*, MPI_Status*)) \
  F(int, Request_get_status_any, (int, const MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Request_get_status_some, (int, const MPI_Request*, int*, int*, MPI_Status*)) \
  F(int, Start, (MPI_Request*)) \
  F(int, Startall, (int, MPI_Request*)) \
  F(int, Cancel, (MPI_Request*)) \
  F(int, Request_free, (MPI_Request*))

#define HALYARD_MPI_STATUSES(F, C) \
  F(int, Get_count, (const MPI_Status*, MPI_Datatype, int*)) \
  C(Get_count, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Get_elements, (const MPI_Status*, MPI_Datatype, int*)) \
  C(Get_elements, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Get_elements_x, (const MPI_Status*, MPI_Datatype, MPI_Count*)) \
  F(int, Test_cancelled, (const MPI_Status*, int*)) \
  F(int, Status_get_source, (const MPI_Status*, int*)) \
  F(int, Status_get_tag, (const MPI_Status*, int*)) \
  F(int, Status_get_error, (const MPI_Status*, int*)) \
  F(int, Status_set_source, (MPI_Status*, int)) \
  F(int, Status_set_tag, (MPI_Status*, int)) \
  F(int, Status_set_error, (MPI_Status*, int)) \
  F(int, Status_set_cancelled, (MPI_Status*, int)) \
  F(int, Status_set_elements, (MPI_Status*, MPI_Datatype, int)) \
  C(Status_set_elements, (MPI_Status*, MPI_Datatype, MPI_Count)) \
  F(int, Status_set_elements_x, (MPI_Status*, MPI_Datatype, MPI_Count))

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

#define HALYARD_MPI_COMMUNICATORS(F, C) \
  F(int, Comm_rank, (MPI_Comm, int*)) \
  F(int, Comm_size, (MPI_Comm, int*)) \
  F(int, Comm_group, (MPI_Comm, MPI_Group*)) \
  F(int, Comm_compare, (MPI_Comm, MPI_Comm, int*)) \
  F(int, Comm_test_inter, (MPI_Comm, int*)) \
  F(int, Comm_get_parent, (MPI_Comm*)) \
  F(int, Comm_dup, (MPI_Comm, MPI_Comm*)) \
  F(int, Comm_dup_with_info, (MPI_Comm, MPI_Info, MPI_Comm*)) \
  F(int, Comm_idup, (MPI_Comm, MPI_Comm*, MPI_Request*)) \
  F(int, Comm_idup_with_info, (MPI_Comm, MPI_Info, MPI_Comm*, MPI_Request*)) \
  F(int, Comm_split, (MPI_Comm, int, int, MPI_Comm*)) \
  F(int, Comm_split_type, (MPI_Comm, int, int, MPI_Info, MPI_Comm*)) \
  F(int, Comm_create, (MPI_Comm, MPI_Group, MPI_Comm*)) \
  F(int, Comm_create_group, (MPI_Comm, MPI_Group, int, MPI_Comm*)) \
  F(int, Comm_free, (MPI_Comm*)) \
  F(int, Comm_set_info, (MPI_Comm, MPI_Info)) \
  F(int, Comm_get_info, (MPI_Comm, MPI_Info*))

#define HALYARD_MPI_GROUPS(F, C) \
  F(int, Group_rank, (MPI_Group, int*)) \
  F(int, Group_size, (MPI_Group, int*)) \
  F(int, Group_compare, (MPI_Group, MPI_Group, int*)) \
  F(int, Group_translate_ranks, (MPI_Group, int, const int*, MPI_Group, int*)) \
  F(int, Group_incl, (MPI_Group, int, const int*, MPI_Group*)) \
  F(int, Group_excl, (MPI_Group, int, const int*, MPI_Group*)) \
  F(int, Group_range_incl, (MPI_Group, int, int (*)[3], MPI_Group*)) \
  F(int, Group_range_excl, (MPI_Group, int, int (*)[3], MPI_Group*)) \
  F(int, Group_union, (MPI_Group, MPI_Group, MPI_Group*)) \
  F(int, Group_intersection, (MPI_Group, MPI_Group, MPI_Group*)) \
  F(int, Group_difference, (MPI_Group, MPI_Group, MPI_Group*)) \
  F(int, Group_free, (MPI_Group*))

#define HALYARD_MPI_TOPOLOGIES(F, C) \
  F(int, Dims_create, (int, int, int*)) \
  F(int, Cart_create, (MPI_Comm, int, const int*, const int*, int, MPI_Comm*)) \
  F(int, Cart_sub, (MPI_Comm, const int*, MPI_Comm*)) \
  F(int, Cart_map, (MPI_Comm, int, const int*, const int*, int*)) \
  F(int, Cart_get, (MPI_Comm, int, int*, int*, int*)) \
  F(int, Cartdim_get, (MPI_Comm, int*)) \
  F(int, Cart_rank, (MPI_Comm, const int*, int*)) \
  F(int, Cart_coords, (MPI_Comm, int, int, int*)) \
  F(int, Cart_shift, (MPI_Comm, int, int, int*, int*)) \
  F(int, Topo_test, (MPI_Comm, int*))

#define HALYARD_MPI_ATTRIBUTES(F, C) \
  F(int, Comm_set_name, (MPI_Comm, const char*)) \
  F(int, Comm_get_name, (MPI_Comm, char*, int*)) \
  F(int, Comm_create_keyval, (MPI_Comm_copy_attr_function*, MPI_Comm_delete_attr_function*, int*, \
    void*)) \
  F(int, Comm_free_keyval, (int*)) \
  F(int, Comm_set_attr, (MPI_Comm, int, void*)) \
  F(int, Comm_get_attr, (MPI_Comm, int, void*, int*)) \
  F(int, Comm_delete_attr, (MPI_Comm, int)) \
  F(int, Type_set_name, (MPI_Datatype, const char*)) \
  F(int, Type_get_name, (MPI_Datatype, char*, int*)) \
  F(int, Type_create_keyval, (MPI_Type_copy_attr_function*, MPI_Type_delete_attr_function*, int*, \
    void*)) \
  F(int, Type_free_keyval, (int*)) \
  F(int, Type_set_attr, (MPI_Datatype, int, void*)) \
  F(int, Type_get_attr, (MPI_Datatype, int, void*, int*)) \
  F(int, Type_delete_attr, (MPI_Datatype, int)) \
  F(int, Win_set_name, (MPI_Win, const char*)) \
  F(int, Win_get_name, (MPI_Win, char*, int*)) \
  F(int, Win_create_keyval, (MPI_Win_copy_attr_function*, MPI_Win_delete_attr_function*, int*, \
    void*)) \
  F(int, Win_free_keyval, (int*)) \
  F(int, Win_set_attr, (MPI_Win, int, void*)) \
  F(int, Win_get_attr, (MPI_Win, int, void*, int*)) \
  F(int, Win_delete_attr, (MPI_Win, int)) \
  F(int, Keyval_create, (MPI_Copy_function*, MPI_Delete_function*, int*, void*)) \
  F(int, Keyval_free, (int*)) \
  F(int, Attr_put, (MPI_Comm, int, void*)) \
  F(int, Attr_get, (MPI_Comm, int, void*, int*)) \
  F(int, Attr_delete, (MPI_Comm, int))

#define HALYARD_MPI_DATATYPES(F, C) \
  F(int, Type_contiguous, (int, MPI_Datatype, MPI_Datatype*)) \
  C(Type_contiguous, (MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_vector, (int, int, int, MPI_Datatype, MPI_Datatype*)) \
  C(Type_vector, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_hvector, (int, int, MPI_Aint, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hvector, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_indexed, (int, const int*, const int*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_indexed, (MPI_Count, const MPI_Count*, const MPI_Count*, MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_hindexed, (int, const int*, const MPI_Aint*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hindexed, (MPI_Count, const MPI_Count*, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_indexed_block, (int, int, const int*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_indexed_block, (MPI_Count, MPI_Count, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_hindexed_block, (int, int, const MPI_Aint*, MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_hindexed_block, (MPI_Count, MPI_Count, const MPI_Count*, MPI_Datatype, \
    MPI_Datatype*)) \
  F(int, Type_create_struct, (int, const int*, const MPI_Aint*, const MPI_Datatype*, \
    MPI_Datatype*)) \
  C(Type_create_struct, (MPI_Count, const MPI_Count*, const MPI_Count*, const MPI_Datatype*, \
    MPI_Datatype*)) \
  F(int, Type_create_subarray, (int, const int*, const int*, const int*, int, MPI_Datatype, \
    MPI_Datatype*)) \
  C(Type_create_subarray, (int, const MPI_Count*, const MPI_Count*, const MPI_Count*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_resized, (MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype*)) \
  C(Type_create_resized, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Datatype*)) \
  F(int, Type_dup, (MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_commit, (MPI_Datatype*)) \
  F(int, Type_free, (MPI_Datatype*))

#define HALYARD_MPI_TYPE_QUERIES(F, C) \
  F(int, Type_size, (MPI_Datatype, int*)) \
  C(Type_size, (MPI_Datatype, MPI_Count*)) \
  F(int, Type_size_x, (MPI_Datatype, MPI_Count*)) \
  F(int, Type_get_extent, (MPI_Datatype, MPI_Aint*, MPI_Aint*)) \
  C(Type_get_extent, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_true_extent, (MPI_Datatype, MPI_Aint*, MPI_Aint*)) \
  C(Type_get_true_extent, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_true_extent_x, (MPI_Datatype, MPI_Count*, MPI_Count*)) \
  F(int, Type_get_envelope, (MPI_Datatype, int*, int*, int*, int*)) \
  C(Type_get_envelope, (MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*)) \
  F(int, Type_get_contents, (MPI_Datatype, int, int, int, int*, MPI_Aint*, MPI_Datatype*)) \
  C(Type_get_contents, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, \
    MPI_Count*, MPI_Datatype*)) \
  F(int, Type_match_size, (int, int, MPI_Datatype*))

#define HALYARD_MPI_PACKING(F, C) \
  F(int, Pack, (const void*, int, MPI_Datatype, void*, int, int*, MPI_Comm)) \
  C(Pack, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Count*, MPI_Comm)) \
  F(int, Unpack, (const void*, int, int*, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Unpack, (const void*, MPI_Count, MPI_Count*, void*, MPI_Count, MPI_Datatype, MPI_Comm)) \
  F(int, Pack_size, (int, MPI_Datatype, MPI_Comm, int*)) \
  C(Pack_size, (MPI_Count, MPI_Datatype, MPI_Comm, MPI_Count*))

#define HALYARD_MPI_WINDOWS(F, C) \
  F(int, Win_allocate_shared, (MPI_Aint, int, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  C(Win_allocate_shared, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  F(int, Win_shared_query, (MPI_Win, int, MPI_Aint*, int*, void*)) \
  C(Win_shared_query, (MPI_Win, int, MPI_Aint*, MPI_Aint*, void*)) \
  F(int, Win_free, (MPI_Win*)) \
  F(int, Win_get_group, (MPI_Win, MPI_Group*)) \
  F(int, Win_set_info, (MPI_Win, MPI_Info)) \
  F(int, Win_get_info, (MPI_Win, MPI_Info*)) \
  F(int, Win_fence, (int, MPI_Win)) \
  F(int, Win_lock, (int, int, int, MPI_Win)) \
  F(int, Win_unlock, (int, MPI_Win)) \
  F(int, Win_lock_all, (int, MPI_Win)) \
  F(int, Win_unlock_all, (MPI_Win)) \
  F(int, Win_sync, (MPI_Win)) \
  F(int, Win_flush, (int, MPI_Win)) \
  F(int, Win_flush_all, (MPI_Win)) \
  F(int, Win_flush_local, (int, MPI_Win)) \
  F(int, Win_flush_local_all, (MPI_Win))

#define HALYARD_MPI_HANDLES(F, C) \
  F(int, Comm_toint, (MPI_Comm)) \
  F(MPI_Comm, Comm_fromint, (int)) \
  F(int, Errhandler_toint, (MPI_Errhandler)) \
  F(MPI_Errhandler, Errhandler_fromint, (int)) \
  F(int, File_toint, (MPI_File)) \
  F(MPI_File, File_fromint, (int)) \
  F(int, Group_toint, (MPI_Group)) \
  F(MPI_Group, Group_fromint, (int)) \
  F(int, Info_toint, (MPI_Info)) \
  F(MPI_Info, Info_fromint, (int)) \
  F(int, Message_toint, (MPI_Message)) \
  F(MPI_Message, Message_fromint, (int)) \
  F(int, Op_toint, (MPI_Op)) \
  F(MPI_Op, Op_fromint, (int)) \
  F(int, Request_toint, (MPI_Request)) \
  F(MPI_Request, Request_fromint, (int)) \
  F(int, Session_toint, (MPI_Session)) \
  F(MPI_Session, Session_fromint, (int)) \
  F(int, Type_toint, (MPI_Datatype)) \
  F(MPI_Datatype, Type_fromint, (int)) \
  F(int, Win_toint, (MPI_Win)) \
  F(MPI_Win, Win_fromint, (int))

/* These raise MPI_ERR_UNSUPPORTED_OPERATION. */
#define HALYARD_MPI_UNSUPPORTED(F, C) \
  F(int, Abi_get_fortran_booleans, (int, void*, void*, int*)) \
  F(int, Abi_get_fortran_info, (MPI_Info*)) \
  F(int, Abi_set_fortran_booleans, (int, void*, void*)) \
  F(int, Abi_set_fortran_info, (MPI_Info)) \
  F(int, Accumulate, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op, \
    MPI_Win)) \
  C(Accumulate, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, \
    MPI_Op, MPI_Win)) \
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
  F(int, Bsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm)) \
  C(Bsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm)) \
  F(int, Bsend_init, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Bsend_init, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Buffer_attach, (void*, int)) \
  C(Buffer_attach, (void*, MPI_Count)) \
  F(int, Buffer_detach, (void*, int*)) \
  C(Buffer_detach, (void*, MPI_Count*)) \
  F(int, Buffer_flush, (void)) \
  F(int, Buffer_iflush, (MPI_Request*)) \
  F(int, Close_port, (const char*)) \
  F(int, Comm_accept, (const char*, MPI_Info, int, MPI_Comm, MPI_Comm*)) \
  F(int, Comm_attach_buffer, (MPI_Comm, void*, int)) \
  C(Comm_attach_buffer, (MPI_Comm, void*, MPI_Count)) \
  F(int, Comm_connect, (const char*, MPI_Info, int, MPI_Comm, MPI_Comm*)) \
  F(int, Comm_create_from_group, (MPI_Group, const char*, MPI_Info, MPI_Errhandler, MPI_Comm*)) \
  F(int, Comm_detach_buffer, (MPI_Comm, void*, int*)) \
  C(Comm_detach_buffer, (MPI_Comm, void*, MPI_Count*)) \
  F(int, Comm_disconnect, (MPI_Comm*)) \
  F(int, Comm_flush_buffer, (MPI_Comm)) \
  F(int, Comm_iflush_buffer, (MPI_Comm, MPI_Request*)) \
  F(int, Comm_join, (int, MPI_Comm*)) \
  F(int, Comm_remote_group, (MPI_Comm, MPI_Group*)) \
  F(int, Comm_remote_size, (MPI_Comm, int*)) \
  F(int, Comm_spawn, (const char*, char**, int, MPI_Info, int, MPI_Comm, MPI_Comm*, int*)) \
  F(int, Comm_spawn_multiple, (int, char**, char***, const int*, const MPI_Info*, int, MPI_Comm, \
    MPI_Comm*, int*)) \
  F(int, Compare_and_swap, (const void*, const void*, void*, MPI_Datatype, int, MPI_Aint, \
    MPI_Win)) \
  F(int, Dist_graph_create, (MPI_Comm, int, const int*, const int*, const int*, const int*, \
    MPI_Info, int, MPI_Comm*)) \
  F(int, Dist_graph_create_adjacent, (MPI_Comm, int, const int*, const int*, int, const int*, \
    const int*, MPI_Info, int, MPI_Comm*)) \
  F(int, Dist_graph_neighbors, (MPI_Comm, int, int*, int*, int, int*, int*)) \
  F(int, Dist_graph_neighbors_count, (MPI_Comm, int*, int*, int*)) \
  F(int, Exscan_init, (const void*, void*, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  C(Exscan_init, (const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Fetch_and_op, (const void*, void*, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win)) \
  F(int, File_call_errhandler, (MPI_File, int)) \
  F(int, File_close, (MPI_File*)) \
  F(int, File_create_errhandler, (MPI_File_errhandler_function*, MPI_Errhandler*)) \
  F(int, File_delete, (const char*, MPI_Info)) \
  F(int, File_get_amode, (MPI_File, int*)) \
  F(int, File_get_atomicity, (MPI_File, int*)) \
  F(int, File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset*)) \
  F(int, File_get_errhandler, (MPI_File, MPI_Errhandler*)) \
  F(int, File_get_group, (MPI_File, MPI_Group*)) \
  F(int, File_get_info, (MPI_File, MPI_Info*)) \
  F(int, File_get_position, (MPI_File, MPI_Offset*)) \
  F(int, File_get_position_shared, (MPI_File, MPI_Offset*)) \
  F(int, File_get_size, (MPI_File, MPI_Offset*)) \
  F(int, File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Aint*)) \
  C(File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Count*)) \
  F(int, File_get_view, (MPI_File, MPI_Offset*, MPI_Datatype*, MPI_Datatype*, char*)) \
  F(int, File_iread, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_all, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_all, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_at, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_at_all, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iread_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iread_shared, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_all, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_at, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_at, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_iwrite_at_all, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_at_all, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, \
    MPI_Request*)) \
  F(int, File_iwrite_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Request*)) \
  C(File_iwrite_shared, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Request*)) \
  F(int, File_open, (MPI_Comm, const char*, int, MPI_Info, MPI_File*)) \
  F(int, File_preallocate, (MPI_File, MPI_Offset)) \
  F(int, File_read, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_all, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_all, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_all_begin, (MPI_File, void*, int, MPI_Datatype)) \
  C(File_read_all_begin, (MPI_File, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_all_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_at, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_at, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_at_all, (MPI_File, MPI_Offset, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_at_all, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_at_all_begin, (MPI_File, MPI_Offset, void*, int, MPI_Datatype)) \
  C(File_read_at_all_begin, (MPI_File, MPI_Offset, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_at_all_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_ordered, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_ordered, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_read_ordered_begin, (MPI_File, void*, int, MPI_Datatype)) \
  C(File_read_ordered_begin, (MPI_File, void*, MPI_Count, MPI_Datatype)) \
  F(int, File_read_ordered_end, (MPI_File, void*, MPI_Status*)) \
  F(int, File_read_shared, (MPI_File, void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_read_shared, (MPI_File, void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_seek, (MPI_File, MPI_Offset, int)) \
  F(int, File_seek_shared, (MPI_File, MPI_Offset, int)) \
  F(int, File_set_atomicity, (MPI_File, int)) \
  F(int, File_set_errhandler, (MPI_File, MPI_Errhandler)) \
  F(int, File_set_info, (MPI_File, MPI_Info)) \
  F(int, File_set_size, (MPI_File, MPI_Offset)) \
  F(int, File_set_view, (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char*, MPI_Info)) \
  F(int, File_sync, (MPI_File)) \
  F(int, File_write, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_all, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_all, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_all_begin, (MPI_File, const void*, int, MPI_Datatype)) \
  C(File_write_all_begin, (MPI_File, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_all_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_at, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_at, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_at_all, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_at_all, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_at_all_begin, (MPI_File, MPI_Offset, const void*, int, MPI_Datatype)) \
  C(File_write_at_all_begin, (MPI_File, MPI_Offset, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_at_all_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_ordered, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_ordered, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, File_write_ordered_begin, (MPI_File, const void*, int, MPI_Datatype)) \
  C(File_write_ordered_begin, (MPI_File, const void*, MPI_Count, MPI_Datatype)) \
  F(int, File_write_ordered_end, (MPI_File, const void*, MPI_Status*)) \
  F(int, File_write_shared, (MPI_File, const void*, int, MPI_Datatype, MPI_Status*)) \
  C(File_write_shared, (MPI_File, const void*, MPI_Count, MPI_Datatype, MPI_Status*)) \
  F(int, Gather_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Comm, \
    MPI_Info, MPI_Request*)) \
  C(Gather_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Gatherv_init, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Gatherv_init, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*, \
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Get, (void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win)) \
  C(Get, (void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win)) \
  F(int, Get_accumulate, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, MPI_Aint, \
    int, MPI_Datatype, MPI_Op, MPI_Win)) \
  C(Get_accumulate, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win)) \
  F(int, Get_hw_resource_info, (MPI_Info*)) \
  F(int, Graph_create, (MPI_Comm, int, const int*, const int*, int, MPI_Comm*)) \
  F(int, Graph_get, (MPI_Comm, int, int, int*, int*)) \
  F(int, Graph_map, (MPI_Comm, int, const int*, const int*, int*)) \
  F(int, Graph_neighbors, (MPI_Comm, int, int, int*)) \
  F(int, Graph_neighbors_count, (MPI_Comm, int, int*)) \
  F(int, Graphdims_get, (MPI_Comm, int*, int*)) \
  F(int, Grequest_complete, (MPI_Request)) \
  F(int, Grequest_start, (MPI_Grequest_query_function*, MPI_Grequest_free_function*, \
    MPI_Grequest_cancel_function*, void*, MPI_Request*)) \
  F(int, Group_from_session_pset, (MPI_Session, const char*, MPI_Group*)) \
  F(int, Ibsend, (const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  C(Ibsend, (const void*, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Ineighbor_allgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_allgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_allgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm, \
    MPI_Request*)) \
  C(Ineighbor_alltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_alltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Request*)) \
  F(int, Ineighbor_alltoallw, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  C(Ineighbor_alltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Request*)) \
  F(int, Intercomm_create, (MPI_Comm, int, MPI_Comm, int, int, MPI_Comm*)) \
  F(int, Intercomm_create_from_groups, (MPI_Group, int, MPI_Group, int, const char*, MPI_Info, \
    MPI_Errhandler, MPI_Comm*)) \
  F(int, Intercomm_merge, (MPI_Comm, int, MPI_Comm*)) \
  F(int, Isendrecv, (const void*, int, MPI_Datatype, int, int, void*, int, MPI_Datatype, int, int, \
    MPI_Comm, MPI_Request*)) \
  C(Isendrecv, (const void*, MPI_Count, MPI_Datatype, int, int, void*, MPI_Count, MPI_Datatype, \
    int, int, MPI_Comm, MPI_Request*)) \
  F(int, Isendrecv_replace, (void*, int, MPI_Datatype, int, int, int, int, MPI_Comm, \
    MPI_Request*)) \
  C(Isendrecv_replace, (void*, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm, \
    MPI_Request*)) \
  F(int, Lookup_name, (const char*, MPI_Info, char*)) \
  F(int, Neighbor_allgather, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_allgather, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm)) \
  F(int, Neighbor_allgather_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_allgather_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, \
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_allgatherv, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm)) \
  C(Neighbor_allgatherv, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm)) \
  F(int, Neighbor_allgatherv_init, (const void*, int, MPI_Datatype, void*, const int*, const int*, \
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_allgatherv_init, (const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, \
    const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoall, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_alltoall, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm)) \
  F(int, Neighbor_alltoall_init, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoall_init, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, \
    MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoallv, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm)) \
  C(Neighbor_alltoallv, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm)) \
  F(int, Neighbor_alltoallv_init, (const void*, const int*, const int*, MPI_Datatype, void*, \
    const int*, const int*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoallv_init, (const void*, const MPI_Count*, const MPI_Aint*, MPI_Datatype, void*, \
    const MPI_Count*, const MPI_Aint*, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Neighbor_alltoallw, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm)) \
  C(Neighbor_alltoallw, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm)) \
  F(int, Neighbor_alltoallw_init, (const void*, const int*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const int*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Info, MPI_Request*)) \
  C(Neighbor_alltoallw_init, (const void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, \
    void*, const MPI_Count*, const MPI_Aint*, const MPI_Datatype*, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Open_port, (MPI_Info, char*)) \
  F(int, Pack_external, (const char*, const void*, int, MPI_Datatype, void*, MPI_Aint, MPI_Aint*)) \
  C(Pack_external, (const char*, const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, \
    MPI_Count*)) \
  F(int, Pack_external_size, (const char*, int, MPI_Datatype, MPI_Aint*)) \
  C(Pack_external_size, (const char*, MPI_Count, MPI_Datatype, MPI_Count*)) \
  F(int, Parrived, (MPI_Request, int, int*)) \
  F(int, Pready, (int, MPI_Request)) \
  F(int, Pready_list, (int, const int*, MPI_Request)) \
  F(int, Pready_range, (int, int, MPI_Request)) \
  F(int, Precv_init, (void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Psend_init, (const void*, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info, \
    MPI_Request*)) \
  F(int, Publish_name, (const char*, MPI_Info, const char*)) \
  F(int, Put, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win)) \
  C(Put, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win)) \
  F(int, Raccumulate, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Op, \
    MPI_Win, MPI_Request*)) \
  C(Raccumulate, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, \
    MPI_Op, MPI_Win, MPI_Request*)) \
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
  F(int, Register_datarep, (const char*, MPI_Datarep_conversion_function*, \
    MPI_Datarep_conversion_function*, MPI_Datarep_extent_function*, void*)) \
  C(Register_datarep, (const char*, MPI_Datarep_conversion_function_c*, \
    MPI_Datarep_conversion_function_c*, MPI_Datarep_extent_function*, void*)) \
  F(int, Remove_error_class, (int)) \
  F(int, Remove_error_code, (int)) \
  F(int, Remove_error_string, (int)) \
  F(int, Rget, (void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  C(Rget, (void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  F(int, Rget_accumulate, (const void*, int, MPI_Datatype, void*, int, MPI_Datatype, int, \
    MPI_Aint, int, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request*)) \
  C(Rget_accumulate, (const void*, MPI_Count, MPI_Datatype, void*, MPI_Count, MPI_Datatype, int, \
    MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request*)) \
  F(int, Rput, (const void*, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
  C(Rput, (const void*, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Win, \
    MPI_Request*)) \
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
    MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request*)) \
  F(int, Session_attach_buffer, (MPI_Session, void*, int)) \
  C(Session_attach_buffer, (MPI_Session, void*, MPI_Count)) \
  F(int, Session_call_errhandler, (MPI_Session, int)) \
  F(int, Session_create_errhandler, (MPI_Session_errhandler_function*, MPI_Errhandler*)) \
  F(int, Session_detach_buffer, (MPI_Session, void*, int*)) \
  C(Session_detach_buffer, (MPI_Session, void*, MPI_Count*)) \
  F(int, Session_finalize, (MPI_Session*)) \
  F(int, Session_flush_buffer, (MPI_Session)) \
  F(int, Session_get_errhandler, (MPI_Session, MPI_Errhandler*)) \
  F(int, Session_get_info, (MPI_Session, MPI_Info*)) \
  F(int, Session_get_nth_pset, (MPI_Session, MPI_Info, int, int*, char*)) \
  F(int, Session_get_num_psets, (MPI_Session, MPI_Info, int*)) \
  F(int, Session_get_pset_info, (MPI_Session, const char*, MPI_Info*)) \
  F(int, Session_iflush_buffer, (MPI_Session, MPI_Request*)) \
  F(int, Session_init, (MPI_Info, MPI_Errhandler, MPI_Session*)) \
  F(int, Session_set_errhandler, (MPI_Session, MPI_Errhandler)) \
  F(int, T_category_changed, (int*)) \
  F(int, T_category_get_categories, (int, int, int*)) \
  F(int, T_category_get_cvars, (int, int, int*)) \
  F(int, T_category_get_events, (int, int, int*)) \
  F(int, T_category_get_index, (const char*, int*)) \
  F(int, T_category_get_info, (int, char*, int*, char*, int*, int*, int*, int*)) \
  F(int, T_category_get_num, (int*)) \
  F(int, T_category_get_num_events, (int, int*)) \
  F(int, T_category_get_pvars, (int, int, int*)) \
  F(int, T_cvar_get_index, (const char*, int*)) \
  F(int, T_cvar_get_info, (int, char*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, int*, \
    int*)) \
  F(int, T_cvar_get_num, (int*)) \
  F(int, T_cvar_handle_alloc, (int, void*, MPI_T_cvar_handle*, int*)) \
  F(int, T_cvar_handle_free, (MPI_T_cvar_handle*)) \
  F(int, T_cvar_read, (MPI_T_cvar_handle, void*)) \
  F(int, T_cvar_write, (MPI_T_cvar_handle, const void*)) \
  F(int, T_enum_get_info, (MPI_T_enum, int*, char*, int*)) \
  F(int, T_enum_get_item, (MPI_T_enum, int, int*, char*, int*)) \
  F(int, T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info*)) \
  F(int, T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info)) \
  F(int, T_event_copy, (MPI_T_event_instance, void*)) \
  F(int, T_event_get_index, (const char*, int*)) \
  F(int, T_event_get_info, (int, char*, int*, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*, \
    MPI_Info*, char*, int*, int*)) \
  F(int, T_event_get_num, (int*)) \
  F(int, T_event_get_source, (MPI_T_event_instance, int*)) \
  F(int, T_event_get_timestamp, (MPI_T_event_instance, MPI_Count*)) \
  F(int, T_event_handle_alloc, (int, void*, MPI_Info, MPI_T_event_registration*)) \
  F(int, T_event_handle_free, (MPI_T_event_registration, void*, MPI_T_event_free_cb_function)) \
  F(int, T_event_handle_get_info, (MPI_T_event_registration, MPI_Info*)) \
  F(int, T_event_handle_set_info, (MPI_T_event_registration, MPI_Info)) \
  F(int, T_event_read, (MPI_T_event_instance, int, void*)) \
  F(int, T_event_register_callback, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info, void*, \
    MPI_T_event_cb_function)) \
  F(int, T_event_set_dropped_handler, (MPI_T_event_registration, MPI_T_event_dropped_cb_function)) \
  F(int, T_finalize, (void)) \
  F(int, T_init_thread, (int, int*)) \
  F(int, T_pvar_get_index, (const char*, int, int*)) \
  F(int, T_pvar_get_info, (int, char*, int*, int*, int*, MPI_Datatype*, MPI_T_enum*, char*, int*, \
    int*, int*, int*, int*)) \
  F(int, T_pvar_get_num, (int*)) \
  F(int, T_pvar_handle_alloc, (MPI_T_pvar_session, int, void*, MPI_T_pvar_handle*, int*)) \
  F(int, T_pvar_handle_free, (MPI_T_pvar_session, MPI_T_pvar_handle*)) \
  F(int, T_pvar_read, (MPI_T_pvar_session, MPI_T_pvar_handle, void*)) \
  F(int, T_pvar_readreset, (MPI_T_pvar_session, MPI_T_pvar_handle, void*)) \
  F(int, T_pvar_reset, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_session_create, (MPI_T_pvar_session*)) \
  F(int, T_pvar_session_free, (MPI_T_pvar_session*)) \
  F(int, T_pvar_start, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_stop, (MPI_T_pvar_session, MPI_T_pvar_handle)) \
  F(int, T_pvar_write, (MPI_T_pvar_session, MPI_T_pvar_handle, const void*)) \
  F(int, T_source_get_info, (int, char*, int*, char*, int*, MPI_T_source_order*, MPI_Count*, \
    MPI_Count*, MPI_Info*)) \
  F(int, T_source_get_num, (int*)) \
  F(int, T_source_get_timestamp, (int, MPI_Count*)) \
  F(int, Type_create_darray, (int, int, int, const int*, const int*, const int*, const int*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  C(Type_create_darray, (int, int, int, const MPI_Count*, const int*, const int*, const int*, int, \
    MPI_Datatype, MPI_Datatype*)) \
  F(int, Type_create_f90_complex, (int, int, MPI_Datatype*)) \
  F(int, Type_create_f90_integer, (int, MPI_Datatype*)) \
  F(int, Type_create_f90_real, (int, int, MPI_Datatype*)) \
  F(int, Type_get_value_index, (MPI_Datatype, MPI_Datatype, MPI_Datatype*)) \
  F(int, Unpack_external, (const char*, const void*, MPI_Aint, MPI_Aint*, void*, int, \
    MPI_Datatype)) \
  C(Unpack_external, (const char*, const void*, MPI_Count, MPI_Count*, void*, MPI_Count, \
    MPI_Datatype)) \
  F(int, Unpublish_name, (const char*, MPI_Info, const char*)) \
  F(int, Win_allocate, (MPI_Aint, int, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  C(Win_allocate, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void*, MPI_Win*)) \
  F(int, Win_attach, (MPI_Win, void*, MPI_Aint)) \
  F(int, Win_complete, (MPI_Win)) \
  F(int, Win_create, (void*, MPI_Aint, int, MPI_Info, MPI_Comm, MPI_Win*)) \
  C(Win_create, (void*, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win*)) \
  F(int, Win_create_dynamic, (MPI_Info, MPI_Comm, MPI_Win*)) \
  F(int, Win_detach, (MPI_Win, const void*)) \
  F(int, Win_post, (MPI_Group, int, MPI_Win)) \
  F(int, Win_start, (MPI_Group, int, MPI_Win)) \
  F(int, Win_test, (MPI_Win, int*)) \
  F(int, Win_wait, (MPI_Win))

#define HALYARD_MPI_SUPPORTED(F, C) \
  HALYARD_MPI_ENVIRONMENT(F, C) \
  HALYARD_MPI_ERRORS(F, C) \
  HALYARD_MPI_INFO(F, C) \
  HALYARD_MPI_MEMORY(F, C) \
  HALYARD_MPI_MESSAGES(F, C) \
  HALYARD_MPI_REQUESTS(F, C) \
  HALYARD_MPI_STATUSES(F, C) \
  HALYARD_MPI_COLLECTIVES(F, C) \
  HALYARD_MPI_OPERATIONS(F, C) \
  HALYARD_MPI_COMMUNICATORS(F, C) \
  HALYARD_MPI_GROUPS(F, C) \
  HALYARD_MPI_TOPOLOGIES(F, C) \
  HALYARD_MPI_ATTRIBUTES(F, C) \
  HALYARD_MPI_DATATYPES(F, C) \
  HALYARD_MPI_TYPE_QUERIES(F, C) \
  HALYARD_MPI_PACKING(F, C) \
  HALYARD_MPI_WINDOWS(F, C) \
  HALYARD_MPI_HANDLES(F, C)

/* Not part of the ABI: here F(result, name, parameters) is MPIX_name. */
#define HALYARD_MPIX_RECOVERY(F) \
  F(int, Comm_revoke, (MPI_Comm)) \
  F(int, Comm_is_revoked, (MPI_Comm, int*)) \
  F(int, Comm_shrink, (MPI_Comm, MPI_Comm*)) \
  F(int, Comm_agree, (MPI_Comm, int*)) \
  F(int, Comm_iagree, (MPI_Comm, int*, MPI_Request*)) \
  F(int, Comm_get_failed, (MPI_Comm, MPI_Group*)) \
  F(int, Comm_ack_failed, (MPI_Comm, int, int*)) \
  F(int, Comm_failure_ack, (MPI_Comm)) \
  F(int, Comm_failure_get_acked, (MPI_Comm, MPI_Group*))
/* clang-format on */

#endif
