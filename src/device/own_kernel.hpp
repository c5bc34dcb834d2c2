#pragma once

#include <halyard/memory/queue.hpp>
#include <map>
#include <mutex>
#include <optional>

namespace halyard {

/// One of Halyard's kernels, loaded on each device when it is first needed. Thread-safe.
class OwnKernel {
 public:
  /// What `halyard_embed_kernels` defines. All are null in a build with no nvcc.
  struct Images {
    const void* fatbin;
    /// For a driver that is older than the compiler.
    const void* ptx;
  };

  /// Registers it for `load_all`, so it must never be destroyed.
  OwnKernel(Images images, const char* name);

  /// Null if it cannot be loaded.
  const Kernel* on(Device device);

  /// Loading may wait for all of a device's work, so it must come before a stream there is held.
  static void load_all(Device device);

 private:
  Images images_;
  const char* name_;
  OwnKernel* next_;
  std::mutex mutex_;
  std::map<int, std::optional<Kernel>> by_device_;
};

}  // namespace halyard
