#pragma once

#include <cstdint>
#include <halyard/collective/reduction.hpp>

namespace halyard::mpi {

/// What the predefined operations do with a predefined type.
struct Arithmetic {
  /// One bit for each `Operator` that applies.
  std::uint32_t operators = 0;
  ElementType element;
  /// For types that Halyard has no kernels for.
  Reduction (*reduction_for)(Operator) = nullptr;
};

}  // namespace halyard::mpi
