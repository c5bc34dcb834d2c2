// Detects the kind of memory at an address, and checks the kind that a view states.

#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <halyard/memory/buffer.hpp>

#include "core/explained.hpp"
#include "core/per_thread.hpp"
#include "core/text.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/cuda/programs_copies.hpp"
#include "memory/measure.hpp"
#include "memory/packer.hpp"
#include "memory/shared_arena.hpp"

namespace halyard {
namespace {

struct StackBounds {
  StackBounds() {
    pthread_attr_t attributes{};
    if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return;
    void* lowest = nullptr;
    std::size_t size = 0;
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
    low = reinterpret_cast<std::uintptr_t>(lowest);
    high = low + size;
  }

  std::uintptr_t low = 0;
  std::uintptr_t high = 0;
};

// Most small buffers lie in the program's data, its main heap or the thread's stack, where no
// device memory can. Any other address may have been given to a device since it was last seen.
bool is_off_devices(const void* address) {
  static const std::uintptr_t program = [] {
    // Looks for the driver once. If there is none, host views are no longer checked at all.
    cuda::is_started();
    return ::getauxval(AT_PHDR);
  }();
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  if (at >= program && at < reinterpret_cast<std::uintptr_t>(::sbrk(0))) return true;
  if (!cuda::is_started()) return true;
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (const auto& stack = per_thread<StackBounds>();
      stack.low <= frame && frame <= at && at < stack.high)
    return true;
  return cpu_can_access(cuda::allocation_at(address).kind);
}

}  // namespace

constinit std::atomic<MemoryKind> least_checked_kind{MemoryKind::host};

// Not inlined into the flattened paths of small messages, which need it only with a device.
[[gnu::noinline]] Error check_kind(ConstView piece) {
  if (piece.kind() == Packer::kKind) return kNoError;
  if (piece.kind() == MemoryKind::shared && SharedArena::place_of(piece)) return kNoError;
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
  if (!cuda::extend(allocation, piece)) return Error::invalid_piece;
  return attempt([&] { cuda::await_programs_copies(allocation); }) ? Error::device_failure
                                                                   : kNoError;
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
