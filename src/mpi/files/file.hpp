#pragma once

#include <atomic>
#include <memory>

#include "mpi/table.hpp"

namespace halyard::mpi {

/// What error handlers need of a file. Each is an `OpenFile`.
struct File {
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_RETURN;
};

inline constinit Table<MPI_File, std::shared_ptr<File>> files;
/// That of MPI_FILE_NULL, which new files inherit.
inline std::atomic<MPI_Errhandler>& default_file_errhandler() {
  static std::atomic<MPI_Errhandler> handler = MPI_ERRORS_RETURN;
  return handler;
}

/// For MPI_Finalize, before the worker ends.
void close_files();

}  // namespace halyard::mpi
