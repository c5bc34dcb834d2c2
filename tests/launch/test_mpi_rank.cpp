// Each rank prints two lines and leaves them to the C library. Then rank 1 is killed.

#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

int main() {
  std::puts("before");
  MPI_Init(nullptr, nullptr);
  std::puts("after");
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  return rank == 1 ? std::raise(SIGKILL) : ::pause();
}
