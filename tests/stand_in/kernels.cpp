// The project's kernels, compiled for the CPU and run thread after thread.

#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "stand_in/state.hpp"

namespace {

struct Triple {
  unsigned x;
  unsigned y;
  unsigned z;
};

// Kernels run under the driver's lock.
Triple gridDim;
Triple blockDim;
Triple blockIdx;
Triple threadIdx;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-suspicious-include)
#define __global__
#define __device__
#include "collective/on_device/reduce.cu"
#include "device/copy_segments.cu"
#include "heat_step.cu"
// NOLINTEND(bugprone-reserved-identifier,bugprone-suspicious-include)

struct CUmod_st {
  int device;
};

namespace stand_in {
namespace {

template <class Visitor>
void for_each_index(Triple& index, const Triple& size, Visitor visit) {
  for (index.z = 0; index.z < size.z; ++index.z) {
    for (index.y = 0; index.y < size.y; ++index.y) {
      for (index.x = 0; index.x < size.x; ++index.x) visit();
    }
  }
}

// A device cannot follow a pointer to pageable memory.
template <class Value>
bool translate(Value& value) {
  if constexpr (std::is_pointer_v<Value>) {
    const auto address = reinterpret_cast<CUdeviceptr>(value);
    value = reinterpret_cast<Value>(reach(address, 1));
    return kind_at(address) != Kind::pageable;
  }
  return true;
}

using Launch = std::function<bool()>;
using Prepare = Launch (*)(Triple blocks, Triple threads, void** arguments);

template <class... Parameters>
Launch bind(void (*kernel)(Parameters...), Triple blocks, Triple threads, void** arguments) {
  std::tuple<Parameters...> given;
  const auto take = [&]<class Value>(Value& value) { value = *static_cast<Value*>(*arguments++); };
  std::apply([&](auto&... value) { (take(value), ...); }, given);
  return [=] {
    auto values = given;
    if (!std::apply([](auto&... value) { return (translate(value) && ...); }, values)) {
      note_fault();
      return true;
    }
    gridDim = blocks;
    blockDim = threads;
    for_each_index(blockIdx, blocks, [&] {
      for_each_index(threadIdx, threads, [&] { std::apply(kernel, values); });
    });
    count("kernels");
    return true;
  };
}

// The pointers in the list must be translated too.
void copy_translated_segments(const halyard::Segment* segments, std::size_t count) {
  static auto& list = *new std::vector<halyard::Segment>;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    list.assign(segments, segments + count);
    const auto follow = [](auto& pointer, std::size_t size) {
      return reach(reinterpret_cast<CUdeviceptr>(pointer), size) != nullptr && translate(pointer);
    };
    for (auto& [to, from, size] : list) {
      if (follow(to, size) && follow(from, size)) continue;
      note_fault();
      size = 0;
    }
  }
  halyard_copy_segments(list.data(), count);
}

struct Function {
  std::string_view name;
  Prepare prepare;
};

template <auto kernel>
constexpr Function function(std::string_view name) {
  return {name, [](Triple blocks, Triple threads, void** arguments) {
            return stand_in::bind(kernel, blocks, threads, arguments);
          }};
}

constexpr std::array kFunctions{function<halyard_reduce>("halyard_reduce"),
                                function<copy_translated_segments>("halyard_copy_segments"),
                                function<heat_step>("heat_step")};

struct Loaded {
  const Function* function;
  int device;
};

}  // namespace
}  // namespace stand_in

using namespace stand_in;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Lock lock{mutex()};
  if (obstacle() != CUDA_SUCCESS) return obstacle();
  if (const CUresult refusal = refusal_of_unsafe_call()) return refusal;
  constexpr std::uint32_t fatbin_magic = 0xba55ed50;
  const bool is_fatbin = std::memcmp(image, &fatbin_magic, sizeof fatbin_magic) == 0;
  if (!is_fatbin && std::strstr(static_cast<const char*>(image), "\n.version 8.0\n") == nullptr)
    return CUDA_ERROR_INVALID_IMAGE;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the tests set it before they start
  if (is_fatbin && std::getenv("STAND_IN_CUDA_12") != nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  count("loads");
  *module = new CUmod_st{current_device()};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module, const char* name) {
  static auto& loaded = *new std::map<std::pair<const Function*, int>, Loaded>;
  const Lock lock{mutex()};
  for (const Function& known : kFunctions) {
    if (known.name != name) continue;
    Loaded& one = loaded[{&known, module->device}] = {&known, module->device};
    *handle = reinterpret_cast<CUfunction>(&one);
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                        unsigned /*shared_bytes*/, CUstream stream, void** arguments,
                        void** /*extra*/) {
  const Lock lock{mutex()};
  const auto& [function, device] = *reinterpret_cast<const Loaded*>(handle);
  if (device != current_device() || device != device_of(stream)) return CUDA_ERROR_INVALID_HANDLE;
  const unsigned threads = threads_x * threads_y * threads_z;
  if (blocks_x == 0 || blocks_y == 0 || blocks_z == 0 || threads == 0 || threads > 1024) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return enqueue(stream, function->prepare({blocks_x, blocks_y, blocks_z},
                                           {threads_x, threads_y, threads_z}, arguments));
}
