#pragma once

#include <algorithm>
#include <span>

#include "mpi/harness.hpp"

namespace test {

/// All that the world can have.
inline Ints flavors() {
  MPI_Comm host = MPI_COMM_NULL;
  int neighbours = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);
  MPI_Comm_free(&host);
  Ints all{MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC};
  if (neighbours == ranks) all.push_back(MPI_WIN_FLAVOR_SHARED);
  return all;
}

/// A window of any flavor, in which each rank has `count` elements that start as zeros.
template <class T = int>
struct AnyWindow {
  AnyWindow(int flavor, int count) : starts(static_cast<std::size_t>(ranks)) {
    const auto size = static_cast<MPI_Aint>(count * sizeof(T));
    T* base = nullptr;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED) {
      (flavor == MPI_WIN_FLAVOR_SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(
          size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&base), &handle);
    } else {
      memory.resize(static_cast<std::size_t>(count));
      base = memory.data();
    }
    if (flavor == MPI_WIN_FLAVOR_CREATE)
      MPI_Win_create(base, size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
      MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handle);
      MPI_Win_attach(handle, base, size);
      MPI_Get_address(base, &start);
      unit = 1;
    }
    own = {base, static_cast<std::size_t>(count)};
    std::ranges::fill(own, T{});
    MPI_Allgather(&start, 1, MPI_AINT, starts.data(), 1, MPI_AINT, MPI_COMM_WORLD);
  }

  AnyWindow(const AnyWindow&) = delete;
  AnyWindow& operator=(const AnyWindow&) = delete;
  ~AnyWindow() {
    if (handle != MPI_WIN_NULL) MPI_Win_free(&handle);
  }

  operator MPI_Win() const { return handle; }

  /// The displacement of an element.
  [[nodiscard]] MPI_Aint at(int owner, MPI_Aint index = 0) const {
    return starts[static_cast<std::size_t>(owner)] + (index * MPI_Aint{sizeof(T)} / unit);
  }

  /// This rank's elements, once all ranks have ended their passive epochs.
  [[nodiscard]] std::vector<T> settled() const {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, handle);
    std::vector<T> values(own.begin(), own.end());
    MPI_Win_unlock(rank, handle);
    MPI_Barrier(MPI_COMM_WORLD);
    return values;
  }

  MPI_Win handle = MPI_WIN_NULL;
  int unit = sizeof(T);
  std::vector<T> memory;
  std::span<T> own;
  std::vector<MPI_Aint> starts;
};

/// The group of one rank of the world.
struct OneRank {
  explicit OneRank(int member) {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
  }
  OneRank(const OneRank&) = delete;
  OneRank& operator=(const OneRank&) = delete;
  ~OneRank() { MPI_Group_free(&group); }

  MPI_Group group = MPI_GROUP_NULL;
};

}  // namespace test
