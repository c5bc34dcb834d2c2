#include "communicator/published_name.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "core/text.hpp"
#include "net/psk.hpp"

namespace halyard::communicator {
namespace {

// The publisher locks one byte to own the file, and another once it has written the text.
constexpr off_t kOwnedByte = 0;
constexpr off_t kWrittenByte = 1;

std::filesystem::path path_of_name(std::string_view name) {
  std::filesystem::path folder = environment("XDG_STATE_HOME");
  if (!folder.is_absolute()) folder = std::filesystem::path{environment("HOME")} / ".local/state";
  if (!folder.is_absolute())
    throw system_error{Error::bad_setting, "published names need HOME or XDG_STATE_HOME"};
  return folder / "halyard/names" / Psk::derive(concat("service ", name), "name").id;
}

void make_private_folder(const std::filesystem::path& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT) return;
  make_private_folder(folder.parent_path());
  ::mkdir(folder.c_str(), S_IRWXU);
}

struct flock lock_of_byte(off_t byte) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

void lock_byte(const FileDescriptor& file, off_t byte) {
  const struct flock lock = lock_of_byte(byte);
  if (::fcntl(file.number(), F_OFD_SETLK, &lock) == 0) return;
  if (errno == EAGAIN || errno == EACCES)
    throw system_error{Error::name_taken, "the name is published already"};
  throw system_error{last_system_error(), "locking the file of a name"};
}

/// False if it has been removed. Throws unless it is the user's alone.
bool is_still_linked(const FileDescriptor& file) {
  struct stat status{};
  if (::fstat(file.number(), &status) != 0) throw system_error{last_system_error(), "fstat"};
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    throw system_error{Error::bad_setting, "the file of the name is open to other users"};
  return status.st_nlink != 0;
}

}  // namespace

PublishedName::PublishedName(std::string_view name, std::string_view text)
    : path_{path_of_name(name)} {
  make_private_folder(std::filesystem::path{path_}.parent_path());
  // An earlier owner may remove the file between the two calls.
  do {
    file_ = {::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR),
             path_.c_str()};
    lock_byte(file_, kOwnedByte);
  } while (!is_still_linked(file_));
  errno = ENOSPC;  // For a short write.
  if (::ftruncate(file_.number(), 0) != 0 ||
      ::write(file_.number(), text.data(), text.size()) != std::ssize(text))
    throw system_error{last_system_error(), path_};
  lock_byte(file_, kWrittenByte);
}

PublishedName::~PublishedName() { ::unlink(path_.c_str()); }

std::optional<std::string> PublishedName::look_up(std::string_view name, std::size_t longest) {
  const std::string path = path_of_name(name);
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
  if (number < 0 && errno == ENOENT) return std::nullopt;
  const FileDescriptor file{number, path.c_str()};
  struct flock lock = lock_of_byte(kWrittenByte);
  if (::fcntl(number, F_OFD_GETLK, &lock) != 0) throw system_error{last_system_error(), path};
  if (lock.l_type == F_UNLCK || !is_still_linked(file)) return std::nullopt;
  std::string text(longest + 1, '\0');
  const ssize_t size = ::read(number, text.data(), text.size());
  if (size < 0) throw system_error{last_system_error(), path};
  text.resize(static_cast<std::size_t>(size));
  return text.size() <= longest ? std::optional{text} : std::nullopt;
}

}  // namespace halyard::communicator
