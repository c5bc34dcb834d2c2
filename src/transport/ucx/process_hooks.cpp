#include "transport/ucx/process_hooks.hpp"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <ucm/api/ucm.h>
#include <ucs/async/async_fwd.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/debug/debug.h>
#include <ucs/debug/log_def.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "core/explained.hpp"
#include "core/file_descriptor.hpp"
#include "core/log.hpp"
#include "core/per_thread.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/imports.hpp"

namespace halyard::ucx {
namespace {

struct LastError {
  std::string text;
};

[[gnu::format(printf, 6, 0)]] ucs_log_func_rc_t forward_line(
    const char* /*file*/, unsigned /*line*/, const char* /*function*/, ucs_log_level_t level,
    const ucs_log_component_config_t* /*component*/, const char* format, va_list arguments) {
  if (level == UCS_LOG_LEVEL_FATAL || level == UCS_LOG_LEVEL_PRINT) return UCS_LOG_FUNC_RC_CONTINUE;
  std::array<char, 512> line{};
  if (std::vsnprintf(line.data(), line.size(), format, arguments) < 0) return UCS_LOG_FUNC_RC_STOP;
  [[maybe_unused]] const error_code lost_line = attempt([&] {
    if (level == UCS_LOG_LEVEL_ERROR) per_thread<LastError>().text = line.data();
    log(level <= UCS_LOG_LEVEL_WARN ? LogLevel::warn : LogLevel::debug, "UCX: ", line.data());
  });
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

// Runs at load time, just after UCX has installed its signal handlers, because the program may
// never start a runtime.
[[gnu::constructor]] void take_signals_back() {
  if (environment("UCX_DEBUG_SIGNO").empty()) take_back({SIGHUP});
  if (environment("UCX_HANDLE_ERRORS").empty() && environment("UCX_ERROR_SIGNALS").empty()) {
    take_back({SIGILL, SIGSEGV, SIGBUS, SIGFPE});
  }
}

// Creates the segment private. Changing its mode afterwards would be too late, because an
// attachment outlasts the permission.
int get_private_segment(key_t key, std::size_t size, int flags) {
  return ::shmget(key, size, flags & ~(S_IRWXG | S_IRWXO));
}

void* grow_pool_without_traps(ucs_mpool_t* pool) {
  const MaskedTraps masked;
  return ucs_mpool_get_grow(pool);
}

// The handler by which UCX's caches of registrations learn of unmapped memory.
constinit std::atomic<ucm_event_callback_t> on_unmapping{nullptr};

void on_unmapping_without_traps(ucm_event_type_t type, ucm_event_t* event, void* argument) {
  const QuicklyMaskedTraps masked;
  on_unmapping.load()(type, event, argument);
}

ucm_event_callback_t without_traps(int events, ucm_event_callback_t handler) {
  ucm_event_callback_t none = nullptr;
  if ((events & UCM_EVENT_VM_UNMAPPED) != 0) on_unmapping.compare_exchange_strong(none, handler);
  return handler == on_unmapping ? on_unmapping_without_traps : handler;
}

ucs_status_t set_memory_handler(int events, int priority, ucm_event_callback_t handler,
                                void* argument) {
  const auto set = reinterpret_cast<decltype(&ucm_set_event_handler)>(
      ::dlsym(RTLD_DEFAULT, "ucm_set_event_handler"));
  return set(events, priority, without_traps(events, handler), argument);
}

void unset_memory_handler(int events, ucm_event_callback_t handler, void* argument) {
  const auto unset = reinterpret_cast<decltype(&ucm_unset_event_handler)>(
      ::dlsym(RTLD_DEFAULT, "ucm_unset_event_handler"));
  // Another user of UCX may have set the handler before it was wrapped.
  unset(events, handler, argument);
  if (handler == on_unmapping) unset(events, on_unmapping_without_traps, argument);
}

// glibc gives a constant for this locale, so it is not freed.
locale_t c_locale() { return ::newlocale(LC_ALL_MASK, "C", nullptr); }

}  // namespace

Call::Call() : programs_locale_{::uselocale(c_locale())} {
  if (cuda::is_started() && cuda::device_count() != 0) relaxed_capture_.emplace();
}

void forward_log() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (environment("UCX_LOG_LEVEL").empty()) ucs_log_push_handler(forward_line);
  });
}

bool segments_are_private() {
  const ForkDelay delay;
  static const bool redirected = redirect_in_libucs("shmget", get_private_segment);
  return redirected;
}

bool pools_grow_without_traps() {
  const ForkDelay delay;
  static const bool redirected = [] {
    // This one may fail, because some builds of libucs call their own functions directly.
    redirect_in_libucs("ucs_mpool_get_grow", grow_pool_without_traps);
    const void* const in_libucp = ucp_get_version_string();
    return redirect_import(in_libucp, "ucs_mpool_get_grow",
                           reinterpret_cast<void*>(grow_pool_without_traps));
  }();
  return redirected;
}

void mask_traps_in_memory_hooks() {
  const ForkDelay delay;
  [[maybe_unused]] static const bool redirected =
      redirect_in_libucs("ucm_unset_event_handler", unset_memory_handler) &&
      redirect_in_libucs("ucm_set_event_handler", set_memory_handler);
}

void await_event_thread() {
  static constinit std::atomic<bool> has_asked = false;
  static constinit std::atomic<bool> has_run = false;
  if (has_asked.exchange(true)) return;
  const FileDescriptor event{::eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
  const auto on_event = [](int descriptor, ucs_event_set_types_t /*events*/, void* /*argument*/) {
    eventfd_t count = 0;
    ::eventfd_read(descriptor, &count);
    // Volatile, or the compiler would drop the pair.
    void* volatile first_block = std::malloc(1);  // NOLINT(cppcoreguidelines-no-malloc)
    std::free(first_block);                       // NOLINT(cppcoreguidelines-no-malloc)
    has_run = true;
  };
  if (ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, event.number(),
                                  UCS_EVENT_SET_EVREAD, on_event, nullptr, nullptr) != UCS_OK)
    return;
  for (int naps = 0; naps < 20000 && !has_run; ++naps)
    std::this_thread::sleep_for(std::chrono::microseconds{50});
  ucs_async_remove_handler(event.number(), 1);
}

void check(ucs_status_t status, std::string_view action, Error error) {
  const std::string detail = std::exchange(per_thread<LastError>().text, {});
  if (status == UCS_OK) return;
  std::string what = concat(action, ": ", ucs_status_string(status));
  for (const std::string& more : {detail, version_mismatch()}) {
    if (!more.empty()) what += "; " + more;
  }
  log(LogLevel::warn, what);
  throw system_error{error, what};
}

}  // namespace halyard::ucx
