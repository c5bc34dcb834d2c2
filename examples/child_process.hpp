#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

/// Another run of this program, with other arguments. It does not outlive the object.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> arguments) {
    std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::vector<char*> pointers{program.data()};
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    const int error =
        ::posix_spawn(&id_, program.c_str(), nullptr, nullptr, pointers.data(), environ);
    if (error != 0) throw std::system_error{error, std::generic_category(), "starting " + program};
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    if (id_ == 0) return;
    ::kill(id_, SIGKILL);
    succeeded();
  }

  /// Waits for the end, once.
  bool succeeded() {
    int status = -1;
    ::waitpid(std::exchange(id_, 0), &status, 0);
    return status == 0;
  }

  [[nodiscard]] pid_t id() const { return id_; }

 private:
  pid_t id_ = 0;
};
