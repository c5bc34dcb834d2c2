#include "mpi/entry.hpp"

#define HALYARD_MPI_REFUSE(Result, name, types)       \
  HALYARD_MPI_DEFINE(Result, MPI_##name, types,       \
                     halyard::mpi::raise_unsupported( \
                         "MPI_" #name, halyard::mpi::culprit_among(HALYARD_MPI_ARGUMENTS(types))))
#define HALYARD_MPI_REFUSE_LARGE(name, types) HALYARD_MPI_REFUSE(int, name##_c, types)

HALYARD_MPI_UNSUPPORTED(HALYARD_MPI_REFUSE, HALYARD_MPI_REFUSE_LARGE)
