// Error handlers, and how an error reaches one.

#include <unistd.h>

#include <cstdio>
#include <variant>

#include "mpi/arguments.hpp"
#include "mpi/communicators/session.hpp"
#include "mpi/entry.hpp"
#include "mpi/error_codes.hpp"
#include "mpi/files/file.hpp"
#include "mpi/windows/window.hpp"
#include "mpi/world.hpp"

namespace halyard::mpi {
namespace {

/// A program's error handler, in one of its two forms.
template <class Object>
struct HandlerFor {
  int operator()(Object object, int code) const {
    plain != nullptr ? plain(&object, &code) : with_state(object, code, state);
    return code;
  }

  void (*plain)(Object*, int*, ...) = nullptr;
  void (*with_state)(Object, int, void*) = nullptr;
  void* state = nullptr;
};

using Handler = std::variant<HandlerFor<MPI_Comm>, HandlerFor<MPI_Win>, HandlerFor<MPI_File>,
                             HandlerFor<MPI_Session>>;

// One handler for each function and state, never freed, so that references to it need no counting.
constinit Table<MPI_Errhandler, std::unique_ptr<Handler>> handlers;

constinit std::atomic<bool> self_has_own_handler = false;

bool is_built_in(MPI_Errhandler handler) {
  return is_fatal(handler) || handler == MPI_ERRORS_RETURN;
}

// An error with no object belongs to MPI_COMM_SELF. Programs from before MPI 4 expect it on
// MPI_COMM_WORLD, and set no handler for the other.
Culprit with_handler(const Culprit& culprit) {
  if (culprit.handler != nullptr) return culprit;
  if (const auto* window = windows.find(culprit.window))
    return {.window = culprit.window, .handler = (*window)->errhandler};
  if (const auto* file = files.find(culprit.file))
    return {.file = culprit.file, .handler = (*file)->errhandler};
  if (culprit.file != nullptr) return {.file = MPI_FILE_NULL, .handler = default_file_errhandler()};
  if (const auto* session = sessions.find(culprit.session))
    return {.session = culprit.session, .handler = (*session)->errhandler};
  for (MPI_Comm handle : {culprit.comm, self_has_own_handler ? MPI_COMM_SELF : MPI_COMM_WORLD}) {
    if (const auto* comm = communicators.find(handle)) return (*comm)->as_culprit();
  }
  return {.handler = MPI_ERRORS_ARE_FATAL};
}

/// Returns the code for the failed call to return, which a handler may have changed.
int call_handler(const Culprit& blamed, int code) {
  const Culprit culprit = with_handler(blamed);
  if (culprit.handler == MPI_ERRORS_RETURN) return code;
  if (is_fatal(culprit.handler)) abort_job(class_of(code), text_of(code));
  const Handler& handler = *handlers[culprit.handler];
  if (culprit.window != nullptr) return std::get<1>(handler)(culprit.window, code);
  if (culprit.file != nullptr) return std::get<2>(handler)(culprit.file, code);
  if (culprit.session != nullptr) return std::get<3>(handler)(culprit.session, code);
  return std::get<0>(handler)(culprit.comm, code);
}

Fault fault_in(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Fault& fault) {
    return fault;
  } catch (const system_error& error) {
    return {Fault{error.code()}.error_class, error.what()};
  } catch (const std::bad_alloc&) {
    return {MPI_ERR_NO_MEM, "an allocation failed"};
  } catch (const std::exception& error) {
    return {MPI_ERR_OTHER, error.what()};
  }
}

void Error_class(int code, int* error_class) { at(error_class) = class_of(code); }

void Error_string(int code, char* text, int* length) {
  at(length) = put_text(text, text_of(code), MPI_MAX_ERROR_STRING);
}

void Add_error_class(int* error_class) { at(error_class) = add_code(nullptr); }
void Add_error_code(int error_class, int* code) { at(code) = add_code(&error_class); }
void Add_error_string(int code, const char* text) { set_text(code, text); }
void Remove_error_class(int error_class) { remove_code(error_class, true); }
void Remove_error_code(int code) { remove_code(code, false); }
void Remove_error_string(int code) { remove_text(code); }

void Errhandler_free(MPI_Errhandler* handler) {
  if (!is_built_in(at(handler))) std::ignore = handlers[*handler];
  *handler = MPI_ERRHANDLER_NULL;
}

template <class Object>
void add_handler(auto* function, const HandlerFor<Object>& handler, MPI_Errhandler* made) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<decltype(function), void*>, MPI_Errhandler>;
  if (function == nullptr) fail(MPI_ERR_ARG, "the function is null");
  const std::scoped_lock lock{mutex};
  MPI_Errhandler& handle = known[{function, handler.state}];
  if (handle == nullptr) handle = handlers.add(std::make_unique<Handler>(handler));
  at(made) = handle;
}

template <class Object>
void create_handler(void (*function)(Object*, int*, ...), MPI_Errhandler* made) {
  add_handler(function, HandlerFor<Object>{.plain = function}, made);
}

template <class Object>
void create_handler(void (*function)(Object, int, void*), MPIX_Destructor_function* /*destroy*/,
                    void* state, MPI_Errhandler* made) {
  add_handler(function, HandlerFor<Object>{.with_state = function, .state = state}, made);
}

template <class Object>
MPI_Errhandler checked_handler(MPI_Errhandler handler) {
  if (!is_built_in(handler) && !std::holds_alternative<HandlerFor<Object>>(*handlers[handler]))
    fail(MPI_ERR_ERRHANDLER, "the error handler is for another kind of object");
  return handler;
}

