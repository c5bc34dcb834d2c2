#pragma once

#include <string>
#include <vector>

namespace halyard::run {

struct CommandLine {
  /// The options, in halyard-run's own spelling.
  std::vector<std::string> options;
  std::vector<std::string> command;
};

/// Separates the options from the command, and translates those of mpirun and mpiexec. Their
/// variables and directory become this process's, for the ranks to inherit. Throws for an option
/// that cannot be honoured.
CommandLine translate_mpirun_options(const std::vector<std::string>& words);

}  // namespace halyard::run
