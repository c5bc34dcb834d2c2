#pragma once

#include <map>

namespace simulation {

/// Serves PMI-1 to one host's ranks, as a proxy of hydra does, until all have gone. `sockets` are
/// by rank.
void serve_pmi(const std::map<int, int>& sockets);

}  // namespace simulation
