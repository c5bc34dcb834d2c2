#pragma once

#include <atomic>
#include <cstdint>

namespace halyard::mpi {

enum class Phase : std::uint8_t { before, running, over };

/// Settled by MPI_Init.
struct World {
  std::atomic<Phase> phase = Phase::before;
  int rank = -1;
  int size = 0;
  int thread_level = 0;
  bool has_devices = false;
};

extern constinit World world;

}  // namespace halyard::mpi
