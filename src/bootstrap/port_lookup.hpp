#pragma once

#include <optional>
#include <vector>

#include "bootstrap/exchange.hpp"
#include "core/random.hpp"
#include "net/socket.hpp"
#include "progress/poller.hpp"

// A job owns only one port number, and torch's store has the TCP port of that number. Any TCP port
// derived from it could be another job's. So rank 0 listens at a free one, and names it at the UDP
// port of the job's number. The answer proves nothing, and only says where to try the key.
namespace halyard::bootstrap {

/// Answers each question that reaches a UDP socket with a port.
class PortAnnouncer {
 public:
  /// Throws a system error.
  PortAnnouncer(Poller& poller, Socket socket, std::uint16_t port);

 private:
  void answer() const;

  Socket socket_;
  std::uint16_t port_;
  Watch watch_;
};

/// Asks a `PortAnnouncer` at any of a host's addresses.
class PortLookup {
 public:
  explicit PortLookup(std::vector<SocketAddress> addresses)
      : addresses_{std::move(addresses)}, sockets_(addresses_.size()) {}

  /// Returns the address that has answered, with the port that it named. Without one by the
  /// deadline it may set `error`. A late answer serves the next call.
  std::optional<SocketAddress> ask(Deadline deadline, error_code& error);

 private:
  std::optional<SocketAddress> read(std::size_t index, error_code& error);

  std::vector<SocketAddress> addresses_;
  std::vector<Socket> sockets_;
  std::uint64_t nonce_ = random_token();
};

}  // namespace halyard::bootstrap
