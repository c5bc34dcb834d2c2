#pragma once

// UCX has one event thread for the process. A forked child lacks it, but UCX goes on adding the
// child's descriptors to its epoll set, which is still the parent's.
namespace halyard::ucx {

/// Call it before starting UCX. In the child of a process that had started UCX, the first call
/// makes UCX forget the parent's events and gives it a new thread. Throws `transport_failure`.
void recover_from_fork();

/// Whether `recover_from_fork` had to give UCX a new thread in this process.
bool has_recovered_from_fork();

}  // namespace halyard::ucx
