#include "mpi/windows/standby.hpp"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <optional>

#include "messaging/standby_thread.hpp"
#include "mpi/communicators/communicator.hpp"

namespace halyard::mpi {
namespace {

struct SharedStandby {
  std::mutex mutex;
  std::optional<messaging::StandbyThread> thread;
  int users = 0;
  bool stops_at_exit = false;
  pid_t process = ::getpid();
};

SharedStandby& shared_standby() {
  static SharedStandby& only = *new SharedStandby;
  return only;
}

// A program may exit without MPI_Finalize, and nothing must poll while the libraries are torn down.
void stop_standby_at_exit() {
  SharedStandby& shared = shared_standby();
  const std::unique_lock lock{shared.mutex, std::try_to_lock};
  if (lock && shared.process == ::getpid()) shared.thread.reset();
}

}  // namespace

Standby::Standby() {
  SharedStandby& shared = shared_standby();
  const std::scoped_lock lock{shared.mutex};
  if (!shared.thread) shared.thread.emplace(worker());
  if (!shared.stops_at_exit) shared.stops_at_exit = std::atexit(stop_standby_at_exit) == 0;
  ++shared.users;
}

Standby::~Standby() {
  SharedStandby& shared = shared_standby();
  const std::scoped_lock lock{shared.mutex};
  if (--shared.users == 0) shared.thread.reset();
}

}  // namespace halyard::mpi
