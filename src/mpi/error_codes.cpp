#include "mpi/error_codes.hpp"

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "core/per_thread.hpp"
#include "mpi/arguments.hpp"

namespace halyard::mpi {
namespace {

constexpr std::array kClasses{
    "MPI_SUCCESS: no error",
    "MPI_ERR_BUFFER: invalid buffer",
    "MPI_ERR_COUNT: invalid count",
    "MPI_ERR_TYPE: invalid datatype",
    "MPI_ERR_TAG: invalid tag",
    "MPI_ERR_COMM: invalid communicator",
    "MPI_ERR_RANK: invalid rank",
    "MPI_ERR_REQUEST: invalid request",
    "MPI_ERR_ROOT: invalid root",
    "MPI_ERR_GROUP: invalid group",
    "MPI_ERR_OP: invalid operation",
    "MPI_ERR_TOPOLOGY: invalid topology",
    "MPI_ERR_DIMS: invalid dimensions",
    "MPI_ERR_ARG: invalid argument",
    "MPI_ERR_UNKNOWN: unknown error",
    "MPI_ERR_TRUNCATE: message truncated",
    "MPI_ERR_OTHER: other error",
    "MPI_ERR_INTERN: internal error",
    "MPI_ERR_PENDING: request still pending",
    "MPI_ERR_IN_STATUS: the error is in a status",
    "MPI_ERR_ACCESS: permission denied",
    "MPI_ERR_AMODE: invalid file mode",
    "MPI_ERR_ASSERT: invalid assertion",
    "MPI_ERR_BAD_FILE: invalid file name",
    "MPI_ERR_BASE: invalid base address",
    "MPI_ERR_CONVERSION: a conversion failed",
    "MPI_ERR_DISP: invalid displacement",
    "MPI_ERR_DUP_DATAREP: data representation defined twice",
    "MPI_ERR_FILE_EXISTS: the file exists",
    "MPI_ERR_FILE_IN_USE: the file is in use",
    "MPI_ERR_FILE: invalid file",
    "MPI_ERR_INFO_KEY: invalid info key",
    "MPI_ERR_INFO_NOKEY: no such info key",
    "MPI_ERR_INFO_VALUE: invalid info value",
    "MPI_ERR_INFO: invalid info object",
    "MPI_ERR_IO: input or output failed",
    "MPI_ERR_KEYVAL: invalid attribute key",
    "MPI_ERR_LOCKTYPE: invalid type of lock",
    "MPI_ERR_NAME: no such service name",
    "MPI_ERR_NO_MEM: out of memory",
    "MPI_ERR_NOT_SAME: the ranks differ in a collective",
    "MPI_ERR_NO_SPACE: out of space",
    "MPI_ERR_NO_SUCH_FILE: no such file",
    "MPI_ERR_PORT: invalid port name",
    "MPI_ERR_QUOTA: quota exceeded",
    "MPI_ERR_READ_ONLY: read-only file",
    "MPI_ERR_RMA_ATTACH: memory cannot be attached",
    "MPI_ERR_RMA_CONFLICT: conflicting accesses to a window",
    "MPI_ERR_RMA_RANGE: outside the window",
    "MPI_ERR_RMA_SHARED: memory cannot be shared",
    "MPI_ERR_RMA_SYNC: wrong synchronisation of a window",
    "MPI_ERR_SERVICE: invalid service name",
    "MPI_ERR_SIZE: invalid size",
    "MPI_ERR_SPAWN: processes cannot be started",
    "MPI_ERR_UNSUPPORTED_DATAREP: unsupported data representation",
    "MPI_ERR_UNSUPPORTED_OPERATION: unsupported operation",
    "MPI_ERR_WIN: invalid window",
    "MPI_ERR_RMA_FLAVOR: wrong flavour of window",
    "MPI_ERR_PROC_ABORTED: a process has died",
    "MPI_ERR_VALUE_TOO_LARGE: value too large",
    "MPI_ERR_SESSION: invalid session",
    "MPI_ERR_ERRHANDLER: invalid error handler",
    "MPI_ERR_ABI: wrong use of the ABI",
};
static_assert(kClasses.size() == MPI_ERR_ABI + 1);

constexpr std::array kToolClasses{
    "MPI_T_ERR_CANNOT_INIT: the tools interface cannot be initialised",
    "MPI_T_ERR_NOT_ACCESSIBLE: not accessible now",
    "MPI_T_ERR_NOT_INITIALIZED: the tools interface is not initialised",
    "MPI_T_ERR_NOT_SUPPORTED: not supported",
    "MPI_T_ERR_MEMORY: out of memory",
    "MPI_T_ERR_INVALID: invalid argument",
    "MPI_T_ERR_INVALID_INDEX: invalid index",
    "MPI_T_ERR_INVALID_ITEM: invalid item",
    "MPI_T_ERR_INVALID_SESSION: invalid session",
    "MPI_T_ERR_INVALID_HANDLE: invalid handle",
    "MPI_T_ERR_INVALID_NAME: invalid name",
    "MPI_T_ERR_OUT_OF_HANDLES: out of handles",
    "MPI_T_ERR_OUT_OF_SESSIONS: out of sessions",
    "MPI_T_ERR_CVAR_SET_NOT_NOW: the variable cannot be set now",
    "MPI_T_ERR_CVAR_SET_NEVER: the variable cannot be set",
    "MPI_T_ERR_PVAR_NO_WRITE: the variable cannot be written",
    "MPI_T_ERR_PVAR_NO_STARTSTOP: the variable cannot be started or stopped",
    "MPI_T_ERR_PVAR_NO_ATOMIC: the variable cannot be read and reset at once",
};
static_assert(kToolClasses.size() == MPI_T_ERR_PVAR_NO_ATOMIC - MPI_T_ERR_CANNOT_INIT + 1);

struct Cause {
  int code = MPI_SUCCESS;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
};

struct AddedCode {
  int error_class;
  std::optional<std::string> text{};
  /// For a class, how many other codes it has.
  int members = 0;
};

struct AddedCodes {
  AddedCode& operator[](int code) {
    const auto found = codes.find(code);
    if (found == codes.end()) fail(MPI_ERR_ARG, code, " is no error code that the program added");
    return found->second;
  }

