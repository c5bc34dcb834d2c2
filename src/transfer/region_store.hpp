#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "memory/shared_file.hpp"

namespace halyard::transfer {

/// The memory of a worker's mapped regions. Each is a range of one sparse file, so that any number
/// of them take two descriptors. No range is used twice, because a peer may still have it mapped.
/// Thread-safe. It opens nothing before the first range is taken.
class RegionStore {
 public:
  /// A pipe that closes when the owner calls exec, which a pidfd does not report.
  struct Pipe {
    std::int64_t descriptor = 0;
    std::uint64_t inode = 0;
  };

  class File;

  struct Range {
    std::shared_ptr<File> file;
    /// `handle.size` is the offset at which the range ends.
    SharedFile::Handle handle;
    std::uint64_t start = 0;
    Pipe pipe;

    [[nodiscard]] const SharedFile& shared_file() const;
  };

  /// `size` is a multiple of the page size. Throws `out_of_memory` or a system error.
  Range take(std::size_t size);

  /// Maps a range that was just taken. If that throws, the range has been given back.
  Pages map(const Range& range);

  /// Frees the range's pages, also in peers' mappings.
  void give_back(const Range& range);

 private:
  std::mutex mutex_;
  FileDescriptor pipe_end_;
  Pipe pipe_;
  std::shared_ptr<File> newest_;
};

}  // namespace halyard::transfer
