#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <stdexcept>
#include <string>

/// A block of a GPU's memory, by CUDA's driver alone, so that the program builds without CUDA.
class DeviceMemory {
 public:
  /// The ranks take the devices in turn.
  DeviceMemory(int rank, std::size_t size) {
    int count = 0;
    void* context = nullptr;
    call("cuInit", 0U);
    call("cuDeviceGetCount", &count);
    call("cuDevicePrimaryCtxRetain", &context, rank % count);
    call("cuCtxSetCurrent", context);
    call("cuMemAlloc_v2", &start_, size);
  }

  [[nodiscard]] float* data() const { return start_; }

  /// Returns when the bytes have landed.
  static void copy(void* to, const void* from, std::size_t size) {
    call("cuMemcpyAsync", to, from, size, static_cast<void*>(nullptr));
    call("cuStreamSynchronize", static_cast<void*>(nullptr));
  }

 private:
  template <class... Arguments>
  static void call(const char* name, Arguments... arguments) {
    void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
    void* const function = driver == nullptr ? nullptr : ::dlsym(driver, name);
    if (function == nullptr) throw std::runtime_error{"there is no CUDA driver"};
    if (const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...))
      throw std::runtime_error{std::string{name} + " fails with " + std::to_string(error)};
  }

  float* start_ = nullptr;
};
