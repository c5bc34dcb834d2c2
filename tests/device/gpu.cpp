#include "device/gpu.hpp"

#include <dlfcn.h>

#include <atomic>
#include <condition_variable>

#ifdef __SANITIZE_ADDRESS__
extern "C" const char* __lsan_default_options() {
  return "fast_unwind_on_malloc=0:malloc_context_size=6:suppressions='" UCX_LEAKS "'";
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

Buffer own_device_memory(std::size_t size) {
  Device{}.make_current();
  CUdeviceptr address = 0;
  DRIVER(cuMemAlloc_v2, &address, size);
  void* start = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  return {halyard::wrap(start, size), {start, [=](void*) { DRIVER(cuMemFree_v2, address); }}};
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
