#pragma once

#include <sys/types.h>

#include <string>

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

}  // namespace halyard
