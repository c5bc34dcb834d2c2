#pragma once

#include <cstdint>
#include <set>

#include "core/descriptor.hpp"
#include "messaging/net/address.hpp"

namespace halyard::collective {

struct Card;

/// Two ports beside a rank's door, for which the kernel answers while the rank computes. They tell
/// apart what looks alike to a rank that has no connection yet.
class SidePorts {
 public:
  struct Numbers {
    /// TCP, where nothing listens. If this refuses and the door is silent, its queue is only full.
    std::uint16_t refusing = 0;
    /// UDP, where ranks of other hosts say that they leave. If a door is closed and its rank has
    /// not said so, it may have crashed.
    std::uint16_t farewells = 0;
  };

  SidePorts() = default;
  /// Throws a system error.
  SidePorts(const messaging::SocketAddress& door, bool has_other_hosts);

  [[nodiscard]] Numbers numbers() const;
  /// Readable when there is something for `read_farewells`. Negative without other hosts.
  [[nodiscard]] int descriptor() const { return farewells_.number(); }

  /// It may be lost.
  void say_farewell(const Card& to, int own_rank) const;
  void read_farewells(std::uint64_t own_secret, std::size_t ranks);
  [[nodiscard]] bool has_farewell_from(int rank) const { return left_.contains(rank); }

 private:
  Descriptor refusing_;
  Descriptor farewells_;
  std::set<int> left_;
};

messaging::SocketAddress with_port(const messaging::SocketAddress& address, std::uint16_t port);

}  // namespace halyard::collective
