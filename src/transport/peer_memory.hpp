#pragma once

#include <sys/uio.h>

#include <array>
#include <unordered_map>

#include "memory/shared_arena.hpp"

namespace halyard::transport {

/// Accesses the memory of other processes on this host: their arenas by mapping them on first use,
/// and any other memory through the kernel.
class PeerMemory {
 public:
  explicit PeerMemory(SharedSegment::Permission permission) : permission_{permission} {}

  /// Calls `work` with the key's bytes. False if mapping fails, or if the key is revoked meanwhile.
  template <class Work>
  bool use(const ArenaKey& key, Work work) {
    const SharedSegment* segment = map(key);
    if (segment == nullptr || !holds(key, *segment)) return false;
    work(std::span<std::byte>{segment->data() + key.offset, key.size});
    return holds(key, *segment);
  }

  /// False if the arena's owner has taken the ticket back. Needs permission to write.
  bool use_ticket(const SharedSegment::Handle& arena, std::uint32_t ticket) {
    const SharedSegment* segment = map({.arena = arena});
    return segment != nullptr && SharedArena::use_ticket(*segment, ticket);
  }

  /// Copies from another process's address space. False if the kernel does not allow it.
  static bool read_by_kernel(std::int32_t process, std::uintptr_t from, std::span<const iovec> to);
  static bool read_by_kernel(std::int32_t process, const void* from, MutableView to) {
    return read_by_kernel(process, reinterpret_cast<std::uintptr_t>(from),
                          std::array{iovec{to.data(), to.size()}});
  }

  [[nodiscard]] bool empty() const { return by_inode_.empty(); }
  void clear() { by_inode_.clear(); }

 private:
  static constexpr std::size_t kMostMapped = 1024;

  const SharedSegment* map(const ArenaKey& key);
  static bool holds(const ArenaKey& key, const SharedSegment& segment);

  SharedSegment::Permission permission_;
  std::unordered_map<std::uint64_t, SharedSegment> by_inode_;
  /// A process whose files this one may not open, so that opening is not tried again for each key.
  std::int32_t closed_process_ = 0;
};

}  // namespace halyard::transport
