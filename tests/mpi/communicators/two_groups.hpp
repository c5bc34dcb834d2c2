#pragma once

#include "mpi/harness.hpp"

namespace test {

inline int size_of(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_size(comm, &size);
  return size;
}

inline int rank_in(MPI_Comm comm) {
  int own = -1;
  MPI_Comm_rank(comm, &own);
  return own;
}

inline int remote_size_of(MPI_Comm comm) {
  int size = -1;
  MPI_Comm_remote_size(comm, &size);
  return size;
}

/// The world's ranks of the `count` processes that an allgather hears from.
inline Ints gathered_over(MPI_Comm comm, int count) {
  Ints all(static_cast<std::size_t>(count));
  MPI_Allgather(&rank, 1, MPI_INT, all.data(), 1, MPI_INT, comm);
  return all;
}

/// An inter-communicator between the world's even and odd ranks. It needs two ranks.
struct TwoGroups {
  TwoGroups() {
    MPI_Comm_split(MPI_COMM_WORLD, side, rank, &local);
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, 1 - side, 7, &inter);
    for (int other = 1 - side; other < ranks; other += 2) remote.push_back(other);
  }
  TwoGroups(const TwoGroups&) = delete;
  TwoGroups& operator=(const TwoGroups&) = delete;
  ~TwoGroups() {
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
  }

  [[nodiscard]] int peers() const { return static_cast<int>(remote.size()); }
  [[nodiscard]] int sum_of_remote() const { return std::reduce(remote.begin(), remote.end()); }

  /// This rank's argument for a root that has that rank in the world.
  [[nodiscard]] int root_for(int world_rank) const {
    if (world_rank % 2 != side) return world_rank / 2;
    return world_rank == rank ? int{MPI_ROOT} : int{MPI_PROC_NULL};
  }

  int side = rank % 2;
  MPI_Comm local = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  /// The other group's ranks in the world.
  Ints remote;
};

}  // namespace test
