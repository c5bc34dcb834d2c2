#pragma once

#include <atomic>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <memory>
#include <optional>
#include <unordered_map>

#include "memory/shared_segment.hpp"

// The memory behind `shared` buffers, as its owner and as its readers see it.
namespace halyard {

/// Lets a peer read some bytes of an arena.
struct Loan {
  SharedSegment::Handle arena{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  /// The loan holds while the arena's generation is this.
  std::uint64_t generation = 0;
};

/// A segment whose last page has a generation. A mapping cannot be taken back from a peer that
/// stands still, so the peer checks the generation after it has read.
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

  explicit SharedArena(std::size_t size);
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena();

  [[nodiscard]] Loan lend(std::size_t offset, std::size_t size) const;

  /// Voids all loans so far, so that their memory may be written again.
  void revoke_loans() const;

 private:
  SharedSegment segment_;
  std::size_t size_;
};

/// One peer's arenas, mapped for reading when they are first needed.
class BorrowedArenas {
 public:
  /// Shows `read` the bytes. False if they cannot be mapped, or if what it read may be wrong.
  template <class Read>
  bool read(const Loan& loan, Read read) {
    const SharedSegment* segment = map(loan);
    if (segment == nullptr || !holds(loan, *segment)) return false;
    read(std::span<const std::byte>{segment->data() + loan.offset, loan.size});
    return holds(loan, *segment);
  }

  void clear() { by_inode_.clear(); }

 private:
  const SharedSegment* map(const Loan& loan);
  static bool holds(const Loan& loan, const SharedSegment& segment);

  std::unordered_map<std::uint64_t, SharedSegment> by_inode_;
};

}  // namespace halyard
