#pragma once

#include <string>
#include <vector>

namespace halyard::run {

struct Plan {
  int ranks = 1;
  bool keeps_going = false;
  bool binds = true;
  std::vector<std::string> command;
};

/// Runs the job to its end, and returns halyard-run's exit status.
int supervise(const Plan& plan);

}  // namespace halyard::run
