#pragma once

#include <atomic>
#include <cstdint>

namespace halyard::mpi {

enum class Phase : std::uint8_t { before, running, over };

/// The process-wide state of MPI, which MPI_Init sets.
struct World {
  std::atomic<Phase> phase = Phase::before;
  int rank = -1;
  int size = 0;
  int thread_level = 0;
  bool has_devices = false;
  /// From this size on, the kind of a buffer's memory matters. Without devices, that is where it
  /// begins to help that memory is shared.
  std::int64_t least_detected = 16 << 10;
};

extern constinit World world;

}  // namespace halyard::mpi
