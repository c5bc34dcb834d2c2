#include "transport/peer_memory.hpp"

#include <algorithm>
#include <climits>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"

namespace halyard::transport {

const SharedSegment* PeerMemory::map(const ArenaKey& key) {
  constexpr std::size_t trailer = SharedArena::kTrailer;
  const std::uint64_t total = key.arena.size;
  if (total < trailer || total % trailer != 0 || key.offset > total - trailer ||
      key.size > total - trailer - key.offset) {
    return nullptr;
  }
  const auto found = by_inode_.find(key.arena.inode);
  if (found != by_inode_.end() && found->second.handle().size == total) [[likely]]
    return &found->second;
  if (key.arena.process == closed_process_) return nullptr;

  std::erase_if(by_inode_, [](const auto& entry) {
    return SharedArena::generation_of(entry.second) == SharedArena::kFreed;
  });
  if (by_inode_.size() >= kMostMapped) clear();
  const SharedSegment* segment = nullptr;
  if (const error_code error = attempt([&] {
        SharedSegment opened = SharedSegment::open(key.arena, permission_);
        segment = &(by_inode_[key.arena.inode] = std::move(opened));
      })) {
    log(LogLevel::info, "a peer's shared buffer is copied twice: ", error.message());
    if (error == error_code{EACCES, boost::system::system_category()})
      closed_process_ = key.arena.process;
  }
  return segment;
}

bool PeerMemory::holds(const ArenaKey& key, const SharedSegment& segment) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return SharedArena::generation_of(segment).load() == key.generation;
}

bool PeerMemory::read_by_kernel(std::int32_t process, std::uintptr_t from,
                                std::span<const iovec> to) {
  while (!to.empty()) {
    const auto here = to.first(std::min<std::size_t>(to.size(), IOV_MAX));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
    iovec there{reinterpret_cast<void*>(from), 0};
    for (const iovec& part : here) there.iov_len += part.iov_len;
    if (std::cmp_not_equal(::process_vm_readv(process, here.data(), here.size(), &there, 1, 0),
                           there.iov_len))
      return false;
    from += there.iov_len;
    to = to.subspan(here.size());
  }
  return true;
}

}  // namespace halyard::transport
