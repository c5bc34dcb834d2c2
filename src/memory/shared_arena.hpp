#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "memory/shared_segment.hpp"

// The memory behind `shared` buffers, as its owner and as its peers see it.
namespace halyard {

/// Lets a peer read or write some bytes of an arena.
struct Loan {
  SharedSegment::Handle arena{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The loan holds while the arena's generation is this.
  std::uint64_t generation = 0;

  [[nodiscard]] bool was_never_valid() const { return generation == kNever; }
  static constexpr std::uint64_t kNever = UINT64_MAX - 1;
};

/// A segment whose last page has a generation. A mapping cannot be taken back from a peer that
/// stands still, so a reader checks the generation afterwards, and a writer is left the old pages.
class SharedArena {
 public:
  struct Place {
    std::shared_ptr<SharedArena> arena;
    std::size_t offset;
  };

  /// `size` is a multiple of the page size.
  static std::shared_ptr<std::byte> allocate(std::size_t size);

  /// Null unless one arena has all of the memory.
  static std::optional<Place> place_of(ConstView memory);

  /// For memory that is no longer in use. True if it has replaced pages, and so is slow; then its
  /// pages are freed, and it must not be used again.
  static bool discard_if_replaced(ConstView memory);

  explicit SharedArena(std::size_t size);
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena();

  /// A loan that includes a replaced page is void from the start. Such a page is first shared again
  /// if its writers are done, unless the owner's threads `may_write` to the bytes meanwhile.
  [[nodiscard]] Loan lend(std::size_t offset, std::size_t size, bool may_write = false);

  /// Voids all loans so far, so that their memory may be written again.
  void revoke_loans() const;

  /// Takes whole pages back from a process that may yet write to them. The owner gets new ones, of
  /// zeros, which no peer can map.
  void replace_pages(std::size_t offset, std::size_t size, std::int32_t writer);
  /// That process has said that it writes to those pages no more.
  void note_writer_done(std::size_t offset, std::int32_t writer);

 private:
  struct Replaced {
    std::size_t offset;
    std::size_t size;
    /// Zero once it is done.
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
};

/// One peer's arenas, mapped when they are first needed.
class BorrowedArenas {
 public:
  explicit BorrowedArenas(SharedSegment::Access access) : access_{access} {}

  /// Shows `work` the bytes. False if they cannot be mapped, or if the loan did not hold
  /// throughout.
  template <class Work>
  bool use(const Loan& loan, Work work) {
    const SharedSegment* segment = map(loan);
    if (segment == nullptr || !holds(loan, *segment)) return false;
    work(std::span<std::byte>{segment->data() + loan.offset, loan.size});
    return holds(loan, *segment);
  }

  [[nodiscard]] bool empty() const { return by_inode_.empty(); }
  void clear() { by_inode_.clear(); }

 private:
  const SharedSegment* map(const Loan& loan);
  static bool holds(const Loan& loan, const SharedSegment& segment);

  SharedSegment::Access access_;
  std::unordered_map<std::uint64_t, SharedSegment> by_inode_;
  /// A process whose descriptors this one may not open, so that it is not tried for each loan.
  std::int32_t closed_process_ = 0;
};

}  // namespace halyard
