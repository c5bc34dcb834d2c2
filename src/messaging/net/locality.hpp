#pragma once

#include <string>
#include <vector>

#include "messaging/net/address.hpp"
#include "ucx/tuning.hpp"

namespace halyard::messaging {

/// Names this host, and the user and namespaces that UCX's shared memory depends on.
std::string locality();

/// Why processes of these two localities cannot share memory, or empty if they can.
std::string locality_obstacle(const std::string& ours, const std::string& theirs);

/// Whether they run on one kernel, and so on the same processors.
bool share_processors(const std::string& ours, const std::string& theirs);

/// Whether they reach each other through loopback.
bool share_loopback(const std::string& ours, const std::string& theirs);

/// The addresses at which other hosts might reach this one, IPv4 first.
std::vector<std::string> outward_addresses();

/// The interface that a connected socket uses, which is known to reach the peer.
/// Throws `transport_failure` if no interface has the local address.
ucx::Path path_between(const SocketAddress& local, const SocketAddress& remote);

}  // namespace halyard::messaging
