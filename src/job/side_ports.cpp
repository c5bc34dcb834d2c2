#include "job/side_ports.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include "job/hello.hpp"
#include "job/wire_up.hpp"

namespace halyard::job {
namespace {

FileDescriptor bound_beside(const SocketAddress& acceptor, int type) {
  FileDescriptor socket{::socket(acceptor.family(), type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                        "socket"};
  const int no = 0;
  ::setsockopt(socket.number(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  const SocketAddress any_port = acceptor.with_port(0);
  if (::bind(socket.number(), any_port.data(), any_port.size()) != 0)
    throw system_error{last_system_error(), "bind"};
  return socket;
}

std::uint16_t port_of(const FileDescriptor& socket) {
  return socket.is_open() ? SocketAddress::of_socket(socket.number()).port() : 0;
}

}  // namespace

SidePorts::SidePorts(const SocketAddress& acceptor, bool has_other_hosts)
    : refusing_{bound_beside(acceptor, SOCK_STREAM)},
      farewells_{has_other_hosts ? bound_beside(acceptor, SOCK_DGRAM) : FileDescriptor{}} {}

SidePorts::Numbers SidePorts::numbers() const { return {port_of(refusing_), port_of(farewells_)}; }

void SidePorts::say_farewell(const PeerInfo& to, int own_rank) const {
  const Hello farewell = encode_hello(to.secret, own_rank);
  for (const SocketAddress& acceptor : to.addresses) {
    const SocketAddress address = acceptor.with_port(to.side_ports.farewells);
    ::sendto(descriptor(), farewell.data(), farewell.size(), MSG_NOSIGNAL, address.data(),
             address.size());
  }
}

void SidePorts::read_farewells(std::uint64_t own_secret, std::size_t ranks) {
  Hello farewell{};
  // Bounded, so that a flood of datagrams cannot hold up the loop.
  for (std::size_t left = ranks + 1024; left != 0; --left) {
    const ssize_t size = ::recv(descriptor(), farewell.data(), farewell.size(), 0);
    if (size < 0) return;
    const Bytes received = Bytes{farewell}.first(static_cast<std::size_t>(size));
    if (const auto rank = decode_hello(received, own_secret, ranks)) left_.insert(*rank);
  }
}

}  // namespace halyard::job
