#include "trace/file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <map>
#include <mutex>

#include "core/text.hpp"
#include "memory/per_process.hpp"
#include "trace/timeline.hpp"

namespace halyard::trace {
namespace {

constexpr std::string_view kStart =
    R"([{"ph":"M","name":"halyard_trace","pid":0,"tid":0,"args":{"origin_in_unix_seconds":)";

// The bytes that are locked.
constexpr off_t kInUse = 0;
constexpr off_t kAppending = 1;

bool lock_byte(const FileDescriptor& file, off_t byte, int command, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_start = byte;
  range.l_len = 1;
  int result = 0;
  do {
    result = ::fcntl(file.number(), command, &range);
  } while (result != 0 && errno == EINTR);
  return result == 0;
}

[[noreturn]] void refuse_file(const std::string& path) {
  const std::string cause = last_system_error().message();
  throw system_error{Error::bad_setting,
                     concat("trace (HALYARD_TRACE): cannot write to '", path, "': ", cause)};
}

FileDescriptor open_to_append(const std::string& path) {
  const int file =
      ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR);
  if (file < 0) refuse_file(path);
  return {file, "open"};
}

struct Files {
  std::mutex mutex;
  std::map<std::string, File> by_path;
};

}  // namespace

File& File::at(const std::string& path) {
  auto& files = per_process<Files>();
  const std::scoped_lock lock{files.mutex};
  return files.by_path.try_emplace(path, path).first->second;
}

File::File(const std::string& path) : file_{open_to_append(path)} {
  using std::chrono::seconds;
  // Midnight, so that files from hosts with no common file system can be joined.
  const seconds midnight =
      std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()).time_since_epoch();
  std::int64_t origin = midnight.count();

  struct statfs system{};
  locks_to_append_ = ::fstatfs(file_.number(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
  const bool is_first = lock_byte(file_, kInUse, F_OFD_SETLK, F_WRLCK);
  // Where locks do not work, the file is only ever added to.
  if (!is_first) lock_byte(file_, kInUse, F_OFD_SETLKW, F_RDLCK);
  std::array<char, kStart.size() + 10> start{};
  const ssize_t size = is_first ? 0 : ::pread(file_.number(), start.data(), start.size(), 0);
  if (size == std::ssize(start) && std::string_view{start.data(), kStart.size()} == kStart) {
    std::uint32_t theirs = 0;
    std::from_chars(start.data() + kStart.size(), start.data() + start.size(), theirs);
    origin = theirs;
  } else if (size == 0) {
    std::string head = concat(kStart, origin, "}}");
    head.resize(Timeline::kBlock, ' ');
    // A device or a pipe has no length.
    if ((::ftruncate(file_.number(), 0) != 0 && errno != EINVAL) || !append(head))
      refuse_file(path);
  }
  lock_byte(file_, kInUse, F_OFD_SETLK, F_RDLCK);
  origin_ = std::chrono::nanoseconds{seconds{origin}}.count();
}

bool File::append(std::string_view text) const {
  if (locks_to_append_) lock_byte(file_, kAppending, F_OFD_SETLKW, F_WRLCK);
  while (!text.empty()) {
    const ssize_t written = ::write(file_.number(), text.data(), text.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  if (locks_to_append_) lock_byte(file_, kAppending, F_OFD_SETLK, F_UNLCK);
  return text.empty();
}

}  // namespace halyard::trace
