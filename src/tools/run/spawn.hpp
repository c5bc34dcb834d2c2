#pragma once

#include <sched.h>
#include <sys/types.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/descriptor.hpp"

namespace halyard::run {

struct Birth {
  const std::vector<std::string>& command;
  std::size_t rank = 0;
  int ranks = 1;
  /// Null leaves the rank unbound.
  const cpu_set_t* processors = nullptr;
  const Descriptor& pmi;
  const Descriptor& output;
  const Descriptor& errors;
};

/// The program cannot be started.
struct CannotRun : std::runtime_error {
  CannotRun(const std::string& program, int error);

  /// As a shell's.
  int status;
};

/// Readies this process for many children, and its environment for theirs.
void prepare_to_spawn();

/// The end to read, and the end to write.
std::pair<Descriptor, Descriptor> make_pipe();

/// Like `make_pipe`, but a pseudo-terminal if this process's standard output is a terminal. A
/// program then writes each line at once, and loses none in its buffer when it is killed.
std::pair<Descriptor, Descriptor> make_output_channel();

pid_t spawn(const Birth& birth);

}  // namespace halyard::run
