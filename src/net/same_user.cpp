#include "net/same_user.hpp"

#include <unistd.h>

#include <vector>

#include "core/text.hpp"
#include "net/locality.hpp"

namespace halyard {

// In a user namespace, all users that are not mapped appear as the overflow id.
bool user_id_is_proof() {
  constexpr uid_t overflow_id = 65534;
  if (::geteuid() != overflow_id) return true;
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::uint64_t count = 0;
  file_reader("/proc/self/uid_map") >> inside >> outside >> count;
  return count == UINT32_MAX;
}

bool leads_to_own_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

SocketAddress name_beside(const SocketAddress& listener, std::string_view purpose) {
  return SocketAddress::local(concat("halyard/", purpose, '/', listener.to_string()));
}

Socket dial_beside(const SocketAddress& address, std::string_view purpose, bool& is_busy) {
  if (!user_id_is_proof() || !is_own_address(address)) return {};
  const bool is_ipv4 = address.family() == AF_INET;
  std::vector<std::string> hosts{address.host()};
  // A wildcard that is dialled means loopback.
  if (hosts.front() == (is_ipv4 ? "0.0.0.0" : "::"))
    hosts.emplace_back(is_ipv4 ? "127.0.0.1" : "::1");
  if (is_ipv4) hosts.emplace_back("0.0.0.0");
  hosts.emplace_back("::");
  for (const std::string& host : hosts) {
    for (const SocketAddress& listener : resolve({host, address.port()}, Lookup::numeric_only)) {
      const SocketAddress name = name_beside(listener, purpose);
      try {
        Socket socket = Socket::connecting_to(name);
        if (leads_to_own_user(socket.number())) return socket;
      } catch (const system_error& error) {
        is_busy |= error.code() == boost::system::errc::resource_unavailable_try_again;
      }
    }
  }
  return {};
}

}  // namespace halyard
