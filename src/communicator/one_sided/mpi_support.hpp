#pragma once

#include <halyard/collective/distributed_window.hpp>
#include <span>

// What the MPI library needs of a window beyond its public interface.
namespace halyard::communicator::one_sided {

HALYARD_API detail::Object* target_of(const DistributedWindow& handle);

/// The part of `rank` if this process has it in its address space, and otherwise null.
HALYARD_API std::byte* memory_of(const DistributedWindow& handle, int rank);

/// Applies a defined update atomically to `bytes`, which lie in the `memory_of` that rank. `window`
/// is from `target_of`. It needs no worker lock.
HALYARD_API void update_memory(detail::Object& window, int rank, const detail::WindowUpdate& update,
                               std::span<std::byte> bytes, const void* input, void* output);

/// For a caller that uses `memory_of`: why that part is out of use. It polls now and then, and each
/// time if ranks share a core, because programs spin on such calls.
HALYARD_API error_code check_part(const DistributedWindow& handle, int rank);

/// Takes shared locks on ranks that share this one's segment. It holds none while it waits for one,
/// so it cannot deadlock with a rank that takes several exclusive locks.
HALYARD_API void lock_shared(DistributedWindow& handle, std::span<const int> ranks);

// For attached memory. They return false if it overlaps a piece, or if no piece starts there.
HALYARD_API bool attach(const DistributedWindow& handle, ConstView memory);
HALYARD_API bool detach(const DistributedWindow& handle, const void* start);

}  // namespace halyard::communicator::one_sided
