#include "memory/shared_arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "core/process.hpp"
#include "memory/copy.hpp"

namespace halyard {
namespace {

struct Arenas {
  std::mutex mutex;
  std::map<const void*, std::weak_ptr<SharedArena>, std::greater<>> by_start;
};

Arenas& arenas() { return per_process<Arenas>(); }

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
  if (segment_.is_inherited()) return;
  // Frees the pages explicitly, because peers keep their mappings for a while.
  generation_of(segment_) = kFreed;
  segment_.file().free_pages(0, size_);
  const std::scoped_lock lock{arenas().mutex};
  arenas().by_start.erase(segment_.data());
}

bool SharedArena::discard_if_replaced(ConstView memory) {
  const std::optional<Place> place = place_of(memory);
  if (!place) return false;
  SharedArena& arena = *place->arena;
  const std::scoped_lock lock{arena.mutex_};
  if (!arena.has_replaced_pages(place->offset, memory.size())) return false;
  arena.segment_.file().free_pages(place->offset, memory.size());
  std::erase_if(arena.replaced_, [&](const Replaced& pages) {
    if (pages.offset < place->offset || pages.offset >= place->offset + memory.size()) return false;
    ::madvise(arena.segment_.data() + pages.offset, pages.size, MADV_DONTNEED);
    return true;
  });
  return true;
}

bool SharedArena::has_replaced_pages(std::size_t offset, std::size_t size) const {
  return std::ranges::any_of(replaced_,
                             [&](const Replaced& pages) { return pages.overlaps(offset, size); });
}

ArenaKey SharedArena::expose(std::size_t offset, std::size_t size, bool may_write) {
  const std::scoped_lock lock{mutex_};
  if (!replaced_.empty() && !may_write) [[unlikely]]
    restore_pages_within(offset, size);
  return {segment_.handle(), offset, size,
          has_replaced_pages(offset, size) ? ArenaKey::kNever : generation_of(segment_).load()};
}

// Shares replaced pages again, but only inside the range being exposed: elsewhere, another thread
// could write to them while they are copied.
void SharedArena::restore_pages_within(std::size_t offset, std::size_t size) {
  std::vector<Replaced> in_danger;
  for (const Replaced& pages : replaced_) {
    if (pages.overlaps(offset, size) && pages.writer != 0 && !has_exited(pages.writer))
      in_danger.push_back(pages);
  }
  std::erase_if(replaced_, [&](const Replaced& pages) {
    const auto overlaps = [&](const Replaced& other) {
      return other.overlaps(pages.offset, pages.size);
    };
    if (pages.offset < offset || pages.offset + pages.size > offset + size ||
        std::ranges::any_of(in_danger, overlaps)) {
      return false;
    }
    bool restored = false;
    return !attempt([&] {
      Pages shared =
          segment_.file().map(pages.offset, pages.size, SharedFile::Permission::read_write);
      copy_bytes(shared.get(), segment_.data() + pages.offset, pages.size);
      restored = move_pages_to(segment_.data() + pages.offset, std::move(shared));
    }) && restored;
  });
}

void SharedArena::replace_pages(std::size_t offset, std::size_t size, std::int32_t writer) {
  if (segment_.is_inherited()) return;
  revoke_keys();
  const std::scoped_lock lock{mutex_};
  replaced_.push_back({offset, size, writer});
  if (::mmap(segment_.data() + offset, size, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) {
    log(LogLevel::error,
        "a lost peer may still write to a shared buffer: ", last_system_error().message());
  }
}

void SharedArena::note_writer_done(std::size_t offset, std::int32_t writer) {
  const std::scoped_lock lock{mutex_};
  const auto found = std::ranges::find_if(replaced_, [&](const Replaced& pages) {
    return pages.offset == offset && pages.writer == writer;
  });
  if (found != replaced_.end()) found->writer = 0;
}

void SharedArena::revoke_keys() const {
  if (!segment_.is_inherited()) ++generation_of(segment_);
}

}  // namespace halyard
