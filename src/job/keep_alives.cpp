#include "job/keep_alives.hpp"

#include "net/tcp.hpp"

namespace halyard::job {

// The others still probe now and then, all together about as often as one prober. That finds a
// connection that was lost alone, and keeps a small job's connections known to firewalls.
void KeepAlives::add(int rank, int node, messaging::Connection& connection) {
  if (connection.lifeline().tcp_socket() == nullptr) return;
  const std::string& address = connection.peer_address();
  const auto [host, is_first] =
      hosts_.try_emplace({node, address.substr(0, address.rfind(':'))}, Host{rank, {}});
  host->second.connections[rank] = &connection;
  host_of_[rank] = host;
  if (!is_first) pace(connection, ranks_);
}

void KeepAlives::remove(int rank) {
  const auto entry = host_of_.extract(rank);
  if (entry.empty()) return;
  auto& [prober, connections] = entry.mapped()->second;
  const auto removed = connections.extract(rank);
  if (prober != rank) pace(*removed.mapped(), 1);
  if (connections.empty()) {
    hosts_.erase(entry.mapped());
  } else if (prober == rank) {
    prober = connections.begin()->first;
    pace(*connections.begin()->second, 1);
  }
}

void KeepAlives::clear() {
  while (!hosts_.empty()) {
    for (const auto& [rank, connection] : hosts_.begin()->second.connections) pace(*connection, 1);
    hosts_.erase(hosts_.begin());
  }
  host_of_.clear();
}

void KeepAlives::pace(messaging::Connection& connection, std::size_t slowdown) const {
  if (const Socket* socket = connection.lifeline().tcp_socket())
    tcp::pace_keep_alive(*socket, peer_timeout_, slowdown);
}

}  // namespace halyard::job
