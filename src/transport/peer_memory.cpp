#include "transport/peer_memory.hpp"

#include <sys/uio.h>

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

bool PeerMemory::read_by_kernel(std::int32_t process, const void* from, MutableView to) {
  const iovec here{to.data(), to.size()};
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read
  const iovec there{const_cast<void*>(from), to.size()};
  return std::cmp_equal(::process_vm_readv(process, &here, 1, &there, 1, 0), to.size());
}

}  // namespace halyard::transport
