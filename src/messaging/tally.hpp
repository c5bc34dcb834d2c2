#pragma once

#include <halyard/core/metrics.hpp>

namespace halyard::messaging {

class Engine;

/// What a worker has counted outside the endpoints that it still has.
struct Tally {
  /// Of the endpoints that have gone, by identity.
  std::map<std::string, Counters> gone;
  std::uint64_t refused_clients = 0;
  LatencyById calls_made;
};

/// Without the histograms.
Metrics count_all(Engine& engine);

}  // namespace halyard::messaging
