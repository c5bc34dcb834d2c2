#include "job/keep_alives.hpp"

#include <algorithm>

#include "net/tcp.hpp"

namespace halyard::job {

// The first connection to a host becomes its prober. Later ones probe rarely, but often enough that
// firewalls remember them, and that the loss of a single connection is noticed in the end.
void KeepAlives::add(int rank, int node, messaging::Connection& connection) {
  if (connection.lifeline().tcp_socket() == nullptr) return;
  const std::string& address = connection.peer_address();
  const auto [host, is_first] =
      hosts_.try_emplace({node, address.substr(0, address.rfind(':'))}, Host{rank, {}});
  host->second.connections[rank] = &connection;
  host_of_[rank] = host;
  if (is_first) return;
  pace(connection, ranks_);
  look_later();
}

void KeepAlives::remove(int rank) {
  const auto entry = host_of_.extract(rank);
  if (entry.empty()) return;
  auto& [prober, connections] = entry.mapped()->second;
  const auto removed = connections.extract(rank);
  release(*removed.mapped());
  if (connections.empty()) {
    hosts_.erase(entry.mapped());
  } else if (prober == rank) {
    prober = connections.begin()->first;
    pace(*connections.begin()->second, 1);
  }
}

void KeepAlives::clear() {
  for (const auto& [path, host] : hosts_) {
    for (const auto& [rank, connection] : host.connections) release(*connection);
  }
  hosts_.clear();
  host_of_.clear();
  next_look_.stop_timer();
}

void KeepAlives::look_later() {
  if (!next_look_.timer_runs())
    poller_.start_timer(next_look_, tcp::time_between_probes(peer_timeout_));
}

// The kernel sends no keep-alive probes while data waits. If that is for a rank that computes and
// does not read, the kernel's own probes of the shut window come up to two minutes apart.
void KeepAlives::replace_stuck_probers() {
  const auto can_probe = [](const auto& entry) {
    const Socket* socket = entry.second->lifeline().tcp_socket();
    return socket != nullptr && tcp::unacknowledged_bytes(*socket) == 0;
  };
  for (auto& [path, host] : hosts_) {
    if (host.connections.size() == 1) continue;
    look_later();
    const auto prober = host.connections.find(host.prober);
    if (can_probe(*prober)) continue;
    const auto next = std::ranges::find_if(host.connections, can_probe);
    if (next == host.connections.end()) continue;
    pace(*prober->second, ranks_);
    pace(*next->second, 1);
    host.prober = next->first;
  }
}

// A lifeline beside a link has only the kernel's time limit to end a goodbye to a silent host.
void KeepAlives::release(messaging::Connection& connection) const {
  pace(connection, 1);
  const Socket* socket = connection.lifeline().tcp_socket();
  if (socket != nullptr && !connection.lifeline().is_the_link())
    tcp::restore_time_limit(*socket, peer_timeout_);
}

void KeepAlives::pace(messaging::Connection& connection, std::size_t slowdown) const {
  if (const Socket* socket = connection.lifeline().tcp_socket())
    tcp::pace_keep_alive(*socket, peer_timeout_, slowdown);
}

}  // namespace halyard::job
