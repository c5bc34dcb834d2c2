#pragma once

#include <halyard/collective/detail/window_update.hpp>

#include "mpi/datatypes/datatype.hpp"

// The elements that an accumulate works on.
namespace halyard::mpi {

/// The predefined type that all of `type` consists of. Throws if there are several.
const Datatype& element_of(const Datatype& type);

/// Throws unless the operation is a predefined one, and applies to the element.
detail::WindowUpdate update_for(MPI_Op op, const Datatype& element, bool fetches);

/// The windows' `CustomCombine`, for the predefined types that Halyard has no kernels for.
bool combine_predefined(const detail::WindowUpdate& update, MutableView target, ConstView operand);

}  // namespace halyard::mpi
