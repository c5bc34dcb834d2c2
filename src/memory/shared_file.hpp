#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/file_descriptor.hpp"

namespace halyard {

struct Unmap {
  void operator()(std::byte* memory) const;
  std::size_t size;
};

/// Owns a mapping.
using Pages = std::unique_ptr<std::byte, Unmap>;

std::size_t page_size();

/// Moves `pages` to `start`, atomically replacing what is mapped there. False on failure.
bool move_pages_to(std::byte* start, Pages pages);

/// True under strict overcommit, where the first use of an unreserved page can raise SIGBUS.
bool host_never_overcommits();

/// A file in memory that processes of one user on one host can map. It has no name, so it
/// disappears with its last user however that ends, and the size of /dev/shm does not limit it.
/// Failures throw `out_of_memory` or a system error.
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

  enum class Permission : std::uint8_t { read_write, read_only };

  SharedFile() = default;

  /// Creates an empty file.
  static SharedFile create();
  /// Opens another process's file through /proc, which fails if that process is not dumpable.
  static SharedFile open(const Handle& handle, Permission permission);
  /// Takes a file descriptor that the maker has passed over a socket.
  static SharedFile adopt(const Handle& handle, FileDescriptor file);

  /// Whether `ulimit -f` allows that many more bytes.
  [[nodiscard]] bool can_grow_by(std::size_t bytes) const;
  /// Adds zeros, which take no memory until they are used.
  void grow_by(std::size_t bytes);

  [[nodiscard]] Pages map(std::uint64_t offset, std::size_t size, Permission permission) const;
  /// Each page shows the file until it is first written, and is then this process's own.
  [[nodiscard]] Pages map_copy_on_write(std::uint64_t offset, std::size_t size) const;

  /// Frees the memory of a range, which then reads as zeros in all shared mappings.
  void free_pages(std::uint64_t offset, std::uint64_t size) const;

  [[nodiscard]] const Handle& handle() const { return handle_; }
  [[nodiscard]] int descriptor() const { return file_.number(); }
  /// The file's actual size, which may be more than its handle says.
  [[nodiscard]] std::uint64_t current_size() const;

  /// Closes the file descriptor. The handle and the mappings stay.
  void close() { file_ = FileDescriptor{}; }

 private:
  SharedFile(const Handle& handle, FileDescriptor file) : handle_{handle}, file_{std::move(file)} {}

  [[nodiscard]] Pages map_with(std::uint64_t offset, std::size_t size, int protection,
                               int flags) const;

  Handle handle_;
  FileDescriptor file_;
};

}  // namespace halyard
