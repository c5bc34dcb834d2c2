#pragma once

#include <map>
#include <string>

#include "messaging/connection.hpp"

namespace halyard::job {

/// Decides which of a rank's connections send keep-alive probes. A silent host silences all its
/// ranks, and the loss of one fails the job. So one connection to each host probes for all. It
/// needs no help from other ranks, which may be computing.
class KeepAlives {
 public:
  KeepAlives(Poller& poller, Clock::duration peer_timeout, std::size_t ranks)
      : poller_{poller}, peer_timeout_{peer_timeout}, ranks_{ranks} {}

  /// The connection must stay valid until `remove`.
  void add(int rank, int node, messaging::Connection& connection);
  /// Leaves the rank's connection to probe for itself, and has another to its host take over.
  void remove(int rank);
  /// Has each connection probe for itself, since they outlive the job while they close.
  void clear();

 private:
  /// A node, and the address that leads to it: another interface may fail alone.
  using Path = std::pair<int, std::string>;

  struct Host {
    int prober = 0;
    std::map<int, messaging::Connection*> connections;
  };

  void pace(messaging::Connection& connection, std::size_t slowdown) const;
  void release(messaging::Connection& connection) const;
  void look_later();
  void replace_stuck_probers();

  Poller& poller_;
  Clock::duration peer_timeout_;
  std::size_t ranks_;
  std::map<Path, Host> hosts_;
  std::map<int, std::map<Path, Host>::iterator> host_of_;
  CallbackTimer next_look_{[this] { replace_stuck_probers(); }};
};

}  // namespace halyard::job
