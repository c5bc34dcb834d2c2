#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "memory/shared_file.hpp"
#include "transfer/access.hpp"
#include "transfer/batch.hpp"

namespace halyard::transfer {

/// The fixed cost of one block, in bytes copied.
inline constexpr std::size_t kBlockWeight = 256;

/// Maps the last `size` bytes of the part of another process's file that `handle` names. Throws if
/// it cannot. `prepare` is given the open file first.
Pages map_range(const SharedFile::Handle& handle, std::size_t size, bool read_only,
                void (*prepare)(const SharedFile&) = nullptr);

/// Another process's region, mapped into this one. Thread-safe. Accesses throw `no_such_region` or
/// `peer_lost`.
class Mapping {
 public:
  /// Throws if this process cannot map the region.
  explicit Mapping(const Description& region);

  /// Copies about `most` bytes of a batch that has been checked, and returns how many.
  std::size_t copy_some(Batch& batch, bool writes, std::size_t most) const;

  /// Calls `work` with the region's memory. A deregistration does not wait for it, so what writes
  /// must go through a `Gate`.
  void use(const std::function<void(std::byte*)>& work) const;

  [[nodiscard]] std::uint64_t apply(const Atomic& atomic) const;

 private:
  struct Owner;

  template <class Work>
  void access(bool writes, Work work) const;

  Pages pages_;
  /// Null if the region was revoked before it was mapped.
  std::shared_ptr<const Owner> owner_;
  std::int32_t own_process_;
};

}  // namespace halyard::transfer
