#include "messaging/port_pool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "core/text.hpp"
#include "messaging/net/locality.hpp"
#include "messaging/net/socket.hpp"
#include "ucx/guest.hpp"

namespace halyard::messaging {
namespace {

// UCX remembers every peer that a worker has met, so a busy listener's port is replaced in time.
constexpr std::size_t kLeasesPerPort = 1024;

constexpr const char* kLoopback = "127.0.0.1";

// UCX aborts the process if it runs out of descriptors at the wrong point of making a worker.
// They are counted and not taken, which would make other threads run out.
void require_spare_descriptors() {
  constexpr int needed = 32;
  int spare = 0;
  for (int number = ::getdtablesize() - 1; number >= 0 && spare < needed; --number) {
    spare += ::fcntl(number, F_GETFD) < 0 ? 1 : 0;
  }
  if (spare == needed) return;
  throw system_error{EMFILE, boost::system::system_category(),
                     concat("UCX needs ", needed, " free descriptors; see ulimit -n")};
}

// Given a range with no free port, UCX would try for ever.
void require_free_tcp_port(const Settings& settings, const std::string& host) {
  const std::string range = ucx::user_setting(settings, "TCP_PORT_RANGE");
  std::istringstream text = text_reader(range);
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  char dash = 0;
  if (!(text >> first >> dash >> last) || first == 0) return;
  for (unsigned port = first; port <= last; ++port) {
    const auto addresses =
        resolve({.host = host, .port = static_cast<std::uint16_t>(port)}, Lookup::numeric_only);
    if (addresses.empty() || Socket::can_bind(addresses.front())) return;
  }
  throw system_error{Error::transport_failure, concat("every port of UCX_TCP_PORT_RANGE=", range,
                                                      " is in use or was within the last minute")};
}

PortLease lease_for_one_peer(std::shared_ptr<Port> port) {
  port->worker().expect_peer();
  return {.port = std::move(port)};
}

void drain(const std::weak_ptr<Port>& known) {
  constexpr int most_polls = 256;
  const auto port = known.lock();
  for (int polls = 0; port != nullptr && polls < most_polls && port->progress() != 0; ++polls) {
    port->touch();
  }
}

}  // namespace

std::uint64_t random_token() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>{}(source);
}

std::string PortPool::shared_memory_obstacle() {
  std::erase_if(private_ports_, [](const auto& port) { return port.expired(); });
  const std::uint64_t cap = runtime_.settings().shared_memory_peers;
  if (serves_job() ? cap == 0 : private_ports_.size() >= cap) {
    return concat("a worker is at its limit of ", cap, " (HALYARD_SHARED_MEMORY_PEERS)");
  }
  if (!ucx::segments_are_private()) return "UCX's segments cannot be closed to other users";
  return ucx::shared_memory_obstacle(runtime_.settings());
}

PortLease PortPool::for_shared_memory() {
  if (serves_job() && !private_ports_.empty()) {
    auto port = private_ports_.back().lock();
    if (port != nullptr && !port->worker().destroyed()) return lease_for_one_peer(std::move(port));
  }
  require_spare_descriptors();
  // The user's list may give this worker TCP too.
  if (!ucx::user_setting(runtime_.settings(), "TLS").empty()) {
    require_free_tcp_port(runtime_.settings(), kLoopback);
  }
  auto port = std::make_shared<Port>(loop_, runtime_.context_for(ucx::Path{}));
  private_ports_.push_back(port);
  return lease_for_one_peer(std::move(port));
}

// UCX pairs the endpoints between two workers by counting them, and one failed or overtaken
// handshake would pair all later ones wrongly. So no two ports ever meet twice: clients and
// listeners use different ports, and a client takes one that is new to the listener's.
PortLease PortPool::for_network(const SocketAddress& local, const SocketAddress& remote,
                                std::optional<std::uint64_t> listeners_port) {
  require_spare_descriptors();
  const ucx::Path path = path_between(local, remote);
  std::erase_if(shared_ports_, [](const Shared& shared) {
    const auto port = shared.port.lock();
    return port == nullptr || port->worker().destroyed() || shared.leases >= kLeasesPerPort;
  });
  const bool outgoing = listeners_port.has_value() && !serves_job();
  const std::uint64_t listener = listeners_port.value_or(0);
  auto found = std::ranges::find_if(shared_ports_, [&](const Shared& shared) {
    return shared.path == path && shared.outgoing == outgoing &&
           !(outgoing && shared.met.contains(listener));
  });

  std::shared_ptr<Port> port;
  if (found != shared_ports_.end()) {
    port = found->port.lock();
  } else {
    require_free_tcp_port(runtime_.settings(), path.loopback ? kLoopback : local.host());
    port = std::make_shared<Port>(loop_, runtime_.context_for(path));
    found = shared_ports_.insert(
        found, {.port = port, .id = random_token(), .path = path, .outgoing = outgoing});
  }
  ++found->leases;
  if (outgoing) found->met.insert(listener);
  return {.port = std::move(port), .port_id = found->id};
}

void PortPool::catch_up() {
  for (const auto& port : private_ports_) drain(port);
  for (const Shared& shared : shared_ports_) drain(shared.port);
}

}  // namespace halyard::messaging
