#pragma once

#include <chrono>
#include <functional>

#include "core/intrusive_list.hpp"

// Some calls of the driver, such as freeing memory, wait for all of a device's work. They would
// stall a worker behind the program's kernels, and would never return while a stream waits for that
// worker. So they run on a thread of their own, and only while Halyard holds no stream.
// Thread-safe.
namespace halyard::cuda {

/// Counts as a stream that waits for Halyard, from `begin` to `end`.
class HeldStream : public ListHook<HeldStream> {
 public:
  static constexpr std::chrono::milliseconds kLookInterval{100};

  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;

  /// Called every `kLookInterval` on a thread that never waits for a worker or a device meanwhile.
  virtual void look() = 0;

 protected:
  HeldStream() = default;
  ~HeldStream() = default;

  /// Waits for the device-wide calls that are running. Throws a system error.
  void begin();
  void end();
};

bool is_any_stream_held();

/// Runs `calls` on this thread, unless a stream is held. False if it did not.
bool try_device_wide(const std::function<void()>& calls);

/// For an allocation that has failed: waits a moment until no stream is held, if one is. False if
/// none was, or the wait was in vain.
bool await_release_of_streams();

/// Runs `calls` on the background thread, once `delay` has passed and no stream is held.
void post_device_wide(std::function<void()> calls, std::chrono::milliseconds delay = {});

}  // namespace halyard::cuda
