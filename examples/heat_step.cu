#include <cstddef>

#include "heat_cell.hpp"

/// One step for `rows` rows, from the row that the pointers point to. The side columns stay.
extern "C" __global__ void heat_step(double* next, const double* now, int rows, int columns) {
  const int column = 1 + static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
  if (column >= columns - 1) return;
  const auto end = static_cast<std::size_t>(rows);
  for (std::size_t row = blockIdx.y; row < end; row += gridDim.y) {
    const std::size_t cell = (row * columns) + column;
    next[cell] = next_temperature(now + cell, columns);
  }
}
