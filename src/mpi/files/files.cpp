// Opening and closing files, and their sizes, modes and hints.

#include <fcntl.h>

#include <bit>
#include <filesystem>

#include "mpi/entry.hpp"
#include "mpi/files/open_file.hpp"
#include "mpi/info.hpp"
#include "storage/two_phase.hpp"

namespace halyard::mpi {
namespace {

/// A bad value is an error, because the default might open the file to more users than was meant.
mode_t permissions_in(MPI_Info info) {
  const std::string text = hint_in(info, "file_perm").value_or("666");
  const std::optional<MPI_Count> bits = number_in(text, 8);
  if (!bits) fail(MPI_ERR_INFO_VALUE, "the file_perm '", text, "' is not an octal number");
  return static_cast<mode_t>(*bits & 0777);
}

/// The path is absolute, because the program may change its folder before the file is deleted.
std::string path_of(const char* name) {
  std::string_view path = name == nullptr ? "" : name;
  // Other libraries choose their driver by such a prefix.
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:"}) {
    if (path.starts_with(prefix)) path.remove_prefix(prefix.size());
  }
  if (path.empty()) fail(MPI_ERR_BAD_FILE, "the file has no name");
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  return error ? std::string{path} : absolute;
}

void delete_path(const std::string& path) {
  if (::unlink(path.c_str()) != 0) {
    const error_code error = last_system_error();
    throw system_error{error, "deleting " + path};
  }
}

int open_flags_of(const OpenFile& file) {
  constexpr int directions = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
  constexpr int known = directions | MPI_MODE_APPEND | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE |
                        MPI_MODE_EXCL | MPI_MODE_SEQUENTIAL | MPI_MODE_UNIQUE_OPEN;
  if (file.has_mode(~known)) fail(MPI_ERR_AMODE, "the mode ", file.mode, " has unknown bits");
  if (!std::has_single_bit(static_cast<unsigned>(file.mode & directions)))
    fail(MPI_ERR_AMODE, "the mode needs exactly one of MPI_MODE_RDONLY, _WRONLY and _RDWR");
  if (file.has_mode(MPI_MODE_RDONLY) && file.has_mode(MPI_MODE_CREATE | MPI_MODE_EXCL))
    fail(MPI_ERR_AMODE, "a file that is only read cannot be created");
  if (file.has_mode(MPI_MODE_RDWR) && file.has_mode(MPI_MODE_SEQUENTIAL))
    fail(MPI_ERR_AMODE, "a sequential file cannot be both read and written");
  if (file.has_mode(MPI_MODE_RDONLY)) return O_RDONLY;
  return file.has_mode(MPI_MODE_RDWR) ? O_RDWR : O_WRONLY;
}

// Only rank 0 creates the file, so a folder that the hosts do not share is an error.
void open_together(OpenFile& file, const char* name, MPI_Info info, MPI_File* made) {
  std::string path;
  int flags = 0;
  const auto check_arguments = [&] {
    at(made) = MPI_FILE_NULL;
    flags = open_flags_of(file);
    path = path_of(name);
    file.hints.update(info);
  };
  run_together(file, FileCall::open, check_arguments, file.mode);
  run_together(file, FileCall::open, [&] {
    if (file.comm->rank != 0) return;
    const int creation = file.has_mode(MPI_MODE_EXCL) ? O_CREAT | O_EXCL : O_CREAT;
    file.posix = std::make_unique<storage::PosixFile>(
        path, flags | (file.has_mode(MPI_MODE_CREATE) ? creation : 0), permissions_in(info));
  });
  run_together(file, FileCall::open, [&] {
    if (file.posix == nullptr) file.posix = std::make_unique<storage::PosixFile>(path, flags, 0);
    file.view =
        std::make_shared<FileView>(0, MPI_BYTE, MPI_BYTE, representation_named("native"), true);
    if (file.has_mode(MPI_MODE_APPEND)) file.position = file.size();
  });
  file.shared_position =
      std::make_unique<storage::SharedPointer>(file.comm->native, path, file.position);
}

void blame_on(const Culprit& culprit, const FileStep& step) {
  std::optional<Fault> fault = file_fault_of(step);
  if (!fault) return;
  fault->culprit = culprit;
  throw Fault{*fault};
}

void File_open(MPI_Comm handle, const char* name, int mode, MPI_Info info, MPI_File* made) {
  blame_on({.file = MPI_FILE_NULL}, [&] {
    if (made != nullptr) *made = MPI_FILE_NULL;
    Comm& parent = intra_comm_of(handle);
    const auto file = std::make_shared<OpenFile>();
    file->errhandler = default_file_errhandler().load();
    file->mode = mode;
    file->comm = std::make_shared<Comm>();
    file->comm->errhandler = MPI_ERRORS_RETURN;
    file->comm->group = parent.group;
    file->comm->become(parent.native.dup());
    communicator::run_on_behalf_of(parent.native, file->comm->native,
                                   [&] { open_together(*file, name, info, made); });
    at(made) = file->handle = files.add(file);
  });
}

void File_delete(const char* name, MPI_Info info) {
  blame_on({.file = MPI_FILE_NULL}, [&] {
    check_info(info);
    delete_path(path_of(name));
  });
}

/// A request may keep the file for longer, but needs only its communicator.
void release_file(OpenFile& file) {
  file.background = nullptr;
  file.shared_position = nullptr;
  file.posix = nullptr;
}

// The handle goes also if this fails, since no second attempt could bring back a rank or a write.
void File_close(MPI_File* handle) {
  std::shared_ptr<OpenFile> file;
  blame_on({.file = MPI_FILE_NULL}, [&] { file = file_of(at(handle)); });
  const std::string path = file->posix->path();
  std::optional<Fault> fault = file_fault_of([&] {
    run_together(*file, FileCall::close, [&] {
      if (!file->has_mode(MPI_MODE_DELETE_ON_CLOSE)) file->posix->sync();
    });
  });
  const Culprit culprit = file->as_culprit();
  files.take(*handle);
  // Without the agreement, other ranks may still be using the pointer.
  if (!file->comm->native.failure().error) file->shared_position->remove_counter();
  release_file(*file);
  blame_on(culprit, [&] {
    if (fault) {
      // Rank 0 may be the one that has died.
      if (file->has_mode(MPI_MODE_DELETE_ON_CLOSE)) ::unlink(path.c_str());
      throw Fault{*fault};
    }
    if (!file->has_mode(MPI_MODE_DELETE_ON_CLOSE)) return;
    run_together(*file, FileCall::close, [&] {
      if (file->comm->rank == 0) delete_path(path);
    });
  });
}

// Rank 0 starts only when all have come, because the others' earlier writes go first.
template <FileCall call, void (storage::PosixFile::*change)(std::int64_t)>
void change_size(MPI_File handle, MPI_Offset size) {
  const auto file = file_of(handle);
  const auto check_arguments = [&] {
    checked_count(size, "the size", MPI_ERR_ARG);
    file->require(storage::Direction::write);
    file->require_offsets();
  };
  run_together(*file, call, check_arguments, size);
  run_together(*file, call, [&] {
    if (file->comm->rank == 0) std::invoke(change, *file->posix, size);
  });
}

constexpr auto File_set_size = change_size<FileCall::resize, &storage::PosixFile::resize>;
constexpr auto File_preallocate =
    change_size<FileCall::preallocate, &storage::PosixFile::preallocate>;

void File_get_size(MPI_File file, MPI_Offset* size) {
  with_file_errors([&] { at(size) = file_of(file)->size(); });
}

void File_sync(MPI_File handle) {
  const auto file = file_of(handle);
  run_together(*file, FileCall::sync, [&] { file->posix->sync(); });
}

void File_set_atomicity(MPI_File handle, int flag) {
  const auto file = file_of(handle);
  run_together(*file, FileCall::set_atomicity, [] {}, flag != 0 ? 1 : 0);
  file->is_atomic = flag != 0;
}

void File_get_atomicity(MPI_File file, int* flag) { put_flag(flag, file_of(file)->is_atomic); }
void File_get_amode(MPI_File file, int* mode) { at(mode) = file_of(file)->mode; }

void File_get_group(MPI_File file, MPI_Group* group) {
  MPI_Group& made = at(group);
  made = groups.add(file_of(file)->comm->group);
}

// It need not wait for the other ranks, because each collective access agrees on the hints.
void File_set_info(MPI_File handle, MPI_Info info) {
  const auto file = file_of(handle);
  const std::scoped_lock lock{file->mutex};
  file->hints.update(info);
}

void File_get_info(MPI_File handle, MPI_Info* info) {
  const auto file = file_of(handle);
  MPI_Info& made = at(info);
  const std::scoped_lock lock{file->mutex};
  made = make_info({{"filename", file->posix->path().substr(0, MPI_MAX_INFO_VAL - 1)},
                    {"collective_buffering", file->hints.collective_buffering ? "true" : "false"},
                    {"cb_buffer_size", std::to_string(file->hints.buffer_size)},
                    {"cb_nodes", std::to_string(file->comm->size)}});
}

}  // namespace

