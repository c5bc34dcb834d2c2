#pragma once

#include <string>
#include <vector>

#include "net/address.hpp"

namespace halyard {

/// This process's locality: a text that names its host, and the namespaces and user that UCX's
/// shared memory depends on.
std::string locality();

/// Why processes of these two localities cannot share memory, or empty if they can.
std::string locality_obstacle(const std::string& ours, const std::string& theirs);

/// Whether two localities are on one kernel, and so on the same processors.
bool share_processors(const std::string& ours, const std::string& theirs);

/// Whether two localities reach each other through loopback.
bool share_loopback(const std::string& ours, const std::string& theirs);

/// Whether a connection to this address stays on this host.
bool is_own_address(const SocketAddress& address);

/// The addresses at which other hosts might reach this one, IPv4 first. If any of the interfaces in
/// the comma-separated list `preferred` has one, the others' are left out.
std::vector<std::string> outward_addresses(const std::string& preferred);

/// The name of the interface that has this address. Throws `transport_failure` if none has.
std::string interface_with(const SocketAddress& local);

}  // namespace halyard
