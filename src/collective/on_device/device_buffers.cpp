#include "collective/on_device/device_buffers.hpp"

#include "device/own_kernel.hpp"
#include "device/profiler_range.hpp"
#include "memory/copy.hpp"
#include "memory/measure.hpp"
#include "memory/shared_segment.hpp"

extern "C" const void* const halyard_reduce_image;
extern "C" const void* const halyard_reduce_image_ptx;

namespace halyard::collective {
namespace {

constexpr std::size_t kLeastPinned = std::size_t{1} << 20U;
constexpr std::size_t kOperandAlignment = 256;
constexpr std::size_t kThreads = 256;
constexpr std::size_t kMostBlocks = 4096;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it must be known before any hold
OwnKernel& reduce_kernel =
    *new OwnKernel{{halyard_reduce_image, halyard_reduce_image_ptx}, "halyard_reduce"};

// An element that is not aligned would fault, and end all of the process's work on the device.
bool is_aligned(const void* address, std::size_t element_size) {
  return reinterpret_cast<std::uintptr_t>(address) % std::min<std::size_t>(element_size, 8) == 0;
}

}  // namespace

MemoryKind DeviceBuffers::kind_at(const void* address) const {
  const auto holds = [&](ConstView memory) {
    return is_on_device(memory) && overlap(memory, {address, 1});
  };
  if (holds(output_)) return output_.kind();
  if (holds(input_)) return input_.kind();
  for (const Scratch* scratch : scratches_) {
    if (holds(scratch->borrowed())) return MemoryKind::device;
  }
  return MemoryKind::host;
}

bool DeviceBuffers::has_no_host_memory() const {
  return (input_.empty() || is_on_device(input_)) && (output_.empty() || is_on_device(output_));
}

Device DeviceBuffers::device() {
  if (device_) return *device_;
  const Device own = Device::of(is_on_device(output_) ? output_ : input_);
  input_is_elsewhere_ = is_on_device(input_) && Device::of(input_) != own;
  return device_.emplace(own);
}

cuda::OwnStream& DeviceBuffers::stream() {
  return stream_ ? *stream_ : stream_.emplace(device().id());
}

const Kernel* DeviceBuffers::kernel_for(const Reducer& reducer) {
  const bool fits = reducer.is_built_in() && is_aligned(input_.data(), reducer.element_size()) &&
                    is_aligned(output_.data(), reducer.element_size());
  return fits ? reduce_kernel.on(device()) : nullptr;
}

bool DeviceBuffers::kernel_can_reach(const void* address) {
  return on_device(address) && !(input_is_elsewhere_ && overlap(input_, {address, 1}));
}

bool DeviceBuffers::works_alone(const Call& call) {
  return has_no_host_memory() &&
         (!call.reduces() || (kernel_for(call.reducer) != nullptr && !input_is_elsewhere_));
}

std::byte* DeviceBuffers::scratch(Scratch& source, std::size_t size) {
  if (size == 0) return nullptr;
  if (std::ranges::find(scratches_, &source) == scratches_.end()) scratches_.push_back(&source);
  return static_cast<std::byte*>(source.borrow(size, device()).data());
}

bool DeviceBuffers::is_idle() {
  if (stream_ && !stream_->is_idle()) return false;
  pinned_in_use_ = 0;
  return true;
}

std::byte* DeviceBuffers::pinned(std::size_t size) {
  if (pinned_in_use_ + size > pinned_.size()) {
    stream().wait();
    pinned_in_use_ = 0;
    if (size > pinned_.size()) {
      pinned_ = Buffer{MemoryKind::pinned, std::max(size, kLeastPinned), device()};
    }
  }
  return pinned_.as_span().data() +
         std::exchange(pinned_in_use_, pinned_in_use_ + round_up(size, kOperandAlignment));
}

const std::byte* DeviceBuffers::bring(const std::byte* from, std::byte* pinned, std::size_t size) {
  if (on_device(from)) {
    stream().copy(pinned, from, size);
  } else {
    copy_bytes(pinned, from, size);
  }
  return pinned;
}

[[gnu::noinline]] void DeviceBuffers::copy(std::byte* to, const std::byte* from, std::size_t size) {
  if (size == 0 || to == from) return;
  if (on_device(to)) {
    stream().copy(to, on_device(from) ? from : bring(from, pinned(size), size), size);
  } else if (on_device(from)) {
    stream().copy(to, from, size);
    stream().wait();
  } else {
    copy_bytes(to, from, size);
  }
}

[[gnu::noinline]] void DeviceBuffers::zero(std::byte* to, std::size_t size) {
  if (size != 0 && on_device(to)) return stream().zero(to, size);
  std::fill_n(to, size, std::byte{});
}

[[gnu::noinline]] void DeviceBuffers::reduce(Reducer reducer, std::byte* to, const std::byte* left,
                                             const std::byte* right, std::size_t size) {
  if (size == 0) return;
  const ProfilerRange range{"reduce"};
  const Kernel* kernel = on_device(to) ? kernel_for(reducer) : nullptr;
  if (kernel == nullptr) return reduce_on_host(reducer, to, left, right, size);

  // Operands that the kernel cannot reach are copied to pinned memory, which it reads in place.
  if (!kernel_can_reach(left) || !kernel_can_reach(right)) {
    const std::size_t half = round_up(size, kOperandAlignment);
    std::byte* const both = pinned(2 * half);
    if (!kernel_can_reach(left)) left = bring(left, both, size);
    if (!kernel_can_reach(right)) right = bring(right, both + half, size);
  }
  const std::size_t count = size / reducer.element_size();
  const auto blocks =
      static_cast<unsigned>(std::min(kMostBlocks, (count + kThreads - 1) / kThreads));
  stream().queue().launch(*kernel, {.blocks = {blocks}, .threads = {kThreads}}, to, left, right,
                          count, reducer.element_type().scalar, Operator{reducer.code()});
}

void DeviceBuffers::reduce_on_host(const Reducer& reducer, std::byte* to, const std::byte* left,
                                   const std::byte* right, std::size_t size) {
  const std::size_t half = round_up(size, kOperandAlignment);
  std::byte* const both = pinned(2 * half);
  if (on_device(left)) left = bring(left, both, size);
  if (on_device(right)) right = bring(right, both + half, size);
  stream().wait();
  reducer(on_device(to) ? both : to, left, right, size);
  if (on_device(to)) stream().copy(to, both, size);
}

}  // namespace halyard::collective
