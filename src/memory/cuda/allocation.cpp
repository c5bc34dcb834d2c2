#include "memory/cuda/allocation.hpp"

#include <algorithm>
#include <array>
#include <boost/container_hash/hash.hpp>
#include <map>

#include "core/per_thread.hpp"
#include "memory/cuda/driver.hpp"

namespace halyard::cuda {
namespace {

struct Answers {
  int scopes = 0;
  std::map<const void*, Allocation, std::greater<>> by_start;
  std::uintptr_t last_host_page = 0;
};

void narrow_to_mapping(Allocation& reserved, std::byte* start, std::size_t size) {
  if (size == 0 || reserved.size == 0) return;
  std::byte* const end = std::min(start + size, reserved.start + reserved.size);
  reserved.goes_on = end != reserved.start + reserved.size;
  reserved.start = std::max(reserved.start, start);
  reserved.size = static_cast<std::size_t>(end - reserved.start);
}

Allocation ask_driver(const void* address) {
  Allocation found;
  const auto ask = [&]<class... Values>(const std::array<Attribute, sizeof...(Values)>& wanted,
                                        Values&... values) {
    std::array<void*, sizeof...(Values)> places{static_cast<void*>(&values)...};
    return driver().attributes(sizeof...(Values), wanted.data(), places.data(), address) ==
           Result::success;
  };
  using enum Attribute;
  MemoryType type{};
  unsigned managed = 0;
  unsigned exportable = 0;
  unsigned synchronous = 0;
  if (!ask({memory_type, is_managed, is_ipc_capable, synchronous_copies, device_ordinal,
            range_start, range_size, buffer_id},
           type, managed, exportable, synchronous, found.device, found.start, found.size,
           found.id)) {
    return {.is_unknown = true};
  }
  if (type == MemoryType::host) found.kind = MemoryKind::pinned;
  if (type == MemoryType::device) found.kind = MemoryKind::device;
  if (managed != 0) found.kind = MemoryKind::managed;
  found.can_be_exported = exportable != 0;
  found.has_synchronous_copies = synchronous != 0;
  std::byte* start = nullptr;
  std::size_t size = 0;
  if (found.kind == MemoryKind::device && !found.can_be_exported &&
      ask({mapping_start, mapping_size}, start, size))
    narrow_to_mapping(found, start, size);
  return found;
}

}  // namespace

Allocation allocation_at(const void* address) {
  if (device_count() == 0) return {};
  auto& answers = per_thread<Answers>();
  if (answers.scopes == 0) return ask_driver(address);
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / 4096;
  if (page == answers.last_host_page) return {};
  const auto known = answers.by_start.lower_bound(address);
  if (known != answers.by_start.end() && known->second.holds(address)) return known->second;
  const Allocation found = ask_driver(address);
  if (found.kind != MemoryKind::host) {
    answers.by_start.emplace(found.start, found);
  } else if (!found.is_unknown) {
    answers.last_host_page = page;
  }
  return found;
}

std::optional<Allocation> extend(Allocation first, ConstView memory) {
  const void* const last = memory.subview(memory.size() - 1).data();
  while (first.size != 0 && !first.holds(last)) {
    const Allocation next = first.goes_on ? allocation_at(first.start + first.size) : Allocation{};
    if (next.kind != first.kind) return std::nullopt;
    first.size += next.size;
    first.goes_on = next.goes_on;
    boost::hash_combine(first.id, next.id);
  }
  return first;
}

void KnownAllocations::note_synchronous(const Allocation& allocation) {
  auto& known = per_thread<Answers>().by_start;
  if (const auto found = known.find(allocation.start); found != known.end())
    found->second.has_synchronous_copies = true;
}

KnownAllocations::KnownAllocations() { ++per_thread<Answers>().scopes; }

KnownAllocations::~KnownAllocations() {
  auto& answers = per_thread<Answers>();
  if (--answers.scopes == 0) answers = {};
}

}  // namespace halyard::cuda
