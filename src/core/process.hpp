#pragma once

#include <poll.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <cerrno>
#include <string>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"

namespace halyard {

/// Returns the parent's process id, or zero if the process has no parent or has gone.
inline pid_t parent_of(pid_t process) {
  std::string line;
  std::getline(file_reader(concat("/proc/", process, "/stat")), line, '\0');
  char state = 0;
  pid_t parent = 0;
  text_reader(line.substr(line.rfind(')') + 1)) >> state >> parent;
  return parent;
}

/// Returns a descriptor that becomes readable when the process exits, or -1 with `errno` set.
inline int open_pidfd(pid_t process) {
  return static_cast<int>(::syscall(SYS_pidfd_open, process, 0));
}

/// True if the process has exited, and so writes to no mapping any more. False if that is unknown.
inline bool has_exited(pid_t process) {
  const int result = open_pidfd(process);
  if (result < 0) return errno == ESRCH;
  const FileDescriptor watched{result, "pidfd_open"};
  pollfd exit{watched.number(), POLLIN, 0};
  return ::poll(&exit, 1, 0) > 0;
}

}  // namespace halyard
