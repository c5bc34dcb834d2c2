#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/per_process.hpp"
#include "memory/shared_file.hpp"

namespace halyard {

/// Zeroed memory that several processes map: all of a `SharedFile`.
class SharedSegment {
 public:
  /// Lets another process open the segment, until its maker calls `withdraw_offer`.
  using Handle = SharedFile::Handle;
  using Permission = SharedFile::Permission;

  SharedSegment() = default;

  // These throw `out_of_memory` or a system error.
  static SharedSegment create(std::size_t size);
  static SharedSegment open(const Handle& handle, Permission permission = Permission::read_write);
  /// Maps a file descriptor that the maker has passed over a socket.
  static SharedSegment adopt(const Handle& handle, FileDescriptor file);

  [[nodiscard]] const Handle& handle() const { return file_.handle(); }
  /// The file is open until `withdraw_offer`.
  [[nodiscard]] const SharedFile& file() const { return file_; }
  /// Closes the file descriptor, so that no more processes can open it. The mappings stay.
  void withdraw_offer() { file_.close(); }

  /// True in a forked child, which must not write to it.
  [[nodiscard]] bool is_inherited() const { return provenance_.is_inherited(); }

  /// Frees the whole pages within a range, which then read as zeros in all mappings.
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
  SharedSegment(SharedFile file, Permission permission);
  static SharedSegment of_another_process(SharedFile file, Permission permission);

  Pages memory_;
  SharedFile file_;
  Provenance provenance_;
};

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// The distance between data of different writers: processors fetch cache lines in pairs.
inline constexpr std::size_t kSharingDistance = 128;

}  // namespace halyard
