#include "storage/posix_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <memory>
#include <numeric>

#include "core/text.hpp"

namespace halyard::storage {
namespace {

constexpr std::size_t kRunsAtOnce = 64 << 10;

/// For a scope, exceeding the limit on file sizes is only an error. The kernel sends its signal to
/// the thread that has written, so no other thread is affected.
class SizeSignalGuard {
 public:
  SizeSignalGuard() {
    ::sigemptyset(&signal_);
    ::sigaddset(&signal_, SIGXFSZ);
    ::pthread_sigmask(SIG_BLOCK, &signal_, &programs_);
  }
  SizeSignalGuard(const SizeSignalGuard&) = delete;
  SizeSignalGuard& operator=(const SizeSignalGuard&) = delete;
  ~SizeSignalGuard() {
    const timespec at_once{};
    if (std::uncaught_exceptions() != 0) ::sigtimedwait(&signal_, nullptr, &at_once);
    ::pthread_sigmask(SIG_SETMASK, &programs_, nullptr);
  }

 private:
  sigset_t signal_{};
  sigset_t programs_{};
};

auto uninterrupted(auto call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Over a network, a host may write back a whole page, and so undo another host's writes to it.
bool has_one_page_cache(int descriptor) {
  struct statfs system{};
  constexpr std::array<std::uint32_t, 6> local{EXT4_SUPER_MAGIC,  XFS_SUPER_MAGIC,
                                               BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                               TMPFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
  return ::fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(local, static_cast<std::uint32_t>(system.f_type)) != 0;
}

/// The first runs, as long as each starts within `reach` bytes of the previous one's start.
std::span<const Run> dense_front(std::span<const Run> runs, std::int64_t reach) {
  constexpr std::int64_t widest = 4 << 20;
  std::size_t count = 1;
  while (count < runs.size() && runs[count].offset >= runs[count - 1].end() &&
         runs[count].offset - runs[count - 1].offset <= reach &&
         runs[count].end() - runs.front().offset <= widest)
    ++count;
  return runs.first(count);
}

std::int64_t bytes_in(std::span<const Run> runs) {
  return std::accumulate(runs.begin(), runs.end(), std::int64_t{0},
                         [](std::int64_t sum, Run run) { return sum + run.size; });
}

}  // namespace

PosixFile::Lock::Lock(PosixFile& file, Run range, Direction direction)
    : threads_{file.lock_mutex_}, descriptor_{file.descriptor_.number()}, range_{range} {
  if (!set(direction == Direction::write ? F_WRLCK : F_RDLCK)) file.fail("locking");
}

PosixFile::Lock::~Lock() { std::ignore = set(F_UNLCK); }

bool PosixFile::Lock::set(short type) const {
  if (range_.size == 0) return true;  // The system would take that for all the rest of the file.
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = range_.offset;
  lock.l_len = range_.size;
  return uninterrupted([&] { return ::fcntl(descriptor_, F_OFD_SETLKW, &lock); }) == 0;
}

PosixFile::PosixFile(std::string path, int flags, mode_t permissions) : path_{std::move(path)} {
  const auto open_as = [&](int mode) {
    return uninterrupted([&] {
      return ::open(path_.c_str(), (flags & ~O_ACCMODE) | mode | O_CLOEXEC | O_NOCTTY, permissions);
    });
  };
  struct stat state{};
  if (::stat(path_.c_str(), &state) == 0) {
    if (S_ISDIR(state.st_mode)) fail("opening", EISDIR);
    // A pipe has no offsets, and opening it would wait for its other end.
    if (S_ISFIFO(state.st_mode)) fail("opening", ESPIPE);
  }
  // A mapping for writes needs the right to read too.
  const int wanted = flags & O_ACCMODE;
  int number = wanted == O_RDONLY ? -1 : open_as(O_RDWR);
  can_map_ = number >= 0 && has_one_page_cache(number);
  if (wanted == O_RDONLY || (wanted == O_WRONLY && number < 0)) number = open_as(wanted);
  if (number < 0) fail("opening");
  descriptor_ = {number, "open"};
  can_map_ = can_map_ && size().has_value();
}

void PosixFile::fail(const char* action, int number) const {
  throw system_error{number, boost::system::system_category(), concat(action, ' ', path_)};
}

std::optional<std::int64_t> PosixFile::size() const {
  struct stat state{};
  if (::fstat(descriptor_.number(), &state) != 0) fail("finding the size of");
  return S_ISREG(state.st_mode) ? std::optional<std::int64_t>{state.st_size} : std::nullopt;
}

void PosixFile::resize(std::int64_t size) {
  const SizeSignalGuard guard;
  is_changed_ = true;
  if (uninterrupted([&] { return ::ftruncate(descriptor_.number(), size); }) != 0) fail("resizing");
}

void PosixFile::preallocate(std::int64_t size) {
  const SizeSignalGuard guard;
  is_changed_ = true;
  int error = size == 0 ? 0 : EINTR;
  while (error == EINTR) error = ::posix_fallocate(descriptor_.number(), 0, size);
  if (error != 0) fail("allocating space for", error);
}

void PosixFile::sync() {
  if (!is_changed_.exchange(false)) return;
  // EINVAL is from a device that holds nothing back.
  if (uninterrupted([&] { return ::fsync(descriptor_.number()); }) != 0 && errno != EINVAL)
    fail("flushing");
}

std::int64_t PosixFile::transfer(const Access& access, std::int64_t from) {
  while (from < std::ssize(access.data)) {
    const Runs runs = access.list(from, INT64_MAX, kRunsAtOnce);
    const std::int64_t wanted = bytes_in(runs);
    if (access.direction == Direction::write) {
      write(runs, &access.data[from]);
    } else if (const std::int64_t got = read(runs, &access.data[from]); got < wanted) {
      return from + got;
    }
    from += wanted;
  }
  return from;
}

std::int64_t PosixFile::read(Run run, std::byte* data) const {
  std::int64_t done = 0;
  while (done < run.size) {
    const ssize_t got = uninterrupted([&] {
      return ::pread(descriptor_.number(), data + done, run.size - done, run.offset + done);
    });
    if (got < 0) fail("reading");
    if (got == 0) break;
    done += got;
  }
  return done;
}

std::int64_t PosixFile::read(std::span<const Run> runs, std::byte* data) const {
  std::int64_t done = 0;
  while (!runs.empty()) {
    const std::span<const Run> some = dense_front(runs, 8 << 10);
    const std::int64_t got =
        some.size() == 1 ? read(some.front(), data + done) : read_with_gaps(some, data + done);
    done += got;
    if (got < bytes_in(some)) break;
    runs = runs.subspan(some.size());
  }
  return done;
}

std::int64_t PosixFile::read_with_gaps(std::span<const Run> runs, std::byte* data) const {
  const Run all{runs.front().offset, runs.back().end() - runs.front().offset};
  std::vector<std::byte> sieve(all.size);
  const std::int64_t end = all.offset + read(all, sieve.data());
  std::int64_t done = 0;
  for (const Run run : runs) {
    if (run.offset >= end) break;
    const std::int64_t size = std::min(run.size, end - run.offset);
    std::memcpy(data + done, &sieve[run.offset - all.offset], size);
    done += size;
  }
  return done;
}

void PosixFile::write_run(Run run, const std::byte* data) const {
  // After a short write, the next one gives the reason.
  for (std::int64_t done = 0; done < run.size;) {
    const ssize_t put = uninterrupted([&] {
      return ::pwrite(descriptor_.number(), data + done, run.size - done, run.offset + done);
    });
    if (put <= 0) fail("writing", put == 0 ? ENOSPC : errno);
    done += put;
  }
}

void PosixFile::write(Run run, const std::byte* data) { write(std::span{&run, 1}, data); }

void PosixFile::write(std::span<const Run> runs, const std::byte* data) {
  constexpr std::size_t worth_a_mapping = 16;
  const SizeSignalGuard guard;
  while (!runs.empty()) {
    const std::span<const Run> some = dense_front(runs, 1 << 10);
    runs = runs.subspan(some.size());
    if (can_map_ && some.size() >= worth_a_mapping && write_by_mapping(some, data)) {
      data += bytes_in(some);
      continue;
    }
    for (const Run run : some) write_run(run, std::exchange(data, data + run.size));
  }
  is_changed_ = true;
}

// Reading the gaps and writing them back would undo what others write there meanwhile. So this
// copies only the runs, into a mapping. The kernel does the copy: on a full disk that fails, where
// a store would raise SIGBUS. Plain writes then find the reason.
bool PosixFile::write_by_mapping(std::span<const Run> runs, const std::byte* data) const {
  // A mapping cannot make the file longer.
  write_run(runs.back(), data + bytes_in(runs.first(runs.size() - 1)));
  const std::int64_t start = runs.front().offset - (runs.front().offset % ::getpagesize());
  const auto length = static_cast<std::size_t>(runs.back().end() - start);
  void* const address =
      ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_.number(), start);
  if (address == MAP_FAILED) return false;
  const auto unmap = [length](std::byte* first) { ::munmap(first, length); };
  const std::unique_ptr<std::byte, decltype(unmap)> mapping{static_cast<std::byte*>(address),
                                                            unmap};
  std::vector<iovec> targets;
  while (!runs.empty()) {
    const std::span<const Run> some = runs.first(std::min<std::size_t>(runs.size(), IOV_MAX));
    targets.clear();
    for (const Run run : some)
      targets.push_back({mapping.get() + (run.offset - start), static_cast<std::size_t>(run.size)});
    const std::int64_t size = bytes_in(some);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read
    const iovec source{const_cast<std::byte*>(data), static_cast<std::size_t>(size)};
    if (::process_vm_readv(::getpid(), targets.data(), targets.size(), &source, 1, 0) != size)
      return false;
    data += size;
    runs = runs.subspan(some.size());
  }
  return true;
}

}  // namespace halyard::storage
