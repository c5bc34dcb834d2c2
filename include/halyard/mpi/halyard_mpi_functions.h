/* Every function of the MPI 5.0 ABI but the variadic MPI_Pcontrol. This table makes the
 * declarations in mpi.h, and the exports of libmpi_abi and of the libraries with other ABIs.
 *
 * F(result, name, parameters) is MPI_name, and C(name, parameters) its large-count form MPI_name_c.
 */
#ifndef HALYARD_MPI_FUNCTIONS_H
#define HALYARD_MPI_FUNCTIONS_H

#include "halyard_mpi/collectives.h"
#include "halyard_mpi/communicators.h"
#include "halyard_mpi/datatypes.h"
#include "halyard_mpi/environment.h"
#include "halyard_mpi/files.h"
#include "halyard_mpi/messages.h"
#include "halyard_mpi/topologies.h"
#include "halyard_mpi/windows.h"

/* clang-format off */
#define HALYARD_MPI_SUPPORTED(F, C) \
  HALYARD_MPI_ALL_ENVIRONMENT(F, C) \
  HALYARD_MPI_ALL_MESSAGES(F, C) \
  HALYARD_MPI_ALL_COLLECTIVES(F, C) \
  HALYARD_MPI_ALL_COMMUNICATORS(F, C) \
  HALYARD_MPI_ALL_TOPOLOGIES(F, C) \
  HALYARD_MPI_ALL_DATATYPES(F, C) \
  HALYARD_MPI_ALL_WINDOWS(F, C) \
  HALYARD_MPI_ALL_FILES(F, C)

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

#define HALYARD_MPIX_OPERATIONS(F) \
  F(int, Op_create_x, (MPIX_User_function_x*, MPIX_Destructor_function*, int, void*, MPI_Op*))

#define HALYARD_MPIX_HANDLERS(F) \
  F(int, Comm_create_errhandler_x, (MPIX_Comm_errhandler_function_x*, \
    MPIX_Destructor_function*, void*, MPI_Errhandler*)) \
  F(int, File_create_errhandler_x, (MPIX_File_errhandler_function_x*, \
    MPIX_Destructor_function*, void*, MPI_Errhandler*)) \
  F(int, Session_create_errhandler_x, (MPIX_Session_errhandler_function_x*, \
    MPIX_Destructor_function*, void*, MPI_Errhandler*)) \
  F(int, Win_create_errhandler_x, (MPIX_Win_errhandler_function_x*, \
    MPIX_Destructor_function*, void*, MPI_Errhandler*))
/* clang-format on */

#endif
