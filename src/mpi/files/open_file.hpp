#pragma once

#include <boost/asio/thread_pool.hpp>
#include <future>
#include <mutex>
#include <optional>

#include "mpi/communicators/communicator.hpp"
#include "mpi/files/file.hpp"
#include "mpi/files/view.hpp"
#include "storage/shared_pointer.hpp"

namespace halyard::mpi {

/// The collective calls of a file, so that ranks notice if theirs differ.
enum class FileCall : std::uint8_t {
  open,
  close,
  resize,
  preallocate,
  sync,
  set_atomicity,
  set_view,
  seek_shared,
  read_all,
  write_all,
  read_ordered,
  write_ordered,
};

struct FileHints {
  /// `info` may be MPI_INFO_NULL. A value that makes no sense is ignored with a warning.
  void update(MPI_Info info);

  bool collective_buffering = true;
  MPI_Count buffer_size = 4 << 20;
};

struct OpenFile : File {
  [[nodiscard]] bool has_mode(int bit) const { return (mode & bit) != 0; }
  [[nodiscard]] Culprit as_culprit() const { return {.file = handle, .handler = errhandler}; }
  [[nodiscard]] MPI_Offset size() const { return posix->size().value_or(0); }
  [[nodiscard]] std::shared_ptr<const FileView> current_view();

  /// Throws unless the mode allows that.
  void require(storage::Direction direction) const;
  void require_offsets() const;

  /// Runs a non-blocking collective on the file's thread, after those before it. It must not throw.
  void run_in_background(std::function<void()> collective);
  /// A blocking collective calls this first, which keeps all ranks' collectives in one order.
  void await_background();

  MPI_File handle = MPI_FILE_NULL;
  int mode = 0;
  /// A copy of the parent, because a file's collectives are not ordered with that one's.
  std::shared_ptr<Comm> comm;
  std::unique_ptr<storage::PosixFile> posix;
  /// Like `position`, it counts the bytes that the view shows.
  std::unique_ptr<storage::SharedPointer> shared_position;
  std::atomic<bool> is_atomic = false;

  /// Guards all that follows.
  std::mutex mutex;
  std::shared_ptr<const FileView> view;
  MPI_Count position = 0;
  FileHints hints;
  /// The split collective that has begun, and its result.
  std::optional<std::pair<FileCall, MPI_Status>> split;
  std::unique_ptr<asio::thread_pool> background;
  std::shared_future<void> last_in_background;
};

inline std::shared_ptr<OpenFile> file_of(MPI_File handle) {
  return std::static_pointer_cast<OpenFile>(files[handle]);
}

using FileStep = std::function<void()>;

/// Runs `step`, and returns its error, if any, with the class that MPI has for it.
std::optional<Fault> file_fault_of(const FileStep& step);
/// The same, but throws it.
void with_file_errors(const FileStep& step);

/// A collective that throws on all ranks if any has a fault, or if they differ in `call` or `same`.
void agree_on_outcome(OpenFile& file, FileCall call, const std::optional<Fault>& own,
                      MPI_Count same = 0);
/// Runs this rank's step of a blocking collective, and agrees on the outcome.
void run_together(OpenFile& file, FileCall call, const FileStep& step, MPI_Count same = 0);

}  // namespace halyard::mpi
