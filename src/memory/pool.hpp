#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "memory/per_process.hpp"

namespace halyard {

/// Caches memory that is slow to allocate, or of which a process can have few blocks. Small
/// requests share slabs, and unused blocks are kept up to a limit. It never touches the memory.
/// Thread-safe. What a forked child gives back to its parent's pool is ignored.
class Pool {
 public:
  using Memory = std::shared_ptr<std::byte>;
  /// Allocates a block, or throws `out_of_memory`.
  using Source = std::function<Memory(std::size_t)>;

  /// Called for all memory that comes back. Returns true if it must not be handed out again.
  using Discard = std::function<bool(std::byte*, std::size_t)>;

  /// For memory whose freeing must wait for a good moment: has `work` run then, or at once if that
  /// is possible and it `is_urgent`. The blocks serve new requests until then.
  using Postpone = void (*)(std::function<void()> work, bool is_urgent);

  static constexpr std::size_t kAlignment = 256;

  struct Sizes {
    std::size_t slab;
    std::size_t most_unused;
  };

  Pool(Source source, Sizes sizes, Discard discard = nullptr, Postpone postpone = nullptr)
      : source_{std::move(source)},
        discard_{std::move(discard)},
        postpone_{postpone},
        sizes_{sizes} {}

  /// `size` is not zero. The pool must outlive the result.
  Memory take(std::size_t size);

  /// Frees the blocks of which nothing is in use.
  void trim();

 private:
  struct Block {
    Memory memory;
    std::size_t size = 0;
  };

  struct Slab {
    Block block;
    std::size_t bytes_in_use = 0;
    bool has_discarded_parts = false;
  };

  /// Blocks to free once the mutex is released, because that may be slow.
  using Dropped = std::vector<Block>;

  Memory take_part(std::size_t size);
  void give_back_part(std::byte* start, std::size_t size);
  void add_gap(std::byte* start, std::size_t size);
  std::size_t remove_gap(std::byte* start);
  Block take_block(std::size_t least, std::size_t wanted);
  void give_back_block(Block block);
  void keep_unused(Block block, Dropped& dropped);
  void drop_beyond(std::size_t most_unused, Dropped& dropped);
  void shrink_to(std::size_t most_unused);

  Source source_;
  Discard discard_;
  Postpone postpone_;
  bool is_shrink_due_ = false;
  Sizes sizes_;
  Provenance provenance_;
  std::mutex mutex_;
  std::deque<Block> unused_;  // The oldest first.
  std::size_t unused_bytes_ = 0;
  std::map<std::byte*, Slab, std::greater<>> slabs_;
  // The free parts of slabs, by address and by size.
  std::map<std::byte*, std::size_t> gaps_;
  std::set<std::pair<std::size_t, std::byte*>> gaps_by_size_;
};

}  // namespace halyard
