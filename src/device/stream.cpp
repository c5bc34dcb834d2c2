#include "device/stream.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "core/explained.hpp"
#include "device/own_kernel.hpp"
#include "device/profiler_range.hpp"
#include "memory/cuda/allocation.hpp"
#include "memory/per_process.hpp"

extern "C" const void* const halyard_copy_segments_image;
extern "C" const void* const halyard_copy_segments_image_ptx;

namespace halyard::cuda {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): `load_all` must find it
OwnKernel& copy_kernel = *new OwnKernel{
    {halyard_copy_segments_image, halyard_copy_segments_image_ptx}, "halyard_copy_segments"};

// A launch costs about as much as this many copies, and a warp copies slowly beyond that size.
constexpr std::size_t kLeastSegments = 4;
constexpr std::size_t kLongestSegment = std::size_t{32} << 10U;
// From this size on, a copy's own call costs next to nothing.
constexpr std::size_t kLeastCopiedAlone = std::size_t{1} << 20U;
constexpr unsigned kSegmentsPerBlock = 8;

bool kernel_can_reach(const void* address, int device) {
  const Allocation allocation = allocation_at(address);
  return allocation.kind != MemoryKind::host &&
         (allocation.kind != MemoryKind::device || allocation.device == device);
}

struct Spares {
  std::mutex mutex;
  std::map<int, std::vector<Queue>> by_device;
};

Spares& spares() { return per_process<Spares>(); }

Queue take_spare(int device) {
  const std::scoped_lock lock{spares().mutex};
  std::vector<Queue>& queues = spares().by_device[device];
  if (queues.empty()) return detail::QueueAccess::with_priority(Device{device}, kHighestPriority);
  const Queue last = queues.back();
  queues.pop_back();
  return last;
}

}  // namespace

OwnStream::OwnStream(int device) : queue_{take_spare(device)} {}

OwnStream::~OwnStream() {
  // A stream that has failed is not kept.
  std::ignore = attempt([&] {
    wait();
    const std::scoped_lock lock{spares().mutex};
    spares().by_device[queue_.device().id()].push_back(queue_);
  });
}

void OwnStream::copy(void* to, const void* from, std::size_t size) {
  const ProfilerRange range{"copy"};
  const Scope scope{queue_.device().id()};
  check(driver().copy(to, from, size, queue().native_handle()), "copying to or from a device");
}

void OwnStream::copy(std::span<const Segment> segments) {
  const ProfilerRange range{"copy pieces"};
  const Device device = queue_.device();
  const Kernel* kernel = segments.size() < kLeastSegments ? nullptr : copy_kernel.on(device);
  const KnownAllocations known;
  std::vector<Segment> list;
  for (const auto& [to, from, size] : segments) {
    if (kernel == nullptr || size >= kLeastCopiedAlone || !kernel_can_reach(to, device.id()) ||
        !kernel_can_reach(from, device.id())) {
      copy(to, from, size);
      continue;
    }
    for (std::size_t done = 0; done < size; done += kLongestSegment) {
      list.push_back({static_cast<std::byte*>(to) + done,
                      static_cast<const std::byte*>(from) + done,
                      std::min(kLongestSegment, size - done)});
    }
  }
  if (list.empty()) return;
  const std::span pinned =
      lists_.emplace_back(MemoryKind::pinned, std::span{list}.size_bytes(), device)
          .as_span<Segment>();
  std::ranges::copy(list, pinned.begin());
  const auto blocks =
      static_cast<unsigned>((list.size() + kSegmentsPerBlock - 1) / kSegmentsPerBlock);
  queue().launch(*kernel, {.blocks = {blocks}, .threads = {kSegmentsPerBlock * kThreadsPerSegment}},
                 pinned.data(), pinned.size());
}

void OwnStream::zero(void* to, std::size_t size) {
  const ProfilerRange range{"zero"};
  const Scope scope{queue_.device().id()};
  check(driver().fill(to, 0, size, queue().native_handle()), "clearing device memory");
}

bool OwnStream::is_idle() {
  if (!busy_) return true;
  const Scope scope{queue_.device().id()};
  busy_ = !is_done(driver().stream_query(queue_.native_handle()));
  if (!busy_) lists_.clear();
  return !busy_;
}

void OwnStream::wait() {
  if (!busy_) return;
  const ProfilerRange range{"wait for the device"};
  const Scope scope{queue_.device().id()};
  check(driver().stream_synchronize(queue_.native_handle()), "waiting for a device");
  busy_ = false;
  lists_.clear();
}

error_code fault_of(int device) {
  const error_code error = attempt([&] {
    OwnStream stream{device};
    std::ignore = stream.queue();  // Marks it busy, so that `is_idle` asks the driver.
    stream.is_idle();
  });
  return error == Error::device_failure ? error : error_code{};
}

}  // namespace halyard::cuda
