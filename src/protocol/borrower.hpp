#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "memory/piece_cursor.hpp"
#include "memory/shared_arena.hpp"

namespace halyard::protocol {

/// Reads what a sender lends. Into a shared buffer two cores copy faster than one, so such a loan
/// is split: the sender is asked to write some whole pages of it. Splits go by their serials.
class Borrower {
 public:
  /// What the sender is asked to write.
  struct Share {
    /// Within the loan.
    std::uint64_t start = 0;
    Loan pages;
  };

  /// False if the bytes cannot be had, or may be wrong.
  template <class Reader>
  bool read(const Loan& loan, Reader reader) {
    return arenas_.use(loan, reader);
  }

  /// For the reader, if no piece is on a device.
  void write(PieceCursor<MutableView>& to, Bytes from);

  /// Null if the loan does not go into one piece that the sender can map.
  std::optional<Share> split(std::uint64_t serial, const Loan& loan, MutableView to);

  /// Call it once the requests have left.
  void read_own_parts() {
    if (has_unread_) [[unlikely]]
      read_unread();
  }

  /// The sender has answered. Returns the loan's size, or zero if it could not be read.
  std::size_t join(std::uint64_t serial, bool helped);

  /// Once it returns, nothing of the split writes to its target.
  void drop(std::uint64_t serial, bool sender_may_write);

  /// The sender writes no more for a split that was dropped.
  void forget(std::uint64_t serial);

  void unmap() { arenas_.clear(); }

 private:
  struct Split {
    Loan loan;
    std::byte* to;
    std::size_t share_start;
    std::size_t share_size;
    SharedArena::Place share;
    bool share_is_void;
    /// Whether our own part is right, once it has been read.
    std::optional<bool> intact{};
  };

  struct Dropped {
    std::weak_ptr<SharedArena> arena;
    std::size_t offset;
    std::int32_t writer;
  };

  void read_unread();
  bool read_own_part(Split& split);

  bool has_unread_ = false;
  std::map<std::uint64_t, Split> splits_;
  std::map<std::uint64_t, Dropped> dropped_;
  BorrowedArenas arenas_{SharedSegment::Access::read_only};
  HandOver hand_over_;
};

}  // namespace halyard::protocol
