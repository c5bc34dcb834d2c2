#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/descriptor.hpp"

namespace halyard {

/// Zeroed memory that several processes of one user on one host map. It has no name, so it goes
/// with the last of them however that ends, and the size of /dev/shm does not limit it.
class SharedSegment {
 public:
  /// Lets another process open the segment, for as long as its maker keeps it on offer.
  struct Handle {
    static constexpr std::uint64_t kVersion = 1;

    std::uint64_t version = 0;
    std::int32_t process = 0;
    std::int32_t descriptor = 0;
    std::uint64_t inode = 0;
    std::uint64_t size = 0;
  };

  SharedSegment() = default;

  enum class Access : std::uint8_t { read_write, read_only };

  // Both throw `out_of_memory` or a system error.
  static SharedSegment create(std::size_t size);
  static SharedSegment open(const Handle& handle, Access access = Access::read_write);

  [[nodiscard]] const Handle& handle() const { return handle_; }
  /// Frees the maker's descriptor. The mappings stay.
  void withdraw_offer() { file_ = Descriptor{}; }

  /// Makes the first bytes zeros that take no memory, in all mappings. It must still be on offer.
  void free_pages(std::size_t size) const;

  /// Aligned to a page. Null for a default-constructed segment.
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

  template <class T>
  [[nodiscard]] T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(data() + offset);
  }

 private:
  struct Unmap {
    void operator()(std::byte* memory) const;
    std::size_t size;
  };

  SharedSegment(Descriptor file, const Handle& handle, Access access);

  std::unique_ptr<std::byte, Unmap> memory_;
  Descriptor file_;
  Handle handle_;
};

constexpr std::size_t round_up(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// What different processes write is kept this far apart: processors fetch cache lines in pairs.
inline constexpr std::size_t kSharingDistance = 128;

}  // namespace halyard
