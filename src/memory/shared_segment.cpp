#include "memory/shared_segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <utility>

#include "core/text.hpp"
#include "memory/available.hpp"

namespace halyard {
namespace {

// Below this, looking the limits up would take longer than making the segment.
constexpr std::size_t kAlwaysFits = std::size_t{16} << 20U;

// Past the limit on file sizes the kernel would send a signal, and past memory kill some process.
void require_room(std::size_t size) {
  rlimit files{};
  ::getrlimit(RLIMIT_FSIZE, &files);
  const std::uint64_t room =
      std::min<std::uint64_t>(files.rlim_cur, size <= kAlwaysFits ? size : available_memory());
  if (size <= room) return;
  throw system_error{Error::out_of_memory,
                     concat(size, " bytes of shared memory are needed, and ",
                            room == files.rlim_cur ? "ulimit -f allows " : "the host has ", room)};
}

bool host_never_overcommits() {
  static const bool strict = std::ifstream{"/proc/sys/vm/overcommit_memory"}.get() == '2';
  return strict;
}

struct stat status_of(const Descriptor& file) {
  struct stat status{};
  ::fstat(file.number(), &status);
  return status;
}

bool is_behind(const SharedSegment::Handle& handle, const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_ino == handle.inode &&
         std::cmp_equal(status.st_size, handle.size);
}

// A file that is or becomes shorter than its mapping would end in SIGBUS.
bool is_behind(const SharedSegment::Handle& handle, const Descriptor& file) {
  const int seals = ::fcntl(file.number(), F_GET_SEALS);
  return is_behind(handle, status_of(file)) && seals >= 0 && (seals & F_SEAL_SHRINK) != 0;
}

}  // namespace

void SharedSegment::Unmap::operator()(std::byte* memory) const { ::munmap(memory, size); }

SharedSegment::SharedSegment(Descriptor file, const Handle& handle, Access access)
    : file_{std::move(file)}, handle_{handle} {
  const int protection = PROT_READ | (access == Access::read_write ? PROT_WRITE : 0);
  void* memory = ::mmap(nullptr, handle.size, protection, MAP_SHARED, file_.number(), 0);
  if (memory == MAP_FAILED) {
    throw system_error{last_system_error(), concat("mapping ", handle.size, " shared bytes")};
  }
  memory_ = {static_cast<std::byte*>(memory), Unmap{handle.size}};
}

SharedSegment SharedSegment::create(std::size_t size) {
  require_room(size);
  Descriptor file{::memfd_create("halyard", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"};
  // Pages are left to their first user, and so to its NUMA node, unless that could end in SIGBUS.
  const auto length = static_cast<off_t>(size);
  if ((host_never_overcommits() ? ::fallocate(file.number(), 0, 0, length)
                                : ::ftruncate(file.number(), length)) != 0) {
    throw system_error{Error::out_of_memory,
                       concat(size,
                              " bytes of shared memory are needed, and the kernel refuses "
                              "them with ",
                              available_memory(), " available")};
  }
  ::fcntl(file.number(), F_ADD_SEALS, F_SEAL_SHRINK);
  const Handle handle{.version = Handle::kVersion,
                      .process = ::getpid(),
                      .descriptor = file.number(),
                      .inode = status_of(file).st_ino,
                      .size = size};
  return {std::move(file), handle, Access::read_write};
}

void SharedSegment::free_pages(std::size_t size) const {
  ::fallocate(file_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(size));
}

SharedSegment SharedSegment::open(const Handle& handle, Access access) {
  if (handle.version != Handle::kVersion) {
    throw system_error{Error::version_mismatch, "opening a shared segment"};
  }
  const std::string path = concat("/proc/", handle.process, "/fd/", handle.descriptor);
  const auto refuse = [&] {
    throw system_error{Error::peer_lost, path + " is no longer the shared segment"};
  };
  // The descriptor may by now be a device or a pipe, which even opening would disturb.
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !is_behind(handle, status))
    refuse();
  const int mode = access == Access::read_write ? O_RDWR : O_RDONLY;
  Descriptor file{::open(path.c_str(), mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK),
                  ("opening the shared segment " + path).c_str()};
  if (!is_behind(handle, file)) refuse();
  SharedSegment segment{std::move(file), handle, access};
  segment.withdraw_offer();
  return segment;
}

}  // namespace halyard
