#include "memory/peer_process.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <cerrno>

#include "core/file_descriptor.hpp"

namespace halyard {

bool has_exited(std::int32_t process) {
  const auto result = static_cast<int>(::syscall(SYS_pidfd_open, process, 0));
  if (result < 0) return errno == ESRCH;
  const FileDescriptor watched{result, "pidfd_open"};
  pollfd exit{watched.number(), POLLIN, 0};
  return ::poll(&exit, 1, 0) > 0;
}

}  // namespace halyard
