#pragma once

#include <algorithm>
#include <cstddef>
#include <halyard/memory/buffer.hpp>
#include <optional>

#include "collective/call.hpp"
#include "collective/scratch.hpp"
#include "memory/cuda/stream.hpp"

namespace halyard::collective {

/// Works on the memory of a call that has some of it on a device. It knows that by its address.
/// Host memory is read or written before a function returns; a device's, once this `is_idle`.
/// All throw what the driver reports.
class DeviceBuffers {
 public:
  DeviceBuffers(ConstView input, ConstView output) : input_{input}, output_{output} {}

  /// `host` for all that the CPU copies.
  [[nodiscard]] MemoryKind kind_at(const void* address) const;
  [[nodiscard]] bool has_no_host_memory() const;

  /// Whether no step of the call takes the CPU's time, however large it is.
  bool works_alone(const Call& call);

  /// On the device.
  std::byte* scratch(Scratch& source, std::size_t size);

  void copy(std::byte* to, const std::byte* from, std::size_t size);
  void zero(std::byte* to, std::size_t size);
  /// By a kernel, if the result goes to a device and the reduction is built in.
  void reduce(const Reducer& reducer, std::byte* to, const std::byte* left, const std::byte* right,
              std::size_t size);

  bool is_idle();
  /// As of the last call of any other function.
  [[nodiscard]] bool was_busy() const { return stream_ && stream_->was_busy(); }

 private:
  [[nodiscard]] bool on_device(const void* address) const {
    return kind_at(address) != MemoryKind::host;
  }
  /// That of the output, or else of the input.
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
  ConstView scratch_;
  Buffer pinned_;
  std::size_t pinned_in_use_ = 0;
  std::optional<cuda::OwnStream> stream_;  // Last, so that its work ends before the buffers go.
};

// For any call.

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
