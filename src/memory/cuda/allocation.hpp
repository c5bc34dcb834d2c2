#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <optional>

namespace halyard::cuda {

/// What the driver knows of the memory around an address. Of a reserved range of addresses, such as
/// an expandable segment of PyTorch's, that is one mapping.
struct Allocation {
  [[nodiscard]] bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start) <
           size;
  }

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
  /// Its reserved range goes on, so one view may reach into the next mapping.
  bool goes_on = false;
  /// CUDA's blocking copies into it return only when they have landed.
  bool has_synchronous_copies = false;
  /// The driver has failed, and so cannot tell.
  bool is_unknown = false;
};

/// Reports host memory if the process has no device.
Allocation allocation_at(const void* address);

/// Extends `first`, in which `memory` starts, by the further mappings that it covers. The id is
/// then a hash of theirs. Null if some of the memory is not mapped.
std::optional<Allocation> extend(Allocation first, ConstView memory);

/// While one lives, this thread asks the driver only once about each allocation.
class KnownAllocations {
 public:
  KnownAllocations();
  KnownAllocations(const KnownAllocations&) = delete;
  KnownAllocations& operator=(const KnownAllocations&) = delete;
  ~KnownAllocations();

  static void note_synchronous(const Allocation& allocation);
};

}  // namespace halyard::cuda
