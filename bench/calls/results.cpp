#include "results.hpp"

#include <algorithm>
#include <functional>

#include "load.hpp"
#include "report.hpp"

namespace bench::calls {
namespace {

using Json = nlohmann::ordered_json;

bool is_grpc(const Result& result) { return result.part.way.starts_with("grpc"); }

/// How many times gRPC's rate Halyard aims for.
double target_of(const Part& part) {
  if (part.way == kHalyardDefault) return 10;
  return part.bytes < (64U << 10U) ? 3 : 1.5;
}

Json row_of(const Result& result) {
  const auto& [part, rates, summary, server_peak_mib] = result;
  return {{"way", part.way},
          {"bytes", part.bytes},
          {"clients", part.clients},
          {"in_flight", calls_in_flight(part.clients, part.bytes)},
          {"server_threads", part.threads},
          {"shared_memory_clients", summary.shared_memory_clients},
          {"calls_per_second", median(rates)},
          {"median_us", summary.median_us},
          {"p99_us", summary.p99_us},
          {"longest_us", summary.longest_us},
          {"least_share", summary.least_share},
          {"client_peak_mib", summary.peak_mib},
          {"server_peak_mib", server_peak_mib}};
}

/// Each figure is against whichever of gRPC's APIs is better in it.
Json compare(const Result& halyard, const std::vector<Result>& rivals) {
  const Result fastest =
      std::ranges::max(rivals, {}, [](const Result& rival) { return median(rival.rates); });
  const Result steadiest =
      std::ranges::min(rivals, {}, [](const Result& rival) { return rival.summary.p99_us; });
  std::vector<double> ratios(halyard.rates.size());
  std::ranges::transform(halyard.rates, fastest.rates, ratios.begin(), std::divides{});
  return {{"ratio", median(ratios)},
          {"target", target_of(halyard.part)},
          {"p99_ratio", steadiest.summary.p99_us / halyard.summary.p99_us}};
}

void print_figures(const Json& row, std::ostream& out) {
  const auto cell = [&](const char* key, int digits) {
    return row.contains(key) ? fixed(row[key], digits) : "";
  };
  const double peak = row["client_peak_mib"].get<double>() + row["server_peak_mib"].get<double>();
  print_cells({row["way"], cell("calls_per_second", 0), cell("median_us", 1), cell("p99_us", 1),
               cell("least_share", 2), fixed(peak, 0), cell("ratio", 2), cell("p99_ratio", 2)},
              out);
}

}  // namespace

void Results::add(const std::vector<Result>& results) {
  const Part& part = results.front().part;
  out_ << "\nbytes " << part.bytes << ", clients " << part.clients << ", calls in flight "
       << calls_in_flight(part.clients, part.bytes) << '\n';
  std::vector<Result> rivals;
  std::ranges::copy_if(results, std::back_inserter(rivals), is_grpc);
  std::vector<std::string> heads{"way",    "calls/s",     "median us",
                                 "p99 us", "least share", "peak MiB"};
  if (!rivals.empty()) heads.insert(heads.end(), {"rate ratio", "p99 ratio"});
  print_cells(heads, out_);
  for (const Result& result : results) {
    Json row = row_of(result);
    if (!rivals.empty() && !is_grpc(result)) row.update(compare(result, rivals));
    print_figures(row, out_);
    rows_.push_back(std::move(row));
  }
  for (const Result& result : results) {
    const std::size_t shared = result.summary.shared_memory_clients;
    if (result.part.way != kHalyardDefault || shared == part.clients) continue;
    out_ << "By default, " << shared << " clients got shared memory and " << part.clients - shared
         << " TCP.\n";
  }
}

void Results::summarise() const {
  int compared = 0;
  int missed = 0;
  for (const Json& row : rows_) {
    if (!row.contains("ratio")) continue;
    if (compared++ == 0) out_ << '\n';
    if (row["ratio"] >= row["target"] && row["p99_ratio"] > 1) continue;
    ++missed;
    out_ << "Missed: " << row["way"].get<std::string>() << ", bytes " << row["bytes"]
         << ", clients " << row["clients"] << ": rate ratio " << fixed(row["ratio"], 2)
         << " (target " << fixed(row["target"], 1) << "), p99 ratio " << fixed(row["p99_ratio"], 2)
         << " (target 1)\n";
  }
  if (compared != 0)
    out_ << compared - missed << " of " << compared << " rows meet both targets.\n";
}

}  // namespace bench::calls
