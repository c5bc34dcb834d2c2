#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/memory/view.hpp>

namespace halyard::cuda {

/// What the driver knows of the memory around an address.
struct Allocation {
  /// Never `shared`, which the driver takes for host memory.
  MemoryKind kind = MemoryKind::host;
  // The other fields have no meaning for host memory.
  int device = 0;
  std::byte* start = nullptr;
  std::size_t size = 0;
  /// Differs from that of any earlier allocation at the same address.
  std::uint64_t id = 0;
  /// Other processes of the host can map it.
  bool can_be_exported = false;
  /// The driver has failed, and so cannot tell.
  bool is_unknown = false;
};

/// Reports host memory if the process has no device.
Allocation allocation_at(const void* address);

}  // namespace halyard::cuda
