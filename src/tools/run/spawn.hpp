#pragma once

#include <sched.h>
#include <sys/types.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/file_descriptor.hpp"

namespace halyard::run {

struct RankSetup {
  const std::vector<std::string>& command;
  std::size_t rank = 0;
  int ranks = 1;
  /// From 1 on for a process that takes the place of another.
  int replacement = 0;
  /// Null leaves the rank unbound.
  const cpu_set_t* processors = nullptr;
  const FileDescriptor& pmi;
  const FileDescriptor& output;
  const FileDescriptor& errors;
};

/// The program cannot be started.
struct CannotRun : std::runtime_error {
  CannotRun(const std::string& program, int error);

  /// The exit status that a shell would give.
  int status;
};

/// Raises this process's limit on descriptors, and sets the variables that all ranks inherit.
void prepare_to_spawn(bool has_restarts);

/// Empties the file, which has an absolute path, and has the ranks trace into it.
void trace_into(const std::string& path);

/// Has the ranks load Halyard's libmpi.so.12 in the place of MPICH's.
void preload_mpich_abi();

/// Returns the end to read, and the end to write.
std::pair<FileDescriptor, FileDescriptor> make_pipe();

/// Like `make_pipe`, but a pseudo-terminal if this process's standard output is a terminal. A
/// program then writes each line at once, and loses none in its buffer when it is killed.
std::pair<FileDescriptor, FileDescriptor> make_output_channel();

pid_t spawn(const RankSetup& setup);

}  // namespace halyard::run
