#pragma once

#include <functional>
#include <span>
#include <string>

#include "mpi/datatypes/stored_types.hpp"
#include "mpi/messages/data.hpp"

namespace halyard::mpi {

/// How data is written in a file.
struct Representation {
  /// Converts the first `elements` basic elements between `data`, whose type has `handle`, and
  /// `bytes`, in which they lie as `stored` says.
  using Convert = std::function<void(const Data& data, MPI_Datatype handle, const Datatype& stored,
                                     MPI_Count elements, std::span<std::byte> bytes)>;

  [[nodiscard]] SharedType layout_of(const Datatype& type) const {
    return size_of ? as_stored(type, size_of) : type.shared_from_this();
  }

  std::string name;
  // Each is empty where the file is like the memory.
  BasicSizes size_of{};
  Convert read{};
  Convert write{};
};

/// Throws if there is none. A representation is never freed.
const Representation& representation_named(const char* name);

}  // namespace halyard::mpi
