#pragma once

#include <array>
#include <halyard/collective/reduction.hpp>
#include <optional>

#include "mpi/data.hpp"

namespace halyard::mpi {

inline std::optional<Operator> operator_of(MPI_Op op) {
  // In the order of `Operator`.
  const std::array all{MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                       MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  const auto* found = std::ranges::find(all, op);
  if (found == all.end()) return std::nullopt;
  return static_cast<Operator>(found - all.begin());
}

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
