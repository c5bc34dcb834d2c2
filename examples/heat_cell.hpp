#pragma once

/// The next temperature of a cell that has neighbours on all sides, for the CPU and for a device.
constexpr double next_temperature(const double* cell, int columns) {
  const double around = (cell[-1] + cell[1]) + (cell[-columns] + cell[columns]);
  return *cell + (0.2 * (around - (4 * *cell)));
}
