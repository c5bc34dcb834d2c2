#pragma once

#include <span>

#include "mpi/datatypes/stored_types.hpp"
#include "mpi/messages/data.hpp"

// The standard's portable representation: big-endian, with IEEE numbers and no padding.
namespace halyard::mpi {

MPI_Count external32_size_of(const Datatype& basic);

/// Throws if an integer does not fit its size there.
void to_external32(const Data& data, std::span<std::byte> external);
/// Stops after the last basic element that `external` has in full.
void from_external32(std::span<const std::byte> external, const Data& data);

}  // namespace halyard::mpi
