#include "memory/cuda/allocation.hpp"

#include <array>

#include "memory/cuda/driver.hpp"

namespace halyard::cuda {

Allocation allocation_at(const void* address) {
  if (device_count() == 0) return {};
  using enum Attribute;
  static constexpr std::array wanted{memory_type, is_managed, is_ipc_capable, device_ordinal,
                                     range_start, range_size, buffer_id};
  Allocation found;
  MemoryType type{};
  unsigned managed = 0;
  unsigned exportable = 0;
  std::array<void*, wanted.size()> answers{
      &type,       &managed, &exportable, &found.device, static_cast<void*>(&found.start),
      &found.size, &found.id};
  if (driver().attributes(wanted.size(), wanted.data(), answers.data(), address) !=
      Result::success) {
    return {.is_unknown = true};
  }
  if (type == MemoryType::host) found.kind = MemoryKind::pinned;
  if (type == MemoryType::device) found.kind = MemoryKind::device;
  if (managed != 0) found.kind = MemoryKind::managed;
  found.can_be_exported = exportable != 0;
  return found;
}

}  // namespace halyard::cuda
