#include "messaging/tally.hpp"

#include "core/metrics.hpp"
#include "messaging/connection.hpp"

namespace halyard::messaging {

Metrics count_all(Engine& engine) {
  Metrics metrics;
  metrics.counters = engine.matcher().counters();
  metrics.counters.refused_clients = engine.tally().refused_clients;
  metrics.by_identity = engine.tally().gone;
  for (const auto& [id, connection] : engine.connections()) {
    add_counters(metrics.by_identity[connection->peer_identity()], connection->counters());
    metrics.counters.open_endpoints += connection->channel().ended() ? 0 : 1;
  }
  for (const auto& [identity, counters] : metrics.by_identity)
    add_counters(metrics.counters.total, counters);
  return metrics;
}

}  // namespace halyard::messaging
