#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/descriptor.hpp"

namespace halyard {

struct Unmap {
  void operator()(std::byte* memory) const;
  std::size_t size;
};

/// Mapped pages, which are unmapped with it.
using Pages = std::unique_ptr<std::byte, Unmap>;

std::size_t page_size();

/// Puts `pages` in the place of those at `start`, in one step for all threads. False if it cannot.
bool move_pages_to(std::byte* start, Pages pages);

/// If so, a page that is not reserved can end in SIGBUS when it is first used.
bool host_never_overcommits();

/// A file in memory that processes of one user on one host map. It has no name, so it goes with
/// the last of them however that ends, and the size of /dev/shm does not limit it.
/// What can fail throws `out_of_memory` or a system error.
class SharedFile {
 public:
  /// Lets another process open the file, for as long as its maker has it open.
  struct Handle {
    static constexpr std::uint64_t kVersion = 1;

    std::uint64_t version = 0;
    std::int32_t process = 0;
    std::int32_t descriptor = 0;
    std::uint64_t inode = 0;
    /// The file has at least this many bytes.
    std::uint64_t size = 0;
  };

  enum class Access : std::uint8_t { read_write, read_only };

  SharedFile() = default;

  /// An empty one.
  static SharedFile create();
  /// Through /proc, which is closed if the maker is not dumpable.
  static SharedFile open(const Handle& handle, Access access);
  /// Takes a descriptor that the maker has passed.
  static SharedFile adopt(const Handle& handle, Descriptor file);

  /// Whether `ulimit -f` allows that many more bytes.
  [[nodiscard]] bool can_grow_by(std::size_t bytes) const;
  /// Adds zeros, which take no memory until they are used.
  void grow_by(std::size_t bytes);

  [[nodiscard]] Pages map(std::uint64_t offset, std::size_t size, Access access) const;
  /// Each page shows the file until it is first written, and is then this process's own.
  [[nodiscard]] Pages map_copy_on_write(std::uint64_t offset, std::size_t size) const;

  /// Makes bytes zeros that take no memory, in all shared mappings.
  void free_pages(std::uint64_t offset, std::uint64_t size) const;

  [[nodiscard]] const Handle& handle() const { return handle_; }
  [[nodiscard]] int descriptor() const { return file_.number(); }
  /// The size that the file really has.
  [[nodiscard]] std::uint64_t current_size() const;

  /// The handle and the mappings stay.
  void close() { file_ = Descriptor{}; }

 private:
  SharedFile(const Handle& handle, Descriptor file) : handle_{handle}, file_{std::move(file)} {}

  [[nodiscard]] Pages map_with(std::uint64_t offset, std::size_t size, int protection,
                               int flags) const;

  Handle handle_;
  Descriptor file_;
};

}  // namespace halyard
