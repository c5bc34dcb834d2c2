#pragma once

#include <cstddef>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "plan.hpp"
#include "turns.hpp"

namespace bench {

/// Each figure is a median over the turns.
struct Row {
  struct Rival {
    double us = 0;
    /// Its time divided by Halyard's.
    double ratio = 0;
  };

  /// `times` has Halyard, the baseline, and perhaps a third. A step is `messages` of them.
  Row(std::string_view name, std::size_t size, const Times& times, std::size_t messages = 1);

  std::string test;
  std::size_t bytes;
  std::string memory = "host";
  int ranks = 2;
  double us;
  Rival baseline;
  /// UCX with Halyard's settings, or in the memory test a plain copy.
  std::optional<Rival> third;
};

double median(std::vector<double> values);
std::string fixed(double value, int digits);
/// One line of a table.
void print_cells(const std::vector<std::string>& cells, std::ostream& out);

// Both do nothing unless the plan has a JSON file, and throw if that cannot be written.
void try_json_file(const Plan& plan);
void write_json(const Plan& plan, const std::string& text);

/// For a program whose only option is `--json FILE`. Throws if that cannot be written.
Plan plan_with_only_json(int argc, char** argv);

/// Prints rows as they come, and writes all to the plan's JSON file at the end.
class Report {
 public:
  /// Throws if the file cannot be written.
  Report(const Plan& plan, std::ostream& out);

  void add(const Row& row);
  /// The geometric mean of the ratios to the baseline, and the lowest.
  void summarise() const;
  void finish() const;

 private:
  [[nodiscard]] std::string name_of_third() const {
    return plan_.memory.empty() ? "tuned" : "copy";
  }

  const Plan& plan_;
  std::ostream& out_;
  std::vector<Row> rows_;
};

}  // namespace bench
