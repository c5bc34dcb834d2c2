#pragma once

#include "mpi/harness.hpp"

namespace test {

/// All ranks on one axis.
inline MPI_Comm line_of_ranks(int is_periodic) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &is_periodic, 0, &comm);
  return comm;
}

}  // namespace test
