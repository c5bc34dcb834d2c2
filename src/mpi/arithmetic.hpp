#pragma once

#include <cstdint>
#include <halyard/collective/reduction.hpp>

namespace halyard::mpi {

/// What the predefined operations do with a predefined type.
struct Arithmetic {
  [[nodiscard]] bool takes(Operator op) const {
    return (operators >> static_cast<unsigned>(op)) % 2 != 0;
  }

  /// One bit for each `Operator` that applies.
  std::uint32_t operators = 0;
  ElementType element;
  /// Makes the reduction for a type that Halyard has no kernels for. Null for other types.
  Reduction (*reduction_for)(Operator) = nullptr;
};

}  // namespace halyard::mpi
