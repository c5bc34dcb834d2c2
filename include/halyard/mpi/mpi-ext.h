/* Programs for Open MPI include this for the MPIX names. Those for MPICH expect them in mpi.h. */
#ifndef HALYARD_MPI_EXT_H
#define HALYARD_MPI_EXT_H

#include "mpi.h"

#endif
