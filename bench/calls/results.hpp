#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "orders.hpp"

namespace bench::calls {

/// What one contender did with one size and number of clients.
struct Result {
  Part part;
  /// Calls per second in each turn.
  std::vector<double> rates;
  Summary summary;
  double server_peak_mib = 0;
};

/// Prints results as they come, with Halyard's beside those of gRPC's faster API.
class Results {
 public:
  explicit Results(std::ostream& out) : out_{out} {}

  /// Takes all contenders of one case.
  void add(const std::vector<Result>& results);
  /// Lists the rows that miss a target.
  void summarise() const;

  [[nodiscard]] std::string json() const { return rows_.dump(2); }

 private:
  std::ostream& out_;
  nlohmann::ordered_json rows_ = nlohmann::ordered_json::array();
};

}  // namespace bench::calls