void FileHints::update(MPI_Info info) {
  check_info(info);
  if (const std::optional<std::string> text = hint_in(info, "collective_buffering")) {
    if (is_word(*text, "true") || is_word(*text, "false")) {
      collective_buffering = is_word(*text, "true");
    } else {
      ignore_hint("collective_buffering", *text, "true or false");
    }
  }
  if (const std::optional<std::string> text = hint_in(info, "cb_buffer_size")) {
    if (const MPI_Count size = number_in(*text).value_or(0); size > 0) {
      buffer_size = std::min(size, storage::kLargestStripe);
    } else {
      ignore_hint("cb_buffer_size", *text, "a positive number of bytes");
    }
  }
}

void OpenFile::require(storage::Direction direction) const {
  if (direction == storage::Direction::write && has_mode(MPI_MODE_RDONLY))
    fail(MPI_ERR_READ_ONLY, "the file is open only for reading");
  if (direction == storage::Direction::read && has_mode(MPI_MODE_WRONLY))
    fail(MPI_ERR_ACCESS, "the file is open only for writing");
}

void OpenFile::require_offsets() const {
  if (has_mode(MPI_MODE_SEQUENTIAL))
    fail(MPI_ERR_UNSUPPORTED_OPERATION, "a sequential file has only the shared pointer");
}

void close_files() {
  files.for_each([](const std::shared_ptr<File>& any) {
    auto& file = static_cast<OpenFile&>(*any);
    const std::shared_future<void>& last = file.last_in_background;
    // The other ranks may never start a collective that this one has not waited for.
    error_code ignored;
    if (last.valid() && last.wait_for(std::chrono::seconds{0}) != std::future_status::ready)
      file.comm->native.revoke(ignored);
    file.await_background();
    release_file(file);
  });
  files.clear();
}

}  // namespace halyard::mpi

HALYARD_MPI_EXPORT(HALYARD_MPI_FILES)