void Comm_create_errhandler(auto... arguments) { create_handler(arguments...); }
void Win_create_errhandler(auto... arguments) { create_handler(arguments...); }
void File_create_errhandler(auto... arguments) { create_handler(arguments...); }
void Session_create_errhandler(auto... arguments) { create_handler(arguments...); }
void Comm_create_errhandler_x(auto... arguments) { create_handler(arguments...); }
void Win_create_errhandler_x(auto... arguments) { create_handler(arguments...); }
void File_create_errhandler_x(auto... arguments) { create_handler(arguments...); }
void Session_create_errhandler_x(auto... arguments) { create_handler(arguments...); }

std::atomic<MPI_Errhandler>& handler_of(MPI_File file) {
  return file == MPI_FILE_NULL ? default_file_errhandler() : files[file]->errhandler;
}

void File_set_errhandler(MPI_File file, MPI_Errhandler handler) {
  handler_of(file) = checked_handler<MPI_File>(handler);
}

void File_get_errhandler(MPI_File file, MPI_Errhandler* handler) { at(handler) = handler_of(file); }

void File_call_errhandler(MPI_File file, int code) {
  remember_cause(code, "MPI_File_call_errhandler");
  call_handler({.file = file, .handler = handler_of(file)}, code);
}

void Session_set_errhandler(MPI_Session session, MPI_Errhandler handler) {
  sessions[session]->errhandler = checked_session_handler(handler);
}

void Session_get_errhandler(MPI_Session session, MPI_Errhandler* handler) {
  at(handler) = sessions[session]->errhandler;
}

void Session_call_errhandler(MPI_Session session, int code) {
  remember_cause(code, "MPI_Session_call_errhandler");
  call_handler({.session = session, .handler = sessions[session]->errhandler}, code);
}

// Works even before MPI_Comm_idup has completed, which mpi4py relies on.
void Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  communicators[comm]->set_errhandler(checked_comm_handler(handler));
  if (comm == MPI_COMM_SELF) self_has_own_handler = true;
}

void Win_set_errhandler(MPI_Win window, MPI_Errhandler handler) {
  windows[window]->set_errhandler(checked_handler<MPI_Win>(handler));
}

void Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* handler) {
  at(handler) = communicators[comm]->errhandler;
}

void Win_get_errhandler(MPI_Win window, MPI_Errhandler* handler) {
  at(handler) = windows[window]->errhandler;
}

void Comm_call_errhandler(MPI_Comm comm, int code) {
  remember_cause(code, "MPI_Comm_call_errhandler");
  call_handler(comm_of(comm).as_culprit(), code);
}

void Win_call_errhandler(MPI_Win window, int code) {
  remember_cause(code, "MPI_Win_call_errhandler");
  call_handler({.window = window, .handler = windows[window]->errhandler}, code);
}

}  // namespace

MPI_Errhandler checked_comm_handler(MPI_Errhandler handler) {
  return checked_handler<MPI_Comm>(handler);
}

MPI_Errhandler checked_session_handler(MPI_Errhandler handler) {
  return checked_handler<MPI_Session>(handler);
}

[[gnu::noinline]] std::exception_ptr* keep_current_exception() {
  return new std::exception_ptr{std::current_exception()};
}

[[gnu::noinline]] int raise(const char* function, std::exception_ptr* kept,
                            const Culprit& culprit) {
  const std::exception_ptr thrown = *std::unique_ptr<std::exception_ptr>{kept};
  const Fault fault = fault_in(thrown);
  const std::string cause = concat(function, ": ", fault.what());
  remember_cause(fault.error_class, cause);
  const int code = call_handler(fault.culprit.value_or(culprit), fault.error_class);
  return fault.is_in_status ? MPI_ERR_IN_STATUS : code;
}

int raise_unsupported(const char* function, const Culprit& culprit) {
  remember_cause(MPI_ERR_UNSUPPORTED_OPERATION, concat("Halyard does not have ", function));
  return call_handler(culprit, MPI_ERR_UNSUPPORTED_OPERATION);
}

[[gnu::noinline]] void refuse_handle(const HandleKind& kind, std::uintptr_t handle) {
  if (world.phase != Phase::running && kind.error_class == MPI_ERR_COMM) {
    fail(MPI_ERR_OTHER, world.phase == Phase::before ? "MPI_Init has not been called"
                                                     : "MPI_Finalize has been called");
  }
  if (handle == kind.null) fail(kind.error_class, "the ", kind.name, " is the null handle");
  fail(kind.error_class, "0x", std::hex, handle, " is no ", kind.name, ", or one that was freed");
}

void abort_job(int status, const std::string& last_words) {
  const std::string line = concat(
      "halyard: ", world.rank < 0 ? "" : concat("rank ", world.rank, ": "), last_words, '\n');
  std::ignore = std::fflush(stdout);
  std::ignore = std::fputs(line.c_str(), stderr);
  std::ignore = std::fflush(stderr);
  // Only the low byte of the status reaches the shell, and that must not look like success.
  if (status != 0 && status % 256 == 0) status = 1;
  // If another rank's death is the cause, the launcher will name that one.
  if (status != MPI_ERR_PROC_ABORTED) communicator::ask_launcher_to_abort(status);
  ::_exit(status);
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_ERRORS)
HALYARD_MPIX_HANDLERS(HALYARD_MPIX_ENTER)
