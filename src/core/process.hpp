#pragma once

#include <poll.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include <cerrno>
#include <string>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"

namespace halyard {

struct ProcessState {
  /// As `ps` shows it.
  char letter = 0;
  pid_t parent = 0;
};

/// Also takes the id of a thread. Returns zeros if the process has gone, or is hidden.
inline ProcessState state_of_process(pid_t process) {
  std::string line;
  std::getline(file_reader(concat("/proc/", process, "/stat")), line, '\0');
  ProcessState state;
  text_reader(line.substr(line.rfind(')') + 1)) >> state.letter >> state.parent;
  return state;
}

/// Returns the parent's process id, or zero if the process has no parent or has gone.
inline pid_t parent_of(pid_t process) { return state_of_process(process).parent; }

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
