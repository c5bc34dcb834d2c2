#pragma once

#include "memory/cuda/allocation.hpp"

// `cudaMemcpy` and `cudaMemset` may return before their bytes land on a device. CUDA's SYNC_MEMOPS
// makes later ones wait, for one allocation or a whole context. All throw `device_failure`.
namespace halyard::cuda {

/// Waits for those that have returned, and has later ones wait by themselves.
void await_programs_copies(const Allocation& allocation);

/// Call before a stream of the current device is held. From then on no such copy can be left
/// pending behind a hold, where waiting for it would never end.
void make_copies_synchronous(int device);

/// After `make_copies_synchronous`: whether the copies before that have landed. It does not wait.
bool have_copies_landed(int device);

/// While one lives, `await_programs_copies` does nothing on this thread.
class CopiesAwaitedLater {
 public:
  CopiesAwaitedLater();
  CopiesAwaitedLater(const CopiesAwaitedLater&) = delete;
  CopiesAwaitedLater& operator=(const CopiesAwaitedLater&) = delete;
  ~CopiesAwaitedLater();
};

}  // namespace halyard::cuda
