#pragma once

#include <cstddef>
#include <halyard/memory/view.hpp>
#include <memory>

#include "memory/per_process.hpp"
#include "transfer/region_store.hpp"

namespace halyard::transfer {

/// A region that peers on its host map, as its owner sees it.
class MappedMemory {
 public:
  MappedMemory(std::shared_ptr<RegionStore> store, std::size_t size);
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;
  ~MappedMemory();

  [[nodiscard]] MutableView view() const { return {pages_.get(), size_, MemoryKind::shared}; }
  [[nodiscard]] const SharedFile::Handle& handle() const { return range_.handle; }

  /// No access starts after this.
  void revoke() const;

  /// After `revoke`: whether a peer that lives may still change the memory.
  [[nodiscard]] bool has_writers() const;

  /// Whether a device may have pinned the pages. It would keep using the old ones after
  /// `detach_some`.
  [[nodiscard]] bool may_be_pinned() const;

  /// After `revoke`: moves the next few pages out of the writers' reach, with their bytes and at
  /// the same address. The owner's threads may write meanwhile. Throws `out_of_memory`.
  void detach_some();

 private:
  [[nodiscard]] std::size_t data_size() const;

  std::shared_ptr<RegionStore> store_;
  RegionStore::Range range_;
  Pages pages_;
  std::size_t size_;
  bool is_copy_on_write_ = false;
  std::size_t detached_ = 0;
  Provenance provenance_;
};

}  // namespace halyard::transfer
