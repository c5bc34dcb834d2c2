#pragma once

#include <cstdint>
#include <map>

#include "diagnosis/analysis.hpp"

namespace halyard::info {

/// The ranks of one job that are on this host.
struct SeenJob {
  int size = 0;
  diagnosis::Sightings sightings;
  /// By rank.
  std::map<int, int> processes;
};

/// Reads the status pages of this user's processes. The key is the job's id.
std::map<std::uint64_t, SeenJob> find_jobs();

}  // namespace halyard::info
