#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/per_process.hpp"
#include "memory/shared_file.hpp"

namespace halyard {

/// Zeroed memory that several processes map: all of a `SharedFile`.
class SharedSegment {
 public:
  /// Lets another process open the segment, for as long as its maker keeps it on offer.
  using Handle = SharedFile::Handle;
  using Access = SharedFile::Access;

  SharedSegment() = default;

  // These throw `out_of_memory` or a system error.
  static SharedSegment create(std::size_t size);
  static SharedSegment open(const Handle& handle, Access access = Access::read_write);
  /// Maps a descriptor that the maker has passed.
  static SharedSegment adopt(const Handle& handle, Descriptor file);

  [[nodiscard]] const Handle& handle() const { return file_.handle(); }
  /// Open while the segment is on offer.
  [[nodiscard]] const SharedFile& file() const { return file_; }
  /// Frees the maker's descriptor. The mappings stay.
  void withdraw_offer() { file_.close(); }

  /// True in a forked child, which must not write to it.
  [[nodiscard]] bool is_inherited() const { return provenance_.is_inherited(); }

  /// Makes the whole pages of a range zeros that take no memory, in all mappings.
  void free_pages(std::size_t offset, std::size_t size) const;
  /// Takes pages out of this process's page tables until their next use. The bytes stay.
  /// `offset` is a multiple of the page size.
  void unmap_until_used(std::size_t offset, std::size_t size) const;

  /// Aligned to a page. Null for a default-constructed segment.
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

  template <class T>
  [[nodiscard]] T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(data() + offset);
  }

 private:
  SharedSegment(SharedFile file, Access access);
  static SharedSegment of_another_process(SharedFile file, Access access);

  Pages memory_;
  SharedFile file_;
  Provenance provenance_;
};

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// What different processes write is kept this far apart: processors fetch cache lines in pairs.
inline constexpr std::size_t kSharingDistance = 128;

}  // namespace halyard
