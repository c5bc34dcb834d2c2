#pragma once

#include <mpi.h>

#include <exception>
#include <halyard/core/error.hpp>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace halyard::mpi {

/// The object that an error is raised on. With neither handle, there is none.
struct Culprit {
  MPI_Comm comm = nullptr;
  MPI_Win window = nullptr;
  /// Set where the object may have been freed.
  MPI_Errhandler handler = nullptr;
};

struct Fault : std::runtime_error {
  Fault(int its_class, const std::string& text) : runtime_error{text}, error_class{its_class} {}
  explicit Fault(const error_code& error);

  int error_class;
  /// Unless it is among the function's arguments.
  std::optional<Culprit> culprit;
  /// The function returns MPI_ERR_IN_STATUS, though its handler gets the class.
  bool is_in_status = false;
};

template <class... Words>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int error_class, const Words&... words) {
  throw Fault{error_class, concat(words...)};
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_with(const error_code& error) {
  throw Fault{error};
}

inline void check(const error_code& error) {
  if (error) fail_with(error);
}

/// Calls the error handler, and gives the code that `function` returns.
int raise(const char* function, const std::exception_ptr& thrown, const Culprit& culprit);
int raise_unsupported(const char* function, const Culprit& culprit);

/// The highest error code so far, at an address that stays.
int* last_used_code();

/// Ends this process and, through the launcher, the job.
[[noreturn]] void abort_job(int status, const std::string& last_words);

}  // namespace halyard::mpi
