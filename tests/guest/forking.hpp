#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "guest/exchange.hpp"

namespace test {

/// Runs `action` in a child that is forked with no exec.
template <class Action>
bool succeeds_in_fork(Action action) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(120);
    try {
      action();
    } catch (const std::exception& error) {
      std::cerr << "forked child: " << error.what() << '\n';
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace test
