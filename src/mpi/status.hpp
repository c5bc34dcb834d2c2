#pragma once

#include <mpi.h>

#include <cstring>

// The hidden part of a status has the size in bytes, and then whether it was cancelled.
namespace halyard::mpi {

inline MPI_Count size_in(const MPI_Status& status) {
  MPI_Count size = 0;
  std::memcpy(&size, status.MPI_internal, sizeof size);
  return size;
}

inline void set_size(MPI_Status& status, MPI_Count size) {
  std::memcpy(status.MPI_internal, &size, sizeof size);
}

inline auto& cancelled_flag(auto& status) { return status.MPI_internal[2]; }

/// It leaves MPI_ERROR alone, as the standard wants. Null is ignored.
inline void describe(MPI_Status* status, int source = MPI_ANY_SOURCE, int tag = MPI_ANY_TAG,
                     MPI_Count size = 0) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = source;
  status->MPI_TAG = tag;
  set_size(*status, size);
  cancelled_flag(*status) = 0;
}

}  // namespace halyard::mpi
