/* Part of the table in halyard_mpi_functions.h. */
#ifndef HALYARD_MPI_COMMUNICATORS_H
#define HALYARD_MPI_COMMUNICATORS_H

/* clang-format off */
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

#define HALYARD_MPI_INTER_COMMUNICATORS(F, C) \
  F(int, Comm_remote_group, (MPI_Comm, MPI_Group*)) \
  F(int, Comm_remote_size, (MPI_Comm, int*)) \
  F(int, Intercomm_create, (MPI_Comm, int, MPI_Comm, int, int, MPI_Comm*)) \
  F(int, Intercomm_merge, (MPI_Comm, int, MPI_Comm*))

#define HALYARD_MPI_SESSIONS(F, C) \
  F(int, Comm_create_from_group, (MPI_Group, const char*, MPI_Info, MPI_Errhandler, MPI_Comm*)) \
  F(int, Get_hw_resource_info, (MPI_Info*)) \
  F(int, Group_from_session_pset, (MPI_Session, const char*, MPI_Group*)) \
  F(int, Intercomm_create_from_groups, (MPI_Group, int, MPI_Group, int, const char*, MPI_Info, \
    MPI_Errhandler, MPI_Comm*)) \
  F(int, Session_finalize, (MPI_Session*)) \
  F(int, Session_get_info, (MPI_Session, MPI_Info*)) \
  F(int, Session_get_nth_pset, (MPI_Session, MPI_Info, int, int*, char*)) \
  F(int, Session_get_num_psets, (MPI_Session, MPI_Info, int*)) \
  F(int, Session_get_pset_info, (MPI_Session, const char*, MPI_Info*)) \
  F(int, Session_init, (MPI_Info, MPI_Errhandler, MPI_Session*))

#define HALYARD_MPI_PORTS(F, C) \
  F(int, Close_port, (const char*)) \
  F(int, Comm_accept, (const char*, MPI_Info, int, MPI_Comm, MPI_Comm*)) \
  F(int, Comm_connect, (const char*, MPI_Info, int, MPI_Comm, MPI_Comm*)) \
  F(int, Comm_disconnect, (MPI_Comm*)) \
  F(int, Comm_join, (int, MPI_Comm*)) \
  F(int, Open_port, (MPI_Info, char*))

#define HALYARD_MPI_NAMES(F, C) \
  F(int, Lookup_name, (const char*, MPI_Info, char*)) \
  F(int, Publish_name, (const char*, MPI_Info, const char*)) \
  F(int, Unpublish_name, (const char*, MPI_Info, const char*))

#define HALYARD_MPI_ALL_COMMUNICATORS(F, C) \
  HALYARD_MPI_COMMUNICATORS(F, C) \
  HALYARD_MPI_GROUPS(F, C) \
  HALYARD_MPI_INTER_COMMUNICATORS(F, C) \
  HALYARD_MPI_SESSIONS(F, C) \
  HALYARD_MPI_PORTS(F, C) \
  HALYARD_MPI_NAMES(F, C)
/* clang-format on */

#endif
