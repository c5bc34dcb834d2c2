#pragma once

#include <ucs/type/status.h>

#include <clocale>
#include <halyard/core/error.hpp>
#include <optional>
#include <string_view>

#include "core/floating_point.hpp"
#include "core/fork.hpp"
#include "memory/cuda/driver.hpp"

// Keeps UCX and the program that hosts it from disturbing each other. The signal handlers that UCX
// installs are taken back as the library loads. Whatever the user asked for through `UCX_*` stays.
namespace halyard::ucx {

/// Surrounds each call of UCX that is not on a message's path. UCX divides by zero, parses settings
/// by the locale, takes process-wide locks, and allocates on devices.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { ::uselocale(programs_locale_); }

 private:
  ForkDelay fork_delay_;
  MaskedTraps masked_traps_;
  std::optional<cuda::RelaxedCapture> relaxed_capture_;
  locale_t programs_locale_;
};

/// Forwards UCX's log to Halyard's. Only the first call has an effect.
void forward_log();

/// Makes UCX create its System V segments for their owner alone, and not also for the group. False
/// if that cannot be done.
bool segments_are_private();

/// Makes UCX mask floating-point traps while it grows a pool, which it may do for any message.
/// False if that cannot be done.
bool pools_grow_without_traps();

/// Makes UCX mask floating-point traps while it learns of unmapped memory, which happens inside the
/// program's own calls of `free` and `munmap`.
void mask_traps_in_memory_hooks();

/// Waits briefly until UCX's event thread has called `malloc`. That reserves 64 MiB of
/// address space for the thread, which must not come as a surprise later. Only the first call has
/// an effect.
void await_event_thread();

/// Throws `error` unless `status` is success, quoting UCX's last error on this thread.
void check(ucs_status_t status, std::string_view action, Error error = Error::transport_failure);

}  // namespace halyard::ucx
