#pragma once

#include <array>
#include <cstddef>
#include <halyard/memory/queue.hpp>

// The part of CUDA's driver interface that Halyard calls, so that it builds without CUDA. An
// address on a device is a pointer here. tests/device/abi_test.cpp compares this file with cuda.h.
namespace halyard::cuda {

enum class Result : unsigned {
  success = 0,
  out_of_memory = 2,
  no_device = 100,
  already_mapped = 208,
  not_ready = 600,
  capture_implicit = 906,
};

enum class MemoryType : unsigned { unknown = 0, host = 1, device = 2 };

enum class Attribute : unsigned {
  memory_type = 2,
  synchronous_copies = 6,
  buffer_id = 7,
  is_managed = 8,
  device_ordinal = 9,
  is_ipc_capable = 10,
  range_start = 11,
  range_size = 12,
  mapping_size = 18,
  mapping_start = 19,
};

inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kPortableAndMapped = 3;
inline constexpr unsigned kAttachGlobal = 1;
inline constexpr unsigned kSynchronousCopies = 0x80;
inline constexpr unsigned kRelaxedCapture = 2;
/// The driver takes the nearest priority that it has.
inline constexpr int kHighestPriority = -100;

/// CUipcMemHandle.
struct IpcHandle {
  std::array<char, 64> bytes;
};

/// CUDA_MEMCPY2D: a copy of rows of equal width.
struct Copy2d {
  struct Side {
    std::size_t x = 0;
    std::size_t y = 0;
    MemoryType type{};
    const void* host = nullptr;
    const void* device = nullptr;
    void* array = nullptr;
    std::size_t pitch = 0;
  };

  Side from;
  Side to;
  std::size_t width = 0;
  std::size_t height = 0;
};

using Context = void*;
using Module = void*;
using Stream = CUstream_st*;
using Uuid = std::array<unsigned char, 16>;
using Callback = void (*)(Stream, Result, void*);

/// Each is `X(our name, the symbol, parameters...)`.
#define HALYARD_CUDA_FUNCTIONS(X)                                                         \
  X(init, cuInit, unsigned)                                                               \
  X(error_name, cuGetErrorName, Result, const char**)                                     \
  X(error_text, cuGetErrorString, Result, const char**)                                   \
  X(device_count, cuDeviceGetCount, int*)                                                 \
  X(device_get, cuDeviceGet, int*, int)                                                   \
  X(device_name, cuDeviceGetName, char*, int, int)                                        \
  X(device_uuid, cuDeviceGetUuid_v2, Uuid*, int)                                          \
  X(can_access_peer, cuDeviceCanAccessPeer, int*, int, int)                               \
  X(primary_state, cuDevicePrimaryCtxGetState, int, unsigned*, int*)                      \
  X(primary_retain, cuDevicePrimaryCtxRetain, Context*, int)                              \
  X(context_push, cuCtxPushCurrent_v2, Context)                                           \
  X(context_pop, cuCtxPopCurrent_v2, Context*)                                            \
  X(context_set, cuCtxSetCurrent, Context)                                                \
  X(context_device, cuCtxGetDevice, int*)                                                 \
  X(context_synchronize, cuCtxSynchronize, void)                                          \
  X(context_flags, cuCtxGetFlags, unsigned*)                                              \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, unsigned*)                  \
  X(ipc_open, cuIpcOpenMemHandle_v2, void**, IpcHandle, unsigned)                         \
  X(ipc_close, cuIpcCloseMemHandle, void*)                                                \
  X(set_attribute, cuPointerSetAttribute, const void*, Attribute, const void*)            \
  X(allocate, cuMemAlloc_v2, void**, std::size_t)                                         \
  X(allocate_managed, cuMemAllocManaged, void**, std::size_t, unsigned)                   \
  X(allocate_pinned, cuMemHostAlloc, void**, std::size_t, unsigned)                       \
  X(free, cuMemFree_v2, void*)                                                            \
  X(free_pinned, cuMemFreeHost, void*)                                                    \
  X(attributes, cuPointerGetAttributes, unsigned, const Attribute*, void**, const void*)  \
  X(copy, cuMemcpyAsync, void*, const void*, std::size_t, Stream)                         \
  X(copy_2d, cuMemcpy2DAsync_v2, const Copy2d*, Stream)                                   \
  X(fill, cuMemsetD8Async, void*, unsigned char, std::size_t, Stream)                     \
  X(stream_create, cuStreamCreateWithPriority, Stream*, unsigned, int)                    \
  X(stream_is_capturing, cuStreamIsCapturing, Stream, unsigned*)                          \
  X(stream_write, cuStreamWriteValue32_v2, Stream, void*, unsigned, unsigned)             \
  X(stream_wait_for_word, cuStreamWaitValue32_v2, Stream, void*, unsigned, unsigned)      \
  X(stream_destroy, cuStreamDestroy_v2, Stream)                                           \
  X(stream_query, cuStreamQuery, Stream)                                                  \
  X(stream_synchronize, cuStreamSynchronize, Stream)                                      \
  X(stream_wait, cuStreamWaitEvent, Stream, CUevent_st*, unsigned)                        \
  X(stream_callback, cuStreamAddCallback, Stream, Callback, void*, unsigned)              \
  X(event_create, cuEventCreate, CUevent_st**, unsigned)                                  \
  X(event_destroy, cuEventDestroy_v2, CUevent_st*)                                        \
  X(event_record, cuEventRecord, CUevent_st*, Stream)                                     \
  X(event_query, cuEventQuery, CUevent_st*)                                               \
  X(event_synchronize, cuEventSynchronize, CUevent_st*)                                   \
  X(module_load, cuModuleLoadData, Module*, const void*)                                  \
  X(module_unload, cuModuleUnload, Module)                                                \
  X(module_function, cuModuleGetFunction, CUfunc_st**, Module, const char*)               \
  X(launch, cuLaunchKernel, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, Stream, void**, void**)

struct Functions {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define HALYARD_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__) = nullptr;
  HALYARD_CUDA_FUNCTIONS(HALYARD_DECLARE)
#undef HALYARD_DECLARE

  /// cuCtxSetFlags. Null before CUDA 12.1.
  Result (*context_set_flags)(unsigned) = nullptr;
};

}  // namespace halyard::cuda
