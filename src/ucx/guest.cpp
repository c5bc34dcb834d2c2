#include "ucx/guest.hpp"

#include <dlfcn.h>
#include <ucs/debug/debug.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <string>
#include <utility>

#include "core/log.hpp"

namespace halyard::ucx {
namespace {

using Line = std::array<char, 512>;

// An array, because UCX may log after this thread's destructors have run.
thread_local Line last_error{};

[[gnu::format(printf, 6, 0)]] ucs_log_func_rc_t forward_line(
    const char* /*file*/, unsigned /*line*/, const char* /*function*/, ucs_log_level_t level,
    const ucs_log_component_config_t* /*component*/, const char* format, va_list arguments) {
  if (level == UCS_LOG_LEVEL_FATAL || level == UCS_LOG_LEVEL_PRINT) return UCS_LOG_FUNC_RC_CONTINUE;
  Line line{};
  if (std::vsnprintf(line.data(), line.size(), format, arguments) < 0) return UCS_LOG_FUNC_RC_STOP;
  if (level == UCS_LOG_LEVEL_ERROR) last_error = line;
  log(level <= UCS_LOG_LEVEL_WARN ? LogLevel::warn : LogLevel::debug, "UCX: ", line.data());
  return UCS_LOG_FUNC_RC_STOP;
}

bool handled_by_ucx(int signal) {
  struct sigaction action{};
  Dl_info handler{};
  return ::sigaction(signal, nullptr, &action) == 0 &&
         ::dladdr(reinterpret_cast<void*>(action.sa_handler), &handler) != 0 &&
         std::string_view{handler.dli_fname}.find("libucs.") != std::string_view::npos;
}

void take_back(std::initializer_list<int> signals) {
  for (const int signal : signals) {
    if (handled_by_ucx(signal)) ucs_debug_disable_signal(signal);
  }
}

}  // namespace

void make_ucx_a_good_guest() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (environment("UCX_LOG_LEVEL").empty()) ucs_log_push_handler(forward_line);
    if (environment("UCX_DEBUG_SIGNO").empty()) take_back({SIGHUP});
    if (environment("UCX_HANDLE_ERRORS").empty() && environment("UCX_ERROR_SIGNALS").empty()) {
      take_back({SIGILL, SIGSEGV, SIGBUS, SIGFPE});
    }
  });
}

void check(ucs_status_t status, std::string_view action, Error error) {
  const std::string detail = std::exchange(last_error, {}).data();
  if (status == UCS_OK) return;
  const std::string what =
      concat(action, ": ", ucs_status_string(status), detail.empty() ? "" : "; ", detail);
  log(LogLevel::warn, what);
  throw system_error{error, what};
}

}  // namespace halyard::ucx
