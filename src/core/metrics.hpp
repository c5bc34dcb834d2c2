#pragma once

#include <halyard/core/metrics.hpp>

namespace halyard {

/// Adds each counter of `part` to that of `sum`.
void add_counters(Counters& sum, const Counters& part);

void add_latency(LatencyById& histograms, std::uint32_t id, std::chrono::nanoseconds time);

}  // namespace halyard
