#pragma once

#include <halyard/core/error.hpp>
#include <string_view>

#include "memory/cuda/api.hpp"

// CUDA's driver, loaded on first use.
namespace halyard::cuda {

/// Throws `no_driver` or `no_device` unless there is a device.
const Functions& driver();

int device_count();

/// Whether anyone in this process has started the driver. It does not start it, which would keep
/// a child that is forked later from using CUDA.
bool is_started();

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

/// Whether the process has a primary context on the device, made by Halyard or not.
bool is_in_use(int device);

/// Whether each GPU of the host is known to map the memory of each other. Opens no context.
bool are_all_devices_peers();

/// The stream's device must be current. The default stream counts while one that it waits for is.
bool is_capturing(Stream stream);

/// Throws `bad_argument` if `is_capturing`.
void require_no_capture(Stream stream);

/// For a scope, lets this thread wait and allocate while a graph is being captured. Such a call
/// would otherwise fail, and spoil the graph, whichever thread captures it.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  unsigned mode_ = kRelaxedCapture;
};

/// Makes a device's context current on this thread for a scope.
class Scope {
 public:
  explicit Scope(int device);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  RelaxedCapture relaxed_;
};

/// For destructors: calls `function(handle)` in the device's context, which must exist. It ignores
/// failure, which is normal once the process is ending.
template <class Handle>
void release(int device, Result (*function)(Handle), Handle handle) {
  if (driver().context_push(primary_context(device)) != Result::success) return;
  const RelaxedCapture relaxed;
  function(handle);
  Context ours = nullptr;
  driver().context_pop(&ours);
}

}  // namespace halyard::cuda
