#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "memory/shared_segment.hpp"
#include "memory/tickets.hpp"

// The memory behind `shared` buffers, as its owner and as its peers see it.
namespace halyard {

/// Lets a peer read or write some bytes of an arena.
struct ArenaKey {
  SharedSegment::Handle arena{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The key is valid while the arena has this generation.
  std::uint64_t generation = 0;

  [[nodiscard]] bool was_never_valid() const { return generation == kNever; }
  static constexpr std::uint64_t kNever = UINT64_MAX - 1;
};

/// A shared segment whose last page holds a generation counter and `Tickets`. A mapping cannot be
/// taken away from a stalled peer, so access is revoked in other ways: a reader checks the
/// generation after its copy, and a writer is left with pages that the owner has replaced.
class SharedArena {
 public:
  struct Place {
    std::shared_ptr<SharedArena> arena;
    std::size_t offset;
  };

  static constexpr std::size_t kTrailer = 4096;
  /// The generation of an arena that its owner has freed.
  static constexpr std::uint64_t kFreed = UINT64_MAX;

  static std::atomic<std::uint64_t>& generation_of(const SharedSegment& segment) {
    return *segment.at<std::atomic<std::uint64_t>>(segment.handle().size - kTrailer);
  }

  static bool use_ticket(const SharedSegment& segment, std::uint32_t ticket) {
    return Tickets::use(segment.at<Tickets::Word>(segment.handle().size - (kTrailer / 2)), ticket);
  }

  /// `size` is a multiple of the page size.
  static std::shared_ptr<std::byte> allocate(std::size_t size);

  /// Finds the arena and the offset of the memory. Null unless one arena holds all of it.
  static std::optional<Place> place_of(ConstView memory);

  /// For memory that is no longer in use. Returns true if it has replaced pages, which peers cannot
  /// map. Its pages are then freed, and it must not be used again.
  static bool discard_if_replaced(ConstView memory);

  explicit SharedArena(std::size_t size);
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena();

  /// Makes a key for a range. The key is never valid if the range has a replaced page. Such a page
  /// is first shared again if its writers are done, unless the owner's threads `may_write`
  /// meanwhile.
  [[nodiscard]] ArenaKey expose(std::size_t offset, std::size_t size, bool may_write = false);

  /// Invalidates all keys so far, so that their memory may be written again.
  void revoke_keys() const;

  Tickets& tickets() { return tickets_; }
  /// False if the peer has used the ticket.
  [[nodiscard]] bool revoke_ticket(std::uint32_t ticket) const {
    return segment_.is_inherited() || use_ticket(segment_, ticket);
  }

  /// Takes whole pages back from a process that may still write to them. The owner gets private
  /// pages of zeros in their place, which no peer can map.
  void replace_pages(std::size_t offset, std::size_t size, std::int32_t writer);
  /// Records that `writer` has said that it no longer writes to the pages replaced at `offset`.
  void note_writer_done(std::size_t offset, std::int32_t writer);

 private:
  struct Replaced {
    std::size_t offset;
    std::size_t size;
    /// The process that may still write to the old pages, or zero once it is done.
    std::int32_t writer;

    [[nodiscard]] bool overlaps(std::size_t start, std::size_t length) const {
      return offset < start + length && start < offset + size;
    }
  };

  [[nodiscard]] bool has_replaced_pages(std::size_t offset, std::size_t size) const;
  void restore_pages_within(std::size_t offset, std::size_t size);

  SharedSegment segment_;
  std::size_t size_;
  std::mutex mutex_;
  std::vector<Replaced> replaced_;
  Tickets tickets_;
};

}  // namespace halyard
