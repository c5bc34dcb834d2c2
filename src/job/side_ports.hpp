#pragma once

#include <cstdint>
#include <set>

#include "core/file_descriptor.hpp"
#include "net/address.hpp"

namespace halyard::job {

struct PeerInfo;

/// Two more ports beside a rank's acceptor, which the kernel serves even while the rank computes.
/// They let a rank that has no connection to it tell busy from unreachable, and left from crashed.
class SidePorts {
 public:
  struct Numbers {
    /// A TCP port where nothing listens. If it refuses while the acceptor is silent, the host is up
    /// and the acceptor's queue is only full.
    std::uint16_t refusing = 0;
    /// A UDP port where ranks of other hosts announce that they leave. A rank whose acceptor has
    /// closed without such a farewell may have crashed.
    std::uint16_t farewells = 0;
  };

  SidePorts() = default;
  /// Throws a system error.
  SidePorts(const SocketAddress& acceptor, bool has_other_hosts);

  [[nodiscard]] Numbers numbers() const;
  /// Readable when there is something for `read_farewells`. Negative without other hosts.
  [[nodiscard]] int descriptor() const { return farewells_.number(); }

  /// Sends one datagram to each of the rank's addresses, so the farewell may be lost.
  void say_farewell(const PeerInfo& to, int own_rank) const;
  void read_farewells(std::uint64_t own_secret, std::size_t ranks);
  [[nodiscard]] bool has_farewell_from(int rank) const { return left_.contains(rank); }

 private:
  FileDescriptor refusing_;
  FileDescriptor farewells_;
  std::set<int> left_;
};

}  // namespace halyard::job
