#include "collective/job/side_ports.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "collective/job/muster.hpp"
#include "protocol/wire.hpp"

namespace halyard::collective {
namespace {

using messaging::SocketAddress;
using Farewell = std::array<std::byte, 12>;

Descriptor bound_beside(const SocketAddress& door, int type) {
  Descriptor socket{::socket(door.family(), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"};
  const int no = 0;
  ::setsockopt(socket.number(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  const SocketAddress any_port = with_port(door, 0);
  if (::bind(socket.number(), any_port.data(), any_port.size()) != 0)
    throw system_error{last_system_error(), "bind"};
  return socket;
}

std::uint16_t port_of(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return ::getsockname(socket.number(), address, &size) == 0 ? SocketAddress{*address}.port() : 0;
}

}  // namespace

SocketAddress with_port(const SocketAddress& address, std::uint16_t port) {
  return resolve({.host = address.host(), .port = port}, messaging::Lookup::numeric_only).at(0);
}

SidePorts::SidePorts(const SocketAddress& door, bool has_other_hosts)
    : refusing_{bound_beside(door, SOCK_STREAM)},
      farewells_{has_other_hosts ? bound_beside(door, SOCK_DGRAM) : Descriptor{}} {}

SidePorts::Numbers SidePorts::numbers() const { return {port_of(refusing_), port_of(farewells_)}; }

void SidePorts::say_farewell(const Card& to, int own_rank) const {
  Farewell farewell{};
  protocol::WireWriter out{farewell.data()};
  out.put(to.secret);
  out.put(static_cast<std::uint32_t>(own_rank));
  for (const SocketAddress& door : to.addresses) {
    const SocketAddress address = with_port(door, to.side_ports.farewells);
    ::sendto(descriptor(), farewell.data(), farewell.size(), MSG_NOSIGNAL, address.data(),
             address.size());
  }
}

void SidePorts::read_farewells(std::uint64_t own_secret, std::size_t ranks) {
  Farewell farewell{};
  // Bounded, so that a stranger cannot keep the loop here.
  for (std::size_t left = ranks + 1024; left != 0; --left) {
    const ssize_t size = ::recv(descriptor(), farewell.data(), farewell.size(), 0);
    if (size < 0) return;
    protocol::WireReader in{Bytes{farewell}.first(static_cast<std::size_t>(size))};
    const bool knows_secret = in.take<std::uint64_t>() == own_secret;
    const auto rank = in.take<std::uint32_t>();
    if (knows_secret && in.ok() && rank < ranks) left_.insert(static_cast<int>(rank));
  }
}

}  // namespace halyard::collective
