#include "memory/shared_arena.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "memory/measure.hpp"

namespace halyard {
namespace {

constexpr std::size_t kTrailer = 4096;
constexpr std::uint64_t kFreed = UINT64_MAX;
constexpr std::uint64_t kNever = kFreed - 1;
constexpr std::size_t kMostBorrowed = 1024;

std::atomic<std::uint64_t>& generation_of(const SharedSegment& segment) {
  return *segment.at<std::atomic<std::uint64_t>>(segment.handle().size - kTrailer);
}

struct Arenas {
  std::mutex mutex;
  std::map<const void*, std::weak_ptr<SharedArena>, std::greater<>> by_start;
};

Arenas& arenas() {
  static Arenas& only = *new Arenas;  // Buffers with static lifetimes come later.
  return only;
}

}  // namespace

std::shared_ptr<std::byte> SharedArena::allocate(std::size_t size) {
  const auto arena = std::make_shared<SharedArena>(size);
  const std::scoped_lock lock{arenas().mutex};
  arenas().by_start[arena->segment_.data()] = arena;
  return {arena, arena->segment_.data()};
}

std::optional<SharedArena::Place> SharedArena::place_of(ConstView memory) {
  std::shared_ptr<SharedArena> arena;
  {
    const std::scoped_lock lock{arenas().mutex};
    const auto found = arenas().by_start.lower_bound(memory.data());
    if (found != arenas().by_start.end()) arena = found->second.lock();
  }
  if (arena == nullptr) return std::nullopt;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory.data()) -
                             reinterpret_cast<std::uintptr_t>(arena->segment_.data());
  if (offset > arena->size_ || memory.size() > arena->size_ - offset) return std::nullopt;
  return Place{std::move(arena), offset};
}

SharedArena::SharedArena(std::size_t size)
    : segment_{SharedSegment::create(size + kTrailer)}, size_{size} {}

SharedArena::~SharedArena() {
  // Peers keep their mappings for a while, which must not keep the pages. A forked child shares
  // those with its parent.
  if (segment_.handle().process == ::getpid()) {
    generation_of(segment_) = kFreed;
    segment_.free_pages(size_);
  }
  const std::scoped_lock lock{arenas().mutex};
  arenas().by_start.erase(segment_.data());
}

Loan SharedArena::lend(std::size_t offset, std::size_t size) const {
  const std::scoped_lock lock{mutex_};
  const bool is_void = std::ranges::any_of(replaced_, [&](const ConstView& pages) {
    return overlap(pages, {segment_.data() + offset, size});
  });
  return {segment_.handle(), offset, size, is_void ? kNever : generation_of(segment_).load()};
}

void SharedArena::replace_pages(std::size_t offset, std::size_t size) {
  revoke_loans();
  const std::scoped_lock lock{mutex_};
  replaced_.emplace_back(segment_.data() + offset, size);
  if (::mmap(segment_.data() + offset, size, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) {
    log(LogLevel::error,
        "a lost peer may still write to a shared buffer: ", last_system_error().message());
  }
}

void SharedArena::revoke_loans() const { ++generation_of(segment_); }

const SharedSegment* BorrowedArenas::map(const Loan& loan) {
  const std::uint64_t total = loan.arena.size;
  if (total < kTrailer || total % kTrailer != 0 || loan.offset > total - kTrailer ||
      loan.size > total - kTrailer - loan.offset) {
    return nullptr;
  }
  const auto found = by_inode_.find(loan.arena.inode);
  if (found != by_inode_.end() && found->second.handle().size == total) [[likely]]
    return &found->second;

  std::erase_if(by_inode_, [](const auto& entry) { return generation_of(entry.second) == kFreed; });
  if (by_inode_.size() >= kMostBorrowed) clear();
  const SharedSegment* segment = nullptr;
  if (const error_code error = attempt([&] {
        SharedSegment opened = SharedSegment::open(loan.arena, access_);
        segment = &(by_inode_[loan.arena.inode] = std::move(opened));
      })) {
    log(LogLevel::info, "a peer's shared buffer is copied twice: ", error.message());
  }
  return segment;
}

bool BorrowedArenas::holds(const Loan& loan, const SharedSegment& segment) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return generation_of(segment).load() == loan.generation;
}

}  // namespace halyard
