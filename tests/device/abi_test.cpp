// Halyard's own declarations of the driver's interface, against CUDA's header.

#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "memory/cuda/api.hpp"

namespace {

using namespace halyard::cuda;

template <class Ours, class Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<long>(ours) == static_cast<long>(theirs);
}

static_assert(same(Result::success, CUDA_SUCCESS) &&
              same(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY) &&
              same(Result::no_device, CUDA_ERROR_NO_DEVICE) &&
              same(Result::not_ready, CUDA_ERROR_NOT_READY) &&
              same(Result::already_mapped, CUDA_ERROR_ALREADY_MAPPED) &&
              same(Result::capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
static_assert(same(MemoryType::host, CU_MEMORYTYPE_HOST) &&
              same(MemoryType::device, CU_MEMORYTYPE_DEVICE));
static_assert(same(Attribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) &&
              same(Attribute::buffer_id, CU_POINTER_ATTRIBUTE_BUFFER_ID) &&
              same(Attribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED) &&
              same(Attribute::device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) &&
              same(Attribute::is_ipc_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) &&
              same(Attribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) &&
              same(Attribute::range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE) &&
              same(Attribute::mapping_start, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR) &&
              same(Attribute::mapping_size, CU_POINTER_ATTRIBUTE_MAPPING_SIZE) &&
              same(Attribute::synchronous_copies, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS));
static_assert(same(kNonBlockingStream, CU_STREAM_NON_BLOCKING) &&
              same(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING) &&
              same(kPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) &&
              same(kAttachGlobal, CU_MEM_ATTACH_GLOBAL) &&
              same(kSynchronousCopies, CU_CTX_SYNC_MEMOPS) &&
              same(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(sizeof(IpcHandle) == sizeof(CUipcMemHandle));
static_assert(sizeof(Uuid) == sizeof(CUuuid) && sizeof(Copy2d) == sizeof(CUDA_MEMCPY2D));
static_assert(offsetof(Copy2d, from.type) == offsetof(CUDA_MEMCPY2D, srcMemoryType) &&
              offsetof(Copy2d, from.host) == offsetof(CUDA_MEMCPY2D, srcHost) &&
              offsetof(Copy2d, from.device) == offsetof(CUDA_MEMCPY2D, srcDevice) &&
              offsetof(Copy2d, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch) &&
              offsetof(Copy2d, height) == offsetof(CUDA_MEMCPY2D, Height));

template <class... Ours, class... Theirs>
constexpr bool takes_the_same(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return ((sizeof(std::array<Ours, 1>) == sizeof(std::array<Theirs, 1>)) && ...);
}

#define SAME_PARAMETERS(name, symbol, ...) \
  static_assert(takes_the_same(Functions{}.name, std::add_pointer_t<decltype(symbol)>{}));
HALYARD_CUDA_FUNCTIONS(SAME_PARAMETERS)

}  // namespace
