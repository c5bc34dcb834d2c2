#pragma once

#include <algorithm>
#include <cstddef>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <vector>

#include "collective/call.hpp"
#include "collective/scratch.hpp"
#include "device/stream.hpp"

namespace halyard::collective {

/// Copies and reduces for a call with device memory, which it recognises by address. Host memory is
/// accessed before a function returns; device memory asynchronously, until `is_idle`. All functions
/// throw what the driver reports.
class DeviceBuffers {
 public:
  DeviceBuffers(ConstView input, ConstView output) : input_{input}, output_{output} {}

  /// Returns `host` for any memory that the CPU copies.
  [[nodiscard]] MemoryKind kind_at(const void* address) const;
  [[nodiscard]] bool has_no_host_memory() const;

  /// True if the device does all of the call's work, so that large steps need not be divided.
  bool works_alone(const Call& call);

  /// Borrows scratch memory on the device. `source` must last as long as this is in use.
  std::byte* scratch(Scratch& source, std::size_t size);

  void copy(std::byte* to, const std::byte* from, std::size_t size);
  void zero(std::byte* to, std::size_t size);
  /// Uses a kernel if the result goes to a device and the reduction is built in, and else the CPU.
  void reduce(Reducer reducer, std::byte* to, const std::byte* left, const std::byte* right,
              std::size_t size);

  bool is_idle();
  /// Whether work was pending after the last operation. Does not ask the driver.
  [[nodiscard]] bool was_busy() const { return stream_ && stream_->was_busy(); }

 private:
  [[nodiscard]] bool on_device(const void* address) const {
    return kind_at(address) != MemoryKind::host;
  }
  /// The output's device, or else the input's.
  Device device();
  cuda::OwnStream& stream();
  const Kernel* kernel_for(const Reducer& reducer);
  bool kernel_can_reach(const void* address);
  std::byte* pinned(std::size_t size);
  const std::byte* bring(const std::byte* from, std::byte* pinned, std::size_t size);
  void reduce_on_host(const Reducer& reducer, std::byte* to, const std::byte* left,
                      const std::byte* right, std::size_t size);

  ConstView input_;
  ConstView output_;
  std::optional<Device> device_;
  bool input_is_elsewhere_ = false;
  std::vector<const Scratch*> scratches_;
  Buffer pinned_;
  std::size_t pinned_in_use_ = 0;
  std::optional<cuda::OwnStream> stream_;  // Last, so that its work ends before the buffers go.
};

// These two work for any call, with or without device memory.

inline void zero(const Call& call, std::byte* to, std::size_t size) {
  if (call.device != nullptr) return call.device->zero(to, size);
  std::fill_n(to, size, std::byte{});
}

inline void reduce(const Call& call, std::byte* to, const std::byte* left, const std::byte* right,
                   std::size_t size) {
  if (call.device != nullptr) return call.device->reduce(call.reducer, to, left, right, size);
  call.reducer(to, left, right, size);
}

}  // namespace halyard::collective
