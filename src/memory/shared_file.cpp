#include "memory/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "core/text.hpp"
#include "memory/available.hpp"
#include "memory/per_process.hpp"

namespace halyard {
namespace {

// Below this, looking the limits up would take longer than making the segment.
constexpr std::size_t kAlwaysFits = std::size_t{16} << 20U;

std::uint64_t largest_file() {
  rlimit files{};
  ::getrlimit(RLIMIT_FSIZE, &files);
  return std::min<std::uint64_t>(files.rlim_cur, INT64_MAX);
}

struct stat status_of(const FileDescriptor& file) {
  struct stat status{};
  ::fstat(file.number(), &status);
  return status;
}

bool is_behind(const SharedFile::Handle& handle, const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_ino == handle.inode &&
         std::cmp_greater_equal(status.st_size, handle.size);
}

std::string path_of(const SharedFile::Handle& handle) {
  return concat("/proc/", handle.process, "/fd/", handle.descriptor);
}

[[noreturn]] void throw_replaced(const SharedFile::Handle& handle) {
  throw system_error{Error::peer_lost, path_of(handle) + " is no longer the shared segment"};
}

}  // namespace

void Unmap::operator()(std::byte* memory) const { ::munmap(memory, size); }

std::size_t page_size() { return static_cast<std::size_t>(::getpagesize()); }

bool move_pages_to(std::byte* start, Pages pages) {
  const std::size_t size = pages.get_deleter().size;
  if (::mremap(pages.get(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
    return false;
  std::ignore = pages.release();
  return true;
}

bool host_never_overcommits() {
  struct Policy {
    bool is_strict = file_reader("/proc/sys/vm/overcommit_memory").get() == '2';
  };
  return per_process<Policy>().is_strict;
}

SharedFile SharedFile::create() {
  FileDescriptor file{::memfd_create("halyard", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"};
  ::fcntl(file.number(), F_ADD_SEALS, F_SEAL_SHRINK);
  const Handle handle{.version = Handle::kVersion,
                      .process = ::getpid(),
                      .descriptor = file.number(),
                      .inode = status_of(file).st_ino};
  return {handle, std::move(file)};
}

SharedFile SharedFile::open(const Handle& handle, Permission permission) {
  if (handle.version != Handle::kVersion) {
    throw system_error{Error::version_mismatch, "opening a shared segment"};
  }
  const std::string path = path_of(handle);
  // The descriptor's number may now belong to a device or a pipe, which opening would disturb.
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !is_behind(handle, status))
    throw_replaced(handle);
  const std::string action = "opening the shared segment " + path;
  const int mode = permission == Permission::read_write ? O_RDWR : O_RDONLY;
  return adopt(handle,
               {::open(path.c_str(), mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), action.c_str()});
}

SharedFile SharedFile::adopt(const Handle& handle, FileDescriptor file) {
  // Using the mapping of a file that is too short, or that shrinks, would raise SIGBUS.
  const int seals = ::fcntl(file.number(), F_GET_SEALS);
  if (!is_behind(handle, status_of(file)) || seals < 0 || (seals & F_SEAL_SHRINK) == 0)
    throw_replaced(handle);
  return {handle, std::move(file)};
}

bool SharedFile::can_grow_by(std::size_t bytes) const {
  return bytes <= largest_file() && handle_.size <= largest_file() - bytes;
}

void SharedFile::grow_by(std::size_t bytes) {
  const auto refuse = [&](const auto&... reason) {
    throw system_error{Error::out_of_memory,
                       concat(bytes, " bytes of shared memory are needed, and ", reason...)};
  };
  // Out of memory the kernel would kill some process, and past `ulimit -f` it would send SIGXFSZ.
  const std::uint64_t room = bytes <= kAlwaysFits ? bytes : available_memory();
  if (bytes > room) refuse("the host has ", room);
  if (!can_grow_by(bytes)) refuse("ulimit -f allows ", largest_file());
  // Pages are allocated on first use, and so on their user's NUMA node. Without overcommit that
  // could raise SIGBUS, so there they are reserved now.
  const auto start = static_cast<off_t>(handle_.size);
  const auto length = static_cast<off_t>(bytes);
  if ((host_never_overcommits() ? ::fallocate(descriptor(), 0, start, length)
                                : ::ftruncate(descriptor(), start + length)) != 0) {
    refuse("the kernel refuses them with ", available_memory(), " available");
  }
  handle_.size += bytes;
}

Pages SharedFile::map(std::uint64_t offset, std::size_t size, Permission permission) const {
  return map_with(offset, size, PROT_READ | (permission == Permission::read_write ? PROT_WRITE : 0),
                  MAP_SHARED);
}

Pages SharedFile::map_copy_on_write(std::uint64_t offset, std::size_t size) const {
  // Not writable yet: after `mlockall`, the kernel would copy every page of a writable mapping.
  Pages pages = map_with(offset, size, PROT_NONE, MAP_PRIVATE);
  if (::munlock(pages.get(), size) != 0 ||
      ::mprotect(pages.get(), size, PROT_READ | PROT_WRITE) != 0) {
    throw system_error{last_system_error()};
  }
  return pages;
}

Pages SharedFile::map_with(std::uint64_t offset, std::size_t size, int protection,
                           int flags) const {
  void* memory = ::mmap(nullptr, size, protection, flags, descriptor(), static_cast<off_t>(offset));
  if (memory == MAP_FAILED) {
    const error_code error = last_system_error();
    throw system_error{error, concat("mapping ", size, " shared bytes")};
  }
  return {static_cast<std::byte*>(memory), Unmap{size}};
}

void SharedFile::free_pages(std::uint64_t offset, std::uint64_t size) const {
  ::fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
}

std::uint64_t SharedFile::current_size() const {
  return static_cast<std::uint64_t>(status_of(file_).st_size);
}

}  // namespace halyard
