#include "report.hpp"

#include <algorithm>
#include <functional>
#include <iomanip>
#include <nlohmann/json.hpp>

namespace bench {
namespace {

constexpr int kWidth = 12;

template <class Figure>
double median(const std::vector<Turn>& turns, Figure figure) {
  std::vector<double> values;
  values.reserve(turns.size());
  for (const Turn& turn : turns) values.push_back(std::invoke(figure, turn));
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

Row::Row(const Block& measured, const std::vector<Turn>& turns)
    : test{measured.test},
      bytes{measured.bytes},
      us{median(turns, &Turn::halyard)},
      baseline_us{median(turns, &Turn::baseline)},
      tuned_us{median(turns, &Turn::tuned)},
      ratio{median(turns, [](const Turn& turn) { return turn.baseline / turn.halyard; })},
      tuned_ratio{median(turns, [](const Turn& turn) { return turn.tuned / turn.halyard; })} {}

void print_heading(std::ostream& out, Test test) {
  out << '\n' << name_of(test) << '\n';
  for (const char* column : {"bytes", "us", is_rate(test) ? "million/s" : "MB/s", "baseline us",
                             "ratio", "tuned us", "ratio"}) {
    out << std::setw(kWidth) << column;
  }
  out << '\n';
}

void print_row(std::ostream& out, const Row& row) {
  const auto cell = [&](double value, int digits) {
    out << std::setw(kWidth) << std::fixed << std::setprecision(digits) << value;
  };
  out << std::setw(kWidth) << row.bytes;
  cell(row.us, 3);
  cell((is_rate(row.test) ? 1 : static_cast<double>(row.bytes)) / row.us, 1);
  cell(row.baseline_us, 3);
  cell(row.ratio, 2);
  cell(row.tuned_us, 3);
  cell(row.tuned_ratio, 2);
  out << '\n' << std::flush;
}

void write_json(std::ostream& out, const std::vector<Row>& rows, const std::string& transport) {
  auto list = nlohmann::ordered_json::array();
  for (const Row& row : rows) {
    list.push_back({{"test", name_of(row.test)},
                    {"bytes", row.bytes},
                    {"memory", "host"},
                    {"transport", transport},
                    {"us", row.us},
                    {"baseline_us", row.baseline_us},
                    {"ratio", row.ratio},
                    {"tuned_us", row.tuned_us},
                    {"tuned_ratio", row.tuned_ratio}});
  }
  out << list.dump(2) << '\n';
}

}  // namespace bench
