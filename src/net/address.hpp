#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <halyard/core/error.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halyard {

/// A parsed address whose host has not been resolved.
struct HostAndPort {
  std::string host;  // Empty for `:port` and `*:port`.
  std::uint16_t port = 0;
};

std::optional<HostAndPort> parse_address(std::string_view text);

/// An IPv4 or IPv6 address with a port, or the name of a local socket.
class SocketAddress {
 public:
  SocketAddress() = default;
  /// An IPv4 address mapped into IPv6 becomes plain IPv4.
  explicit SocketAddress(const sockaddr& address);
  /// A Unix socket's abstract name, which leaves nothing in the file system.
  static SocketAddress local(std::string_view name);

  [[nodiscard]] const sockaddr* data() const;
  [[nodiscard]] socklen_t size() const;
  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] SocketAddress with_port(std::uint16_t port) const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] bool is_local_name() const { return family() == AF_UNIX; }
  /// Also true for a local name.
  [[nodiscard]] bool is_loopback() const;

 private:
  sockaddr_storage storage_{};
};

enum class Lookup : std::uint8_t { numeric_only, may_block };

/// IPv4 addresses first. Empty if the host is unknown.
std::vector<SocketAddress> resolve(const HostAndPort& address, Lookup lookup);

}  // namespace halyard
