#pragma once

#include <string>

#include "messaging/net/address.hpp"
#include "ucx/tuning.hpp"

namespace halyard::messaging {

/// Names this host, and the user and namespaces that UCX's shared memory depends on.
std::string locality();

/// Why processes of these two localities cannot share memory, or empty if they can.
std::string locality_obstacle(const std::string& ours, const std::string& theirs);

/// The interface that a connected socket uses, which is known to reach the peer.
/// Throws `transport_failure` if no interface has the local address.
ucx::Path path_between(const SocketAddress& local, const SocketAddress& remote);

}  // namespace halyard::messaging
