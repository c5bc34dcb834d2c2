#pragma once

#include <sys/types.h>

#include <fstream>
#include <sstream>
#include <string>

namespace halyard {

/// Zero if the process has none, or has gone.
inline pid_t parent_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream{"/proc/" + std::to_string(process) + "/stat"}, line, '\0');
  char state = 0;
  pid_t parent = 0;
  std::istringstream{line.substr(line.rfind(')') + 1)} >> state >> parent;
  return parent;
}

}  // namespace halyard
