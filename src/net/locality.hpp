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

/// Names a locality's kernel, and so its processors. Empty if that is unknown.
std::string host_of(const std::string& locality);

/// Whether two localities reach each other through loopback.
bool share_loopback(const std::string& ours, const std::string& theirs);

/// Whether a connection to this address stays on this host.
bool is_own_address(const SocketAddress& address);

/// The addresses at which other hosts might reach this one, IPv4 first. If any of the interfaces in
/// the comma-separated list `preferred` has one, the others' are left out.
std::vector<std::string> outward_addresses(const std::string& preferred);

/// The `outward_addresses` as one text, for another host's `OwnAddresses`.
std::string offered_addresses(const std::string& preferred);

std::vector<SocketAddress> loopback_at(std::uint16_t port);

/// A snapshot of this host's outward addresses.
class OwnAddresses {
 public:
  /// Where to dial a process that has offered those addresses. It leaves out any that this host has
  /// too, such as a container bridge's, because those would lead back here.
  [[nodiscard]] std::vector<SocketAddress> addresses_to_dial(const std::string& offered,
                                                             std::uint16_t port) const;

 private:
  std::vector<std::string> hosts_ = outward_addresses({});
  bool is_host_known_ = !host_of(locality()).empty();
};

/// The name of the interface that has this address. Throws `transport_failure` if none has.
std::string interface_with(const SocketAddress& local);

}  // namespace halyard
