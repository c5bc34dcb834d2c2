#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "messaging/loop/loop.hpp"
#include "messaging/net/address.hpp"
#include "messaging/runtime_state.hpp"

namespace halyard::messaging {

/// A connection's hold on a port, which lives as long as some connection does.
struct PortLease {
  std::shared_ptr<Port> port;
  std::uint64_t port_id = 0;
};

/// Decides which connections share a UCX worker. Its functions throw if UCX cannot make one.
class PortPool {
 public:
  /// The ranks of a job share their fate, and each pair meets once, so one port serves them all.
  enum class Peers : std::uint8_t { strangers, job };

  PortPool(Loop& loop, RuntimeState& runtime, Peers peers = Peers::strangers)
      : loop_{loop}, runtime_{runtime}, peers_{peers} {}

  [[nodiscard]] bool serves_job() const { return peers_ == Peers::job; }

  /// Why one more peer cannot have shared memory, or empty if it can.
  [[nodiscard]] std::string shared_memory_obstacle();

  /// For a stranger, a port of its own: a peer killed in mid-write blocks the queue for all that
  /// share it.
  PortLease for_shared_memory();

  /// A shared port on the interface of a connected socket. `listeners_port` is the other side's,
  /// when this side is the client.
  PortLease for_network(const SocketAddress& local, const SocketAddress& remote,
                        std::optional<std::uint64_t> listeners_port);

  /// Takes in what has arrived on any port, also a parked one. A peer that keeps sending cannot
  /// hold it up for long.
  void catch_up();

 private:
  struct Shared {
    std::weak_ptr<Port> port;
    std::uint64_t id;
    ucx::Path path;
    bool outgoing;
    std::unordered_set<std::uint64_t> met{};
    std::size_t leases = 0;
  };

  Loop& loop_;
  RuntimeState& runtime_;
  Peers peers_;
  std::vector<std::weak_ptr<Port>> private_ports_;
  std::vector<Shared> shared_ports_;
};

/// From the system's random source.
std::uint64_t random_token();

}  // namespace halyard::messaging
