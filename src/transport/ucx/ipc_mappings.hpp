#pragma once

#include "memory/cuda/api.hpp"

// A cache of other processes' device memory, which takes the place of UCX's. That one keeps a
// peer's freed allocations alive, and some versions empty it under a running copy when any
// connection to that process ends. Thread-safe.
namespace halyard::ucx {

/// Stands for `cuIpcOpenMemHandle`.
cuda::Result open_ipc_mapping(void** address, cuda::IpcHandle handle, unsigned flags);

/// Stands for `cuIpcCloseMemHandle`. The mapping goes once it has not been used for a second.
cuda::Result close_ipc_mapping(void* address);

}  // namespace halyard::ucx
