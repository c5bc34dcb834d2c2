#pragma once

#include <mpi.h>

#include <exception>
#include <halyard/core/error.hpp>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace halyard::mpi {

/// The object that an error is raised on. With no handle, there is none.
struct Culprit {
  MPI_Comm comm = nullptr;
  MPI_Win window = nullptr;
  /// MPI_FILE_NULL for a function that opens or deletes a file.
  MPI_File file = nullptr;
  MPI_Session session = nullptr;
  /// Set if the object may be freed before the error is raised.
  MPI_Errhandler handler = nullptr;
};

struct Fault : std::runtime_error {
  Fault(int its_class, const std::string& text) : runtime_error{text}, error_class{its_class} {}
  explicit Fault(const error_code& error);

  int error_class;
  /// If unset, the culprit is taken from the function's arguments.
  std::optional<Culprit> culprit;
  /// The function returns MPI_ERR_IN_STATUS, though its handler gets the class.
  bool is_in_status = false;
};

// Throws a `Fault`. Takes values, so that the caller's variables can stay in registers.
template <class... Words>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
[[noreturn, gnu::cold, gnu::noinline]] void fail(int error_class, Words... words) {
  throw Fault{error_class, concat(words...)};
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_with(const error_code& error) {
  throw Fault{error};
}

inline void check(const error_code& error) {
  if (error) fail_with(error);
}

/// Raises the errors of `action` on `culprit`, for an object that no argument names.
void raising_on(const Culprit& culprit, auto action) {
  try {
    action();
  } catch (Fault& fault) {
    fault.culprit = culprit;
    throw;
  } catch (const system_error& error) {
    Fault fault{Fault{error.code()}.error_class, error.what()};
    fault.culprit = culprit;
    throw std::move(fault);
  }
}

/// Returns a raw pointer for `raise` to delete, so that a successful call has nothing to destroy.
std::exception_ptr* keep_current_exception();
/// Calls the error handler, and gives the code that `function` returns.
int raise(const char* function, std::exception_ptr* kept, const Culprit& culprit);
int raise_unsupported(const char* function, const Culprit& culprit);

// These throw unless the handler is built in or for that kind of object.
MPI_Errhandler checked_comm_handler(MPI_Errhandler handler);
MPI_Errhandler checked_session_handler(MPI_Errhandler handler);

inline bool is_fatal(MPI_Errhandler handler) {
  return handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT;
}

/// Ends this process and, through the launcher, the job.
[[noreturn]] void abort_job(int status, const std::string& last_words);

}  // namespace halyard::mpi
