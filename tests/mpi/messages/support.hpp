#pragma once

#include <csignal>
#include <iostream>

#include "mpi/harness.hpp"

namespace test {

/// More ints than any link sends before they are received.
inline constexpr int kLargeCount = 100'000;

inline Ints received(int count, int source, int tag, MPI_Comm comm = MPI_COMM_WORLD) {
  Ints values(static_cast<std::size_t>(count));
  MPI_Recv(values.data(), count, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
  return values;
}

inline bool is_done(MPI_Request request) {
  int flag = 0;
  MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
  return flag != 0;
}

/// Rank 2 dies once ranks 0 and 1 have come here.
inline void kill_third_rank() {
  if (rank != 2) return void(MPI_Send(nullptr, 0, MPI_INT, 2, 99, MPI_COMM_WORLD));
  received(0, 0, 99);
  received(0, 1, 99);
  EXPECT(std::raise(SIGKILL) == 0);
}

inline void report_survival() { std::cout << "survived\n" << std::flush; }

}  // namespace test
