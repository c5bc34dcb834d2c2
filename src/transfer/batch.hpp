#pragma once

#include <cstdint>
#include <halyard/transfer/types.hpp>
#include <utility>
#include <vector>

namespace halyard::transfer {

/// A batch goes as accesses of a bounded size, of which so many are under way at once.
inline constexpr std::size_t kAccessesAtOnce = 4;

/// The blocks of one transfer. All are checked before any is taken, so that a bad one changes
/// nothing.
class Batch {
 public:
  explicit Batch(std::vector<WriteBlock> blocks) : blocks_{std::move(blocks)} {}

  /// Checks a bounded number of blocks, merges those that are adjacent both locally and in the
  /// region, and drops empty ones. True once all are checked. Throws `out_of_bounds`, or what is
  /// wrong with the local memory.
  bool check_some(std::uint64_t region_size);

  /// After the check: whether all blocks have been taken.
  [[nodiscard]] bool is_spent() const { return taken_ == kept_; }

  /// Takes the next block, or its first `most` bytes.
  WriteBlock take(std::size_t most);
  /// Takes as much as one access carries, and no more than `most` bytes.
  std::vector<WriteBlock> take_for_one_access(std::size_t most = SIZE_MAX);
  /// Has a block that was taken come again.
  void put_back(const WriteBlock& block);

 private:
  void keep(const WriteBlock& block);

  std::vector<WriteBlock> blocks_;
  std::size_t checked_ = 0;
  std::size_t kept_ = 0;
  std::size_t taken_ = 0;
};

/// The local memory that a read fills. The cast is safe, as the program passed it as writable.
inline MutableView target_of(const WriteBlock& block) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  return {const_cast<void*>(block.data.data()), block.data.size(), block.data.kind()};
}

}  // namespace halyard::transfer
