#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <vector>

#include "workload.hpp"

namespace bench {

/// Microseconds per message, of three blocks that ran back to back.
struct Turn {
  double halyard = 0;
  double baseline = 0;
  double tuned = 0;
};

/// Each figure is a median over the turns.
struct Row {
  Row(const Block& measured, const std::vector<Turn>& turns);

  Test test;
  std::size_t bytes;
  double us;
  double baseline_us;
  double tuned_us;
  double ratio;
  double tuned_ratio;
};

void print_heading(std::ostream& out, Test test);
void print_row(std::ostream& out, const Row& row);
void write_json(std::ostream& out, const std::vector<Row>& rows, const std::string& transport);

}  // namespace bench
