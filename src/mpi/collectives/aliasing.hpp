#pragma once

#include <span>

#include "mpi/messages/data.hpp"

namespace halyard::mpi {

/// Where a buffer lies in the program's memory: in `pieces`, or if there are none in `view`.
struct Footprint {
  Footprint(const Packed& packed) : view{packed.view()}, pieces{packed.pieces()} {}

  ConstView view;
  std::span<const Data> pieces;
};

/// Throws MPI_ERR_BUFFER if the two have a byte in common. They may interleave.
void refuse_aliasing(Footprint sent, Footprint received);

}  // namespace halyard::mpi
