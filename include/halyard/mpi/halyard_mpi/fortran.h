/* The part of mpi.h for C code that meets Fortran, with the conventions of the mpif bindings. The
 * ABI has none of these names, so they add nothing to what a program needs of its MPI library. */
#ifndef HALYARD_MPI_FORTRAN_H
#define HALYARD_MPI_FORTRAN_H

typedef int MPI_Fint;
typedef MPI_Status MPI_F08_Status;

#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Session_c2f MPI_Session_toint
#define MPI_Session_f2c MPI_Session_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#define PMPI_Comm_c2f PMPI_Comm_toint
#define PMPI_Comm_f2c PMPI_Comm_fromint
#define PMPI_Errhandler_c2f PMPI_Errhandler_toint
#define PMPI_Errhandler_f2c PMPI_Errhandler_fromint
#define PMPI_File_c2f PMPI_File_toint
#define PMPI_File_f2c PMPI_File_fromint
#define PMPI_Group_c2f PMPI_Group_toint
#define PMPI_Group_f2c PMPI_Group_fromint
#define PMPI_Info_c2f PMPI_Info_toint
#define PMPI_Info_f2c PMPI_Info_fromint
#define PMPI_Message_c2f PMPI_Message_toint
#define PMPI_Message_f2c PMPI_Message_fromint
#define PMPI_Op_c2f PMPI_Op_toint
#define PMPI_Op_f2c PMPI_Op_fromint
#define PMPI_Request_c2f PMPI_Request_toint
#define PMPI_Request_f2c PMPI_Request_fromint
#define PMPI_Session_c2f PMPI_Session_toint
#define PMPI_Session_f2c PMPI_Session_fromint
#define PMPI_Type_c2f PMPI_Type_toint
#define PMPI_Type_f2c PMPI_Type_fromint
#define PMPI_Win_c2f PMPI_Win_toint
#define PMPI_Win_f2c PMPI_Win_fromint

/* A status has the same layout in all three forms. */
static __inline__ int halyard_mpi_copy_status(const void* from, void* to) {
  if (!from || !to) return MPI_ERR_ARG;
  __builtin_memmove(to, from, sizeof(MPI_Status));
  return MPI_SUCCESS;
}

#define MPI_Status_c2f halyard_mpi_copy_status
#define MPI_Status_f2c halyard_mpi_copy_status
#define MPI_Status_c2f08 halyard_mpi_copy_status
#define MPI_Status_f082c halyard_mpi_copy_status
#define MPI_Status_f2f08 halyard_mpi_copy_status
#define MPI_Status_f082f halyard_mpi_copy_status
#define PMPI_Status_c2f halyard_mpi_copy_status
#define PMPI_Status_f2c halyard_mpi_copy_status
#define PMPI_Status_c2f08 halyard_mpi_copy_status
#define PMPI_Status_f082c halyard_mpi_copy_status
#define PMPI_Status_f2f08 halyard_mpi_copy_status
#define PMPI_Status_f082f halyard_mpi_copy_status

/* libmpif defines these, so only a program that links it can use them. */
extern const MPI_Fint mpif_status_ignore_[];
extern const MPI_Fint mpif_statuses_ignore_[];
extern const MPI_Fint mpif_f08_status_ignore_[];
extern const MPI_Fint mpif_f08_statuses_ignore_[];

#define MPI_F_STATUS_IGNORE ((MPI_Fint*)mpif_status_ignore_)
#define MPI_F_STATUSES_IGNORE ((MPI_Fint*)mpif_statuses_ignore_)
#define MPI_F08_STATUS_IGNORE ((MPI_F08_Status*)mpif_f08_status_ignore_)
#define MPI_F08_STATUSES_IGNORE ((MPI_F08_Status*)mpif_f08_statuses_ignore_)

#endif
