// Ranks 1 to 3 wait for each other in three ways, and rank 0 for them in a barrier.
#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int value = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 2, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 2) MPI_Ssend(&value, 1, MPI_INT, 3, 12, MPI_COMM_WORLD);
  if (rank == 3) MPI_Irecv(&value, 1, MPI_INT, 1, 13, MPI_COMM_WORLD, &request);
  for (int is_done = 0; is_done == 0;) {
    // A probe that finds nothing is no progress.
    MPI_Iprobe(1, 14, MPI_COMM_WORLD, &is_done, MPI_STATUS_IGNORE);
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
