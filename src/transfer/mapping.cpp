#include "transfer/mapping.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <halyard/memory/buffer.hpp>
#include <thread>

#include "core/text.hpp"
#include "memory/measure.hpp"

namespace halyard::transfer {
namespace {

using namespace std::chrono_literals;

/// Once `closed`, no access starts. Once `abandoned`, what a writer still does is lost.
enum class Stage : std::uint64_t { open, closed, abandoned };

struct Control {
  std::atomic<Stage> stage;
  /// The owner's descriptor of a pipe that closes on exec, which a pidfd does not report.
  std::atomic<std::int64_t> pipe;
  alignas(kSharingDistance) std::atomic<std::uint64_t> writers;
};

// A multiple of any page size.
constexpr std::size_t kControlSize = std::size_t{64} << 10U;

// A block costs at least as much as copying this many bytes: on the host, and with a device.
constexpr std::size_t kHostBlockWeight = 256;
constexpr std::size_t kDeviceBlockWeight = std::size_t{16} << 10U;

constexpr auto kTimeForWriters = 50ms;
constexpr std::size_t kReplacedAtATime = std::size_t{64} << 20U;

std::size_t segment_size(std::size_t region_size) {
  return round_up(region_size, kControlSize) + kControlSize;
}

Control& control_of(const SharedSegment& segment) {
  return *segment.at<Control>(segment.handle().size - kControlSize);
}

void replace_pages(std::byte* start, std::size_t size) {
  void* fresh = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh != MAP_FAILED) {
    copy_bytes(fresh, start, size);
    if (::mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED) return;
    ::munmap(fresh, size);
  }
  throw system_error{Error::out_of_memory,
                     "a peer stands still in a write, and the region's pages cannot be replaced"};
}

}  // namespace

MappedMemory::MappedMemory(std::size_t size)
    : segment_{SharedSegment::create(segment_size(size))}, size_{size} {
  std::array<int, 2> ends{};
  const int result = ::pipe2(ends.data(), O_CLOEXEC);
  pipe_ = Descriptor{result == 0 ? ends[1] : -1, "pipe2"};
  ::close(ends[0]);
  control_of(segment_).pipe = pipe_.number();
}

MappedMemory::~MappedMemory() {
  // Peers' mappings must not keep the pages. A forked child shares those with its parent.
  if (handle().process != ::getpid()) return;
  control_of(segment_).stage = Stage::abandoned;
  segment_.free_pages(handle().size - kControlSize);
}

void MappedMemory::revoke() const { control_of(segment_).stage = Stage::closed; }

void MappedMemory::shut_writers_out() {
  const std::size_t total = handle().size - kControlSize;
  const auto deadline = std::chrono::steady_clock::now() + kTimeForWriters;
  while (replaced_ < total && control_of(segment_).writers != 0) {
    if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(50us);
      continue;
    }
    control_of(segment_).stage = Stage::abandoned;
    const std::size_t size = std::min(kReplacedAtATime, total - replaced_);
    replace_pages(segment_.data() + replaced_, size);
    segment_.free_pages(replaced_ += size);
  }
}

// The process first: once the segment has opened, it is known to be the owner.
Mapping::Mapping(const Description& region)
    : owner_{static_cast<int>(::syscall(SYS_pidfd_open, region.segment.process, 0)), "pidfd_open"} {
  if (region.segment.size != segment_size(region.size))
    throw system_error{Error::protocol_violation};
  segment_ =
      SharedSegment::open(region.segment, region.read_only ? SharedSegment::Access::read_only
                                                           : SharedSegment::Access::read_write);
  const std::string path =
      concat("/proc/", region.segment.process, "/fd/", control_of(segment_).pipe.load());
  pipe_ = Descriptor{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY),
                     "opening the owner's pipe"};
}

// Either the owner sees the writer, or the writer sees the revocation: both are sequentially
// consistent.
template <class Work>
void Mapping::access(bool writes, Work work) const {
  Control& control = control_of(segment_);
  const auto require = [](bool holds) {
    if (!holds) throw system_error{Error::no_such_region};
  };
  require(control.stage == Stage::open);
  const auto leave = [](Control* counted) { --counted->writers; };
  if (writes) ++control.writers;
  const std::unique_ptr<Control, decltype(leave)> writing{writes ? &control : nullptr};
  require(control.stage == Stage::open);
  std::array<pollfd, 2> ends{{{owner_.number(), POLLIN, 0}, {pipe_.number(), POLLIN, 0}}};
  if (::poll(ends.data(), ends.size(), 0) > 0) {
    require(control.stage == Stage::open);
    throw system_error{Error::peer_lost};
  }
  work();
  std::atomic_thread_fence(std::memory_order_acquire);
  // The owner waits for a writer, but not for a reader.
  require(control.stage <= (writes ? Stage::closed : Stage::open));
}

void Mapping::copy_some(Batch& batch, bool writes, std::size_t most) const {
  access(writes, [&] {
    for (std::size_t spent = 0; spent < most && !batch.is_spent();) {
      const WriteBlock block = batch.take(most);
      const MutableView remote{segment_.data() + block.offset, block.data.size()};
      const MutableView to = writes ? remote : target_of(block);
      const ConstView from = writes ? block.data : remote;
      if (is_on_device(block.data)) {
        copy(to, from);
      } else {
        copy_bytes(to.data(), from.data(), from.size());
      }
      spent += from.size() + (is_on_device(block.data) ? kDeviceBlockWeight : kHostBlockWeight);
    }
  });
}

std::uint64_t Mapping::apply(const Atomic& atomic) const {
  std::uint64_t earlier = 0;
  access(true, [&] { earlier = atomic.apply(segment_.data()); });
  return earlier;
}

}  // namespace halyard::transfer
