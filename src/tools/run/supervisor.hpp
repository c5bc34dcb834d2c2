#pragma once

#include <string>
#include <vector>

namespace halyard::run {

/// The job that the command line asks for.
struct Plan {
  int ranks = 0;
  /// How many ranks that fail may be replaced.
  int restarts = 0;
  bool keeps_going = false;
  bool is_unbound = false;
  bool tags_output = false;
  std::vector<std::string> command;
};

/// Runs the job to its end, and returns halyard-run's exit status.
int supervise(const Plan& plan);

}  // namespace halyard::run