  std::mutex mutex;
  int last = MPI_ERR_LASTCODE;
  std::map<int, AddedCode> codes;
};

AddedCodes& added() {
  static AddedCodes& only = *new AddedCodes;
  return only;
}

/// Null for a code that is not predefined.
const char* predefined_text(int code) {
  if (code == MPIX_ERR_PROC_FAILED_PENDING)
    return "MPIX_ERR_PROC_FAILED_PENDING: a process has died, and the request is still pending";
  if (code == MPIX_ERR_REVOKED) return "MPIX_ERR_REVOKED: the communicator is revoked";
  if (code >= MPI_T_ERR_CANNOT_INIT && code <= MPI_T_ERR_PVAR_NO_ATOMIC)
    return kToolClasses.at(static_cast<std::size_t>(code - MPI_T_ERR_CANNOT_INIT));
  return code >= 0 && code < std::ssize(kClasses) ? kClasses.at(static_cast<std::size_t>(code))
                                                  : nullptr;
}

bool is_predefined(int code) { return predefined_text(code) != nullptr; }

int class_for(const error_code& error) {
  if (error == Error::peer_lost) return MPIX_ERR_PROC_FAILED;
  if (error == Error::revoked) return MPIX_ERR_REVOKED;
  if (error == Error::collective_mismatch) return MPI_ERR_NOT_SAME;
  if (error == Error::out_of_memory || error == Error::too_many_pending) return MPI_ERR_NO_MEM;
  if (error == Error::out_of_bounds) return MPI_ERR_RMA_RANGE;
  if (error == Error::buffer_too_small) return MPI_ERR_TRUNCATE;
  if (error == Error::wrong_memory_kind || error == Error::invalid_piece) return MPI_ERR_BUFFER;
  return error == Error::bad_argument ? MPI_ERR_ARG : MPI_ERR_OTHER;
}

}  // namespace

Fault::Fault(const error_code& error) : Fault{class_for(error), error.message()} {}

bool is_code(int number) {
  const std::scoped_lock lock{added().mutex};
  return is_predefined(number) || added().codes.contains(number);
}

int class_of(int code) {
  if (is_predefined(code) || code == MPI_ERR_LASTCODE) return code;
  const std::scoped_lock lock{added().mutex};
  return added()[code].error_class;
}

std::string text_of(int code) {
  if (code == MPI_ERR_LASTCODE) return "MPI_ERR_LASTCODE: the last predefined error code";
  if (!is_predefined(code)) {
    const std::scoped_lock lock{added().mutex};
    return added()[code].text.value_or("");
  }
  const char* text = predefined_text(code);
  const Cause& last_cause = per_thread<Cause>();
  if (code == MPI_SUCCESS || code != last_cause.code) return text;
  return concat(text, " (", last_cause.text.data(), ')');
}

void remember_cause(int code, const std::string& cause) {
  auto& last_cause = per_thread<Cause>();
  last_cause.code = code;
  put_text(last_cause.text.data(), cause, last_cause.text.size());
}

int add_code(const int* error_class) {
  const std::scoped_lock lock{added().mutex};
  const int code = added().last + 1;
  const bool is_in_added_class = error_class != nullptr && !is_predefined(*error_class);
  if (is_in_added_class && added()[*error_class].error_class != *error_class)
    fail(MPI_ERR_ARG, *error_class, " is not an error class");
  added().codes.emplace(code, AddedCode{error_class == nullptr ? code : *error_class});
  if (is_in_added_class) ++added()[*error_class].members;
  return added().last = code;
}

void remove_code(int code, bool is_class) {
  const std::scoped_lock lock{added().mutex};
  const AddedCode& removed = added()[code];
  if (is_class != (removed.error_class == code))
    fail(MPI_ERR_ARG, code, is_class ? " is not an error class" : " is an error class");
  if (removed.members != 0) fail(MPI_ERR_ARG, "the class ", code, " still has codes");
  if (removed.text) fail(MPI_ERR_ARG, code, " still has a string");
  if (!is_class && !is_predefined(removed.error_class)) --added()[removed.error_class].members;
  added().codes.erase(code);
  added().last = added().codes.empty() ? int{MPI_ERR_LASTCODE} : added().codes.rbegin()->first;
}

void remove_text(int code) {
  const std::scoped_lock lock{added().mutex};
  if (!std::exchange(added()[code].text, std::nullopt)) fail(MPI_ERR_ARG, code, " has no string");
}

void set_text(int code, const char* text) {
  const std::scoped_lock lock{added().mutex};
  added()[code].text = &at(text);
}

int* last_used_code() { return &added().last; }

}  // namespace halyard::mpi
