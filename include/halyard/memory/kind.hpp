#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace halyard {

enum class MemoryKind : std::uint8_t {
  host,
  /// Host memory that is locked in place, so that a device copies it fast and asynchronously.
  pinned,
  /// Host memory that peers on this host can map, so that a message from it is copied only once.
  shared,
  /// A GPU's own memory.
  device,
  /// CUDA's unified memory, whose pages move to the processor that uses them.
  managed,
};

inline constexpr std::array memory_kinds{MemoryKind::host, MemoryKind::pinned, MemoryKind::shared,
                                         MemoryKind::device, MemoryKind::managed};

constexpr bool cpu_can_access(MemoryKind kind) { return kind != MemoryKind::device; }

/// Whether memory of this kind can be allocated only where there is a GPU.
constexpr bool needs_device(MemoryKind kind) {
  return kind != MemoryKind::host && kind != MemoryKind::shared;
}

constexpr std::string_view to_string(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::host:
      return "host";
    case MemoryKind::pinned:
      return "pinned";
    case MemoryKind::shared:
      return "shared";
    case MemoryKind::device:
      return "device";
    case MemoryKind::managed:
      return "managed";
  }
  return "unknown";
}

}  // namespace halyard
