// Where each kind of buffer comes from.

#include <cstdlib>
#include <halyard/memory/buffer.hpp>
#include <map>
#include <mutex>
#include <vector>

#include "core/text.hpp"
#include "memory/cuda/device_wide.hpp"
#include "memory/cuda/driver.hpp"
#include "memory/measure.hpp"
#include "memory/pool.hpp"
#include "memory/pooled_host_buffer.hpp"
#include "memory/retired.hpp"
#include "memory/shared_arena.hpp"

namespace halyard {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

// Shared slabs are large, because each takes a file descriptor but no memory until it is written.
constexpr Pool::Sizes kSharedSizes{.slab = 64 * kMiB, .most_unused = 256 * kMiB};
constexpr Pool::Sizes kDriverSizes{.slab = 8 * kMiB, .most_unused = 256 * kMiB};

// Device memory comes from cuMemAlloc, the only allocator whose memory CUDA IPC can export.
Pool::Memory allocate_by_driver(MemoryKind kind, int device, std::size_t size) {
  const cuda::Functions& driver = cuda::driver();
  const cuda::Scope scope{device};
  void* start = nullptr;
  cuda::Result result{};
  if (kind == MemoryKind::pinned) {
    result = driver.allocate_pinned(&start, size, cuda::kPortableAndMapped);
  } else if (kind == MemoryKind::managed) {
    result = driver.allocate_managed(&start, size, cuda::kAttachGlobal);
  } else {
    result = driver.allocate(&start, size);
  }
  cuda::check(result, concat("allocating ", size, " bytes of ", to_string(kind),
                             " memory on device ", device));
  const auto free = kind == MemoryKind::pinned ? driver.free_pinned : driver.free;
  return {static_cast<std::byte*>(start), [device, free, provenance = Provenance{}](void* memory) {
            if (!provenance.is_inherited()) cuda::release(device, free, memory);
          }};
}

// A large buffer is aligned to a page, which makes copies fastest.
Pool::Memory allocate_on_host(std::size_t size) {
  void* start = nullptr;
  if (::posix_memalign(&start, size >= kMiB / 16 ? 4096 : Pool::kAlignment, size) != 0) {
    throw system_error{Error::out_of_memory, concat("allocating ", size, " bytes of host memory")};
  }
  return {static_cast<std::byte*>(start), std::free};
}

struct Pools {
  std::mutex mutex;
  std::map<std::pair<MemoryKind, int>, Pool> all;
};

Pools& pools() { return per_process<Pools>(); }

Pool& pool_of(MemoryKind kind, int device) {
  const std::scoped_lock lock{pools().mutex};
  if (kind == MemoryKind::host)
    return pools().all.try_emplace({kind, 0}, allocate_on_host, kDriverSizes).first->second;
  if (kind == MemoryKind::shared) {
    const auto discard = [](std::byte* start, std::size_t size) {
      return SharedArena::discard_if_replaced({start, size});
    };
    return pools()
        .all.try_emplace({kind, 0}, SharedArena::allocate, kSharedSizes, discard)
        .first->second;
  }
  const auto source = [=](std::size_t size) { return allocate_by_driver(kind, device, size); };
  const auto postpone = [](std::function<void()> work, bool is_urgent) {
    if (!is_urgent || !cuda::try_device_wide(work)) cuda::post_device_wide(std::move(work));
  };
  return pools()
      .all.try_emplace({kind, device}, source, kDriverSizes, nullptr, postpone)
      .first->second;
}

std::shared_ptr<void> take_from_pool(MemoryKind kind, std::size_t size, int device) {
  try {
    return pool_of(kind, device).take(size);
  } catch (const system_error& error) {
    if (error.code() != Error::out_of_memory || kind == MemoryKind::shared) throw;
    const bool has_waited = cuda::await_release_of_streams();
    if (!free_given_back() && !has_waited) throw;
  }
  return pool_of(kind, device).take(size);
}

Buffer allocate(MemoryKind kind, std::size_t size, int device) {
  if (kind > MemoryKind::managed) throw system_error{Error::bad_argument, "no such kind of memory"};
  if (size >= kImpossibleSize) {
    throw system_error{Error::out_of_memory, concat("no address space holds ", size, " bytes")};
  }
  if (size == 0) return {MutableView{nullptr, 0, kind}, nullptr};
  if (kind == MemoryKind::device) free_retired();
  std::shared_ptr<void> memory =
      kind == MemoryKind::host ? allocate_on_host(size) : take_from_pool(kind, size, device);
  const MutableView view{memory.get(), size, kind};
  return {view, std::move(memory)};
}

}  // namespace

Buffer::Buffer(MemoryKind kind, std::size_t size)
    : Buffer{allocate(kind, size, needs_device(kind) ? Device{}.id() : 0)} {}

Buffer::Buffer(MemoryKind kind, std::size_t size, Device device)
    : Buffer{allocate(kind, size, device.id())} {}

Buffer pooled_host_buffer(std::size_t size) {
  std::shared_ptr<void> memory = pool_of(MemoryKind::host, 0).take(size);
  const MutableView view{memory.get(), size};
  return {view, std::move(memory)};
}

void trim_pools() {
  free_given_back();
  free_retired();
  std::vector<Pool*> all;
  {
    const std::scoped_lock lock{pools().mutex};
    for (auto& [key, pool] : pools().all) all.push_back(&pool);
  }
  for (Pool* pool : all) pool->trim();
}

}  // namespace halyard
