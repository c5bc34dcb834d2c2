#include "report.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace bench {
namespace {

constexpr int kWidth = 12;

Row::Rival rival(const Times& times, std::size_t contender, std::size_t messages) {
  std::vector<double> ratios(times[0].size());
  std::ranges::transform(times[contender], times[0], ratios.begin(), std::divides{});
  return {.us = median(times[contender]) / static_cast<double>(messages), .ratio = median(ratios)};
}

bool counts_messages(const Row& row) { return row.test.starts_with("rate"); }

void print_heading(std::ostream& out, const Row& row, const std::string& title,
                   const std::string& third) {
  std::vector<std::string> columns{"bytes", "us", counts_messages(row) ? "million/s" : "MB/s",
                                   "baseline us", "ratio"};
  if (row.third) columns.insert(columns.end(), {third + " us", "ratio"});
  out << '\n' << title << '\n';
  print_cells(columns, out);
}

void print_row(std::ostream& out, const Row& row) {
  std::vector<std::string> cells{
      std::to_string(row.bytes), fixed(row.us, 3),
      fixed((counts_messages(row) ? 1 : static_cast<double>(row.bytes)) / row.us, 1),
      fixed(row.baseline.us, 3), fixed(row.baseline.ratio, 2)};
  if (row.third) cells.insert(cells.end(), {fixed(row.third->us, 3), fixed(row.third->ratio, 2)});
  print_cells(cells, out);
}

// A bar for each pair of kinds: its rate with the largest messages of the last test.
void draw_rates(std::ostream& out, const std::vector<Row>& rows) {
  constexpr double longest_bar = 50;
  std::vector<Row> drawn;
  std::ranges::copy_if(rows, std::back_inserter(drawn), [&](const Row& row) {
    return row.test == rows.back().test && row.bytes == rows.back().bytes;
  });
  std::ranges::stable_sort(drawn, {}, &Row::us);
  out << '\n' << drawn.front().test << " of " << drawn.front().bytes << " bytes, in MB/s\n";
  for (const Row& row : drawn) {
    const auto bar = static_cast<std::size_t>(std::ceil(longest_bar * drawn.front().us / row.us));
    out << std::setw(kWidth + 4) << row.memory << ' ' << std::string(bar, '#') << ' '
        << fixed(static_cast<double>(row.bytes) / row.us, 0) << '\n';
  }
}

}  // namespace

Row::Row(std::string_view name, std::size_t size, const Times& times, std::size_t messages)
    : test{name},
      bytes{size},
      us{rival(times, 0, messages).us},
      baseline{rival(times, 1, messages)} {
  if (times.size() > 2) third = rival(times, 2, messages);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string fixed(double value, int digits) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(digits) << value;
  return text.str();
}

void print_cells(const std::vector<std::string>& cells, std::ostream& out) {
  for (const std::string& cell : cells) out << ' ' << std::setw(kWidth - 1) << cell;
  out << '\n' << std::flush;
}

// Appending spares an earlier result should this run fail.
void try_json_file(const Plan& plan) {
  if (!plan.json_file.empty() && !std::ofstream{plan.json_file, std::ios::app}) {
    throw std::runtime_error{"cannot write " + plan.json_file};
  }
}

Plan plan_with_only_json(int argc, char** argv) {
  Plan plan;
  if (argc == 3 && std::string_view{argv[1]} == "--json") {
    plan.json_file = argv[2];
  } else if (argc != 1) {
    throw std::runtime_error{"the only option is --json FILE"};
  }
  try_json_file(plan);
  return plan;
}

void write_json(const Plan& plan, const std::string& text) {
  if (!plan.json_file.empty() && !(std::ofstream{plan.json_file} << text << '\n' << std::flush)) {
    throw std::runtime_error{"cannot write " + plan.json_file};
  }
}

Report::Report(const Plan& plan, std::ostream& out) : plan_{plan}, out_{out} {
  try_json_file(plan);
}

void Report::add(const Row& row) {
  if (rows_.empty() || rows_.back().test != row.test || rows_.back().memory != row.memory) {
    print_heading(out_, row, plan_.memory.empty() ? row.test : row.test + ", " + row.memory,
                  name_of_third());
  }
  print_row(out_, rows_.emplace_back(row));
}

void Report::summarise() const {
  double logarithms = 0;
  for (const Row& row : rows_) logarithms += std::log(row.baseline.ratio);
  const Row& lowest =
      *std::ranges::min_element(rows_, {}, [](const Row& row) { return row.baseline.ratio; });
  out_ << "\nGeometric mean " << std::fixed << std::setprecision(2)
       << std::exp(logarithms / static_cast<double>(rows_.size())) << "; lowest "
       << lowest.baseline.ratio << " (" << lowest.test << " of " << lowest.bytes << " bytes)\n";
}

void Report::finish() const {
  if (!plan_.memory.empty() && !rows_.empty()) draw_rates(out_, rows_);
  auto list = nlohmann::ordered_json::array();
  for (const Row& row : rows_) {
    list.push_back({{"test", row.test},
                    {"bytes", row.bytes},
                    {"ranks", row.ranks},
                    {"memory", row.memory},
                    {"transport", plan_.tcp ? "tcp" : "shared_memory"},
                    {"us", row.us},
                    {"baseline_us", row.baseline.us},
                    {"ratio", row.baseline.ratio}});
    if (row.third)
      list.back().update({{name_of_third() + "_us", row.third->us},
                          {name_of_third() + "_ratio", row.third->ratio}});
  }
  write_json(plan_, list.dump(2));
}

}  // namespace bench
