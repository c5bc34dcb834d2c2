#pragma once

#include <cstddef>
#include <halyard/memory/view.hpp>

#include "memory/shared_segment.hpp"
#include "transfer/access.hpp"
#include "transfer/batch.hpp"

// A region that peers on its host map, as its owner and as they see it. The segment's last page
// says whether it is revoked, and counts those who are writing.
namespace halyard::transfer {

class MappedMemory {
 public:
  explicit MappedMemory(std::size_t size);
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;
  ~MappedMemory();

  [[nodiscard]] MutableView view() const { return {segment_.data(), size_, MemoryKind::shared}; }
  [[nodiscard]] const SharedSegment::Handle& handle() const { return segment_.handle(); }

  /// No access starts after this.
  void revoke() const;

  /// After `revoke`: gives writers a moment to finish. If one stands still, the owner's bytes move
  /// to new pages at the same address. Throws `out_of_memory`.
  void shut_writers_out();

 private:
  SharedSegment segment_;
  std::size_t size_;
  Descriptor pipe_;
  std::size_t replaced_ = 0;
};

/// Thread-safe. Accesses throw `no_such_region` or `peer_lost`.
class Mapping {
 public:
  /// Throws if this process cannot map the region.
  explicit Mapping(const Description& region);

  /// Copies about `most` bytes of a batch that has been checked.
  void copy_some(Batch& batch, bool writes, std::size_t most) const;

  [[nodiscard]] std::uint64_t apply(const Atomic& atomic) const;

 private:
  template <class Work>
  void access(bool writes, Work work) const;

  Descriptor owner_;
  Descriptor pipe_;
  SharedSegment segment_;
};

}  // namespace halyard::transfer
