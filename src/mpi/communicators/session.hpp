#pragma once

#include <atomic>
#include <memory>

#include "mpi/table.hpp"

namespace halyard::mpi {

struct Session {
  std::atomic<MPI_Errhandler> errhandler = MPI_ERRORS_ARE_FATAL;
  /// For buffered sends. Null unless one is attached.
  std::shared_ptr<class SendBuffer> send_buffer;
};

inline constinit Table<MPI_Session, std::shared_ptr<Session>> sessions;

}  // namespace halyard::mpi
