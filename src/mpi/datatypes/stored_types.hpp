#pragma once

#include <functional>

#include "mpi/datatypes/datatype.hpp"

namespace halyard::mpi {

using BasicSizes = std::function<MPI_Count(const Datatype& basic)>;

/// The layout of a type in a representation whose basic types have other sizes, and no alignment.
/// Distances that were given in elements follow those sizes, and those given in bytes stay.
SharedType as_stored(const Datatype& type, const BasicSizes& size_of);

}  // namespace halyard::mpi
