// Exports each function of the table with MPICH's ABI.

#include "mpi/mpich/translations.hpp"

#define HALYARD_MPICH_PLAIN(Result, name, types)                                               \
  HALYARD_MPICH_EXPORT(Result, MPI_##name, MPI_##name, halyard::mpi::mpich::translation::name, \
                       types)
#define HALYARD_MPICH_LARGE(name, types)                    \
  HALYARD_MPICH_EXPORT(int, MPI_##name##_c, MPI_##name##_c, \
                       halyard::mpi::mpich::translation::name, types)

HALYARD_MPI_SUPPORTED(HALYARD_MPICH_PLAIN, HALYARD_MPICH_LARGE)
HALYARD_MPI_UNSUPPORTED(HALYARD_MPICH_PLAIN, HALYARD_MPICH_LARGE)
