#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <set>

// A libcuda.so.1 for tests, under which Halyard's and UCX's own CUDA code runs with no GPU. It is
// stricter than a real one, and says nothing about speed:
// - Device memory cannot be touched by the CPU.
// - A stream's work runs only when something waits for it, or has asked twice.
// - Memory and streams need a current context, and a copy must stay within one allocation.
// - A blocking copy to a device returns before it lands, unless SYNC_MEMOPS is set. Only the
// default
//   stream and blocking ones wait for it.
// - Freeing memory waits for all streams, and a capture forbids what a real one does.
//
// STAND_IN_DEVICES is the number of GPUs (2), of which CUDA_VISIBLE_DEVICES picks as usual.
// With STAND_IN_NO_IPC set, no device can open another process's memory.
// With STAND_IN_CUDA_12 set, it loads only the code that a driver of CUDA 12.0 does.
namespace stand_in {

/// Every function of the driver holds it.
std::recursive_mutex& mutex();
using Lock = std::unique_lock<std::recursive_mutex>;

/// -1 with no current context.
int current_device();
CUcontext context_of(int device);

/// Why a call that needs a context must fail. After a fault all do, as on a real device.
CUresult obstacle();
void note_fault();

void count(const char* what);

enum class Kind : std::uint8_t { pageable, pinned, device, managed };

Kind kind_at(CUdeviceptr address);

/// Where the CPU finds the bytes. Null if they leave the allocation in which they start.
std::byte* reach(CUdeviceptr address, std::size_t size);

/// `work` returns false while it cannot run yet.
CUresult enqueue(CUstream stream, std::function<bool()> work);
int device_of(CUstream stream);

bool is_blocking(CUstream stream);

/// These two release the lock while they wait.
void wait_for_all_streams(Lock& lock);
void wait_for_blocking_copies(Lock& lock);

/// Ends a blocking copy or fill of `target`, which has been queued on the default stream.
CUresult end_blocking_copy(CUdeviceptr target);
bool has_synchronous_copies(CUdeviceptr address);
unsigned& context_flags(int device);

/// Where the copies start to read that have not run yet.
std::multiset<CUdeviceptr>& pending_sources();

bool is_capturing(CUstream stream);
// Each returns an error, and spoils the capture, if one forbids such a call.
CUresult refusal_of_unsafe_call();
CUresult refusal_to_wait_for(CUstream awaited);
CUresult refusal_to_wait_for_all();

inline void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace stand_in
