#pragma once

#include <atomic>
#include <cstdint>

namespace halyard::mpi {

enum class Phase : std::uint8_t { before, running, over };

/// The process-wide state of MPI, which MPI_Init or the first session sets.
struct World {
  std::atomic<Phase> phase = Phase::before;
  int rank = -1;
  int size = 0;
  int thread_level = 0;
  bool has_devices = false;
  /// Smaller buffers count as host memory, which saves a look-up. With devices this is 1. Without,
  /// the look-up can only find `shared` memory, which speeds up no smaller transfer.
  std::int64_t least_detected = 16 << 10;
};

extern constinit World world;

}  // namespace halyard::mpi
