#include "device/gpu.hpp"

#include <dlfcn.h>

#include <atomic>
#include <condition_variable>

#ifdef __SANITIZE_ADDRESS__
// GCC 12's sanitizer can misjudge where a thread keeps the data of a library that was loaded late,
// such as the driver, and then crashes as it looks for leaks there.
extern "C" const char* __lsan_default_options() {
  return "intercept_tls_get_addr=0:fast_unwind_on_malloc=0:malloc_context_size=6:suppressions="
         "'" UCX_LEAKS "'";
}
#endif

namespace test {

void* driver_symbol(const char* name) {
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW);
  void* symbol = library == nullptr ? nullptr : ::dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error{std::string{"no driver has "} + name};
  return symbol;
}

long stand_in_count(const char* what) {
  return reinterpret_cast<long (*)(const char*)>(driver_symbol("stand_in_count"))(what);
}

void make_device_fault(const char* after) {
  reinterpret_cast<void (*)(const char*)>(driver_symbol("stand_in_fault"))(after);
}

void stall_device_copies(bool is_on) {
  reinterpret_cast<void (*)(bool)>(driver_symbol("stand_in_stall"))(is_on);
}

Buffer buffer_of(MemoryKind kind, ConstView bytes) {
  Buffer buffer{kind, bytes.size()};
  halyard::copy(buffer, bytes);
  return buffer;
}

Data bytes_of(ConstView memory) {
  Data data(memory.size());
  halyard::copy(data, memory);
  return data;
}

namespace {

Buffer adopt(CUdeviceptr address, std::size_t size, std::function<void()> free) {
  void* start = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  return {{start, size, MemoryKind::device}, {start, [free = std::move(free)](void*) { free(); }}};
}

Buffer mapped_memory(std::size_t size) {
  constexpr std::size_t block = std::size_t{2} << 20U;
  constexpr std::size_t reserved = std::size_t{1} << 30U;
  CUdeviceptr address = 0;
  DRIVER(cuMemAddressReserve, &address, reserved, 0, 0, 0);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = Device{}.id();
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  for (std::size_t offset = 0; offset < size; offset += block) {
    CUmemGenericAllocationHandle handle = 0;
    DRIVER(cuMemCreate, &handle, block, &properties, 0);
    DRIVER(cuMemMap, address + offset, block, 0, handle, 0);
    DRIVER(cuMemRelease, handle);
    DRIVER(cuMemSetAccess, address + offset, block, &access, 1);
  }
  return adopt(address, size, [=] {
    for (std::size_t offset = 0; offset < size; offset += block)
      DRIVER(cuMemUnmap, address + offset, block);
    DRIVER(cuMemAddressFree, address, reserved);
  });
}

}  // namespace

Buffer own_device_memory(std::size_t size, Allocator allocator) {
  Device{}.make_current();
  if (allocator == Allocator::mappings) return mapped_memory(size);
  CUdeviceptr address = 0;
  if (allocator == Allocator::pool) {
    DRIVER(cuMemAllocAsync, &address, size, nullptr);
    DRIVER(cuStreamSynchronize, nullptr);
  } else {
    DRIVER(cuMemAlloc_v2, &address, size);
  }
  return adopt(address, size, [=] { DRIVER(cuMemFree_v2, address); });
}

bool comes_true(const std::function<bool()>& holds) {
  for (int naps = 0; naps < 3000 && !holds(); ++naps) std::this_thread::sleep_for(10ms);
  return holds();
}

Brake::Brake(const Queue& queue)
    : queue_{queue}, word_{buffer_of(MemoryKind::pinned, Data(sizeof(cuuint32_t)))} {
  queue.device().make_current();
  DRIVER(cuStreamWaitValue32_v2, queue.native_handle(), reinterpret_cast<CUdeviceptr>(word_.data()),
         1, CU_STREAM_WAIT_VALUE_GEQ);
  watchdog_ = std::jthread{[this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any{}.wait_for(lock, stop, 30s, [] { return false; });
    release();
  }};
}

Brake::~Brake() {
  release();
  thrown_by([&] { queue_.synchronize(); });
}

void Brake::release() { std::atomic_ref{word_.as_span<cuuint32_t>()[0]} = 1; }

}  // namespace test
