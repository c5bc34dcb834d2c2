#pragma once

#include <mpi.h>

#include <cstring>

// `MPI_internal` of a status holds the message's size in bytes, and then whether it was cancelled.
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

/// Fills a status, unless it is MPI_STATUS_IGNORE. MPI_ERROR stays as it is, as the standard
/// demands.
inline void describe(MPI_Status* status, int source = MPI_ANY_SOURCE, int tag = MPI_ANY_TAG,
                     MPI_Count size = 0) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = source;
  status->MPI_TAG = tag;
  set_size(*status, size);
  cancelled_flag(*status) = 0;
}

}  // namespace halyard::mpi
