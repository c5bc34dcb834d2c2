#pragma once

#include <halyard/core/error.hpp>
#include <string_view>

#include "memory/cuda/api.hpp"

// CUDA's driver, loaded on first use.
namespace halyard::cuda {

/// Throws `no_driver` or `no_device` unless there is a device.
const Functions& driver();

int device_count();

/// Why there is no device, if there is none.
error_code obstacle();

[[noreturn]] void fail(Result result, std::string_view action);

/// Throws `out_of_memory` or `device_failure`.
inline void check(Result result, std::string_view action) {
  if (result != Result::success) fail(result, action);
}

/// The answer to a query of a stream or an event.
inline bool is_done(Result result) {
  if (result != Result::not_ready) check(result, "waiting for a device");
  return result == Result::success;
}

/// The driver's handle for a device.
int handle_of(int device);

/// Made on first use, and kept until the process ends.
Context primary_context(int device);

/// A device whose primary context the process has, through Halyard or not; otherwise -1.
int device_in_use();

/// Makes a device's context this thread's for a scope.
class Scope {
 public:
  explicit Scope(int device);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();
};

/// For destructors: calls `function(handle)` in the device's context, which must have been made.
/// Failure is no matter, and normal once the process is ending.
template <class Handle>
void release(int device, Result (*function)(Handle), Handle handle) {
  if (driver().context_push(primary_context(device)) != Result::success) return;
  function(handle);
  Context ours = nullptr;
  driver().context_pop(&ours);
}

}  // namespace halyard::cuda
