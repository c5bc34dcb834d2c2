#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <halyard/core/counters.hpp>
#include <halyard/core/export.hpp>
#include <map>
#include <optional>
#include <string>

namespace halyard {

/// Counts times in buckets whose bounds double, from 1 µs to about a minute.
struct HALYARD_API LatencyHistogram {
  static constexpr std::size_t bounded_buckets = 27;

  /// The longest time that the bucket counts.
  static constexpr std::chrono::microseconds bound(std::size_t bucket) {
    return std::chrono::microseconds{std::int64_t{1} << bucket};
  }

  void add(std::chrono::nanoseconds time);

  /// Each time is in one bucket. The last has those beyond all bounds.
  std::array<std::uint64_t, bounded_buckets + 1> counts{};
  std::chrono::nanoseconds sum{};
};

/// Histograms by message id. Peers choose ids, so all but the first 256 share the empty key.
using LatencyById = std::map<std::optional<std::uint32_t>, LatencyHistogram>;

/// All that a worker has counted; see `Worker::metrics`.
struct Metrics {
  WorkerCounters counters;
  /// The parts of `counters.total`, by `Endpoint::peer_identity`.
  std::map<std::string, Counters> by_identity;
  /// From the start of a call to its first reply or its failure.
  LatencyById calls_made;
  /// From the arrival of a call that the program took, to its last reply or its drop.
  LatencyById calls_served;
};

/// Renders the metrics of workers in Prometheus's text format. Each key becomes the label `worker`.
[[nodiscard]] HALYARD_API std::string prometheus_text(
    const std::map<std::string, Metrics>& by_worker);

}  // namespace halyard
