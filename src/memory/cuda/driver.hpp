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

/// Interprets the result of querying a stream or an event. Throws if the device has failed.
inline bool is_done(Result result) {
  if (result != Result::not_ready) check(result, "waiting for a device");
  return result == Result::success;
}

/// The driver's handle for a device.
int handle_of(int device);

/// The device's primary context. It is made on first use, and kept until the process ends.
Context primary_context(int device);

/// Returns a device on which the process has a primary context, made by Halyard or not, or else -1.
int device_in_use();

/// Makes a device's context current on this thread for a scope.
class Scope {
 public:
  explicit Scope(int device);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();
};

/// For destructors: calls `function(handle)` in the device's context, which must exist. It ignores
/// failure, which is normal once the process is ending.
template <class Handle>
void release(int device, Result (*function)(Handle), Handle handle) {
  if (driver().context_push(primary_context(device)) != Result::success) return;
  function(handle);
  Context ours = nullptr;
  driver().context_pop(&ours);
}

}  // namespace halyard::cuda
