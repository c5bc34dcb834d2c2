// Detects the kind of memory at an address, and checks the kind that a view states.

#include <array>
#include <halyard/memory/buffer.hpp>

#include "core/per_thread.hpp"
#include "core/text.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/measure.hpp"
#include "memory/shared_arena.hpp"

namespace halyard {
namespace {

// Caches the driver's answer for each page. A stale entry can only hide a program's mistake.
bool is_off_devices(const void* address) {
  struct KnownPages : std::array<std::uintptr_t, 64> {};
  auto& known_pages = per_thread<KnownPages>();
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / 4096;
  std::uintptr_t& known = known_pages[page % known_pages.size()];
  if (known == page) return true;
  if (!cpu_can_access(cuda::allocation_at(address).kind)) return false;
  known = page;
  return true;
}

}  // namespace

constinit std::atomic<MemoryKind> least_checked_kind{MemoryKind::device};

// Not inlined into the flattened paths of small messages, which need it only with a device.
[[gnu::noinline]] Error check_kind(ConstView piece) {
  if (!is_on_device(piece)) {
    return is_off_devices(piece.data()) ? kNoError : Error::wrong_memory_kind;
  }
  if (Device::count() == 0) return static_cast<Error>(Device::obstacle().value());
  const cuda::Allocation allocation = cuda::allocation_at(piece.data());
  if (allocation.is_unknown) return Error::device_failure;
  if (allocation.kind != piece.kind() &&
      (allocation.kind != MemoryKind::managed || piece.kind() != MemoryKind::device)) {
    return Error::wrong_memory_kind;
  }
  const std::ptrdiff_t offset = static_cast<const std::byte*>(piece.data()) - allocation.start;
  const bool fits = static_cast<std::size_t>(offset) + piece.size() <= allocation.size;
  return fits || allocation.size == 0 ? kNoError : Error::invalid_piece;
}

void require_usable(ConstView memory, const char* name) {
  const Error error = check_piece(memory);
  if (error == kNoError) [[likely]]
    return;
  if (error == Error::no_driver || error == Error::no_device)
    throw system_error{Device::obstacle()};
  const std::string what = concat(name, ", ", memory.size(), " bytes at ", memory.data(), ", ");
  if (error == Error::device_failure) throw system_error{error, what + "cannot be looked up"};
  if (error == Error::wrong_memory_kind) {
    throw system_error{error, concat(what, "is given as ", to_string(memory.kind()),
                                     " memory, but is ", to_string(detect_kind(memory.data())))};
  }
  throw system_error{Error::bad_argument,
                     what + (memory.data() == nullptr ? "has a size but no address"
                                                      : "reaches past the end of its memory")};
}

MemoryKind detect_kind(const void* address) {
  if (SharedArena::place_of({address, 1})) return MemoryKind::shared;
  return cuda::allocation_at(address).kind;
}

void detail::require_kind(ConstView memory) {
  require_usable(memory, "the memory");
  if (memory.empty() || is_on_device(memory)) return;
  const MemoryKind found = detect_kind(memory.data());
  const void* last = static_cast<const std::byte*>(memory.data()) + memory.size() - 1;
  const bool ends_sooner = found == MemoryKind::shared
                               ? !SharedArena::place_of(memory)
                               : found != MemoryKind::host && detect_kind(last) != found;
  if (ends_sooner) {
    throw system_error{Error::bad_argument,
                       concat(memory.size(), " bytes at ", memory.data(),
                              " reach past the end of their ", to_string(found), " memory")};
  }
  if (found == memory.kind() || (memory.kind() == MemoryKind::host && cpu_can_access(found)))
    return;
  throw system_error{Error::wrong_memory_kind,
                     concat(memory.data(), " is given as ", to_string(memory.kind()),
                            " memory, but is ", to_string(found))};
}

[[gnu::noinline]] void detail::throw_not_for_the_cpu() {
  throw system_error{Error::wrong_memory_kind,
                     "the CPU cannot read or write device memory; copy it to the host"};
}

}  // namespace halyard
