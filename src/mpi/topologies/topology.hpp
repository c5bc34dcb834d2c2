#pragma once

#include <vector>

namespace halyard::mpi {

struct Axis {
  int length = 1;
  bool is_periodic = false;
};

struct Topology {
  std::vector<Axis> grid;
};

}  // namespace halyard::mpi
