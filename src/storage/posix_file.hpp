#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "core/file_descriptor.hpp"
#include "storage/access.hpp"

namespace halyard::storage {

/// An open file, which any thread may use. Errors are a `system_error` with the system's number,
/// and a write beyond the process's limit on file sizes raises no signal.
class PosixFile {
 public:
  /// Keeps out the other threads and processes that lock the same bytes, unless all only read.
  class Lock {
   public:
    Lock(PosixFile& file, Run range, Direction direction);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    [[nodiscard]] bool set(short type) const;

    /// The system's locks do not tell apart the threads that share a descriptor.
    std::scoped_lock<std::mutex> threads_;
    int descriptor_;
    Run range_;
  };

  /// Takes the arguments of `open`.
  PosixFile(std::string path, int flags, mode_t permissions);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// Null for a device, whose end only a read can find.
  [[nodiscard]] std::optional<std::int64_t> size() const;
  void resize(std::int64_t size);
  void preallocate(std::int64_t size);
  /// Brings what this process has changed to the storage device.
  void sync();

  /// Moves the data from byte `from` on, and returns where it has stopped. That is before the end
  /// of the data only if a read has met the end of the file.
  std::int64_t transfer(const Access& access, std::int64_t from = 0);

  // The data of the runs lies in `data` with no gaps. A read returns how many bytes it has got.
  [[nodiscard]] std::int64_t read(std::span<const Run> runs, std::byte* data) const;
  void write(std::span<const Run> runs, const std::byte* data);
  [[nodiscard]] std::int64_t read(Run run, std::byte* data) const;
  void write(Run run, const std::byte* data);

 private:
  [[noreturn]] void fail(const char* action, int number = errno) const;
  void write_run(Run run, const std::byte* data) const;
  [[nodiscard]] std::int64_t read_with_gaps(std::span<const Run> runs, std::byte* data) const;
  [[nodiscard]] bool write_by_mapping(std::span<const Run> runs, const std::byte* data) const;

  std::string path_;
  FileDescriptor descriptor_;
  bool can_map_ = false;
  std::atomic<bool> is_changed_ = false;
  std::mutex lock_mutex_;
};

}  // namespace halyard::storage
