#pragma once

#include <halyard/collective/reduction.hpp>

#include "mpi/data.hpp"

namespace halyard::mpi {

/// An operation and a datatype, as Halyard reduces them.
class Reducing {
 public:
  Reducing() = default;
  /// Throws unless the operation applies to the type.
  Reducing(MPI_Op op, MPI_Datatype type);

  /// A predefined operation takes pairs with their padding. A program's gets them packed.
  [[nodiscard]] Data data(const void* buffer, MPI_Count count) const;

  Reduction reduction = sum;
  ElementType element;

 private:
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  bool is_predefined_ = true;
};

}  // namespace halyard::mpi
