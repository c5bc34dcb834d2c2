#include "net/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <locale>

#include "core/text.hpp"

namespace halyard {
namespace {

template <class To>
To as(const void* address) {
  To result{};
  std::memcpy(&result, address, sizeof result);
  return result;
}

bool is_host_name(std::string_view host) {
  const auto is_made_of = [&](std::ctype_base::mask kind, std::string_view others) {
    const auto& ascii = std::use_facet<std::ctype<char>>(std::locale::classic());
    return std::ranges::all_of(host, [&](char c) {
      return ascii.is(kind, c) || others.find(c) != std::string_view::npos;
    });
  };
  // The resolver would read "10.1" as 10.0.0.1, and look "10.0.0.300" up as a name.
  in_addr parsed{};
  return is_made_of(std::ctype_base::digit, ".")
             ? ::inet_pton(AF_INET, std::string{host}.c_str(), &parsed) == 1
             : is_made_of(std::ctype_base::alnum, ".-_");
}

bool is_ipv6(std::string_view host) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET6, std::string{host.substr(0, host.find('%'))}.c_str(), &parsed) == 1;
}

void append_lookup(std::vector<SocketAddress>& addresses, const std::string& host,
                   std::uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | flags;
  addrinfo* first = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first) != 0) return;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.emplace_back(*entry->ai_addr);
  }
  ::freeaddrinfo(first);
}

}  // namespace

std::optional<HostAndPort> parse_address(std::string_view text) {
  constexpr std::string_view scheme = "tcp://";
  text = trim(text);
  if (lower_case(text).starts_with(scheme)) {
    text.remove_prefix(scheme.size());
    if (text.ends_with('/')) text.remove_suffix(1);
  }
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;

  std::uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc{} || rest != end) return std::nullopt;

  std::string_view host = text.substr(0, colon);
  if (host.empty() || host == "*") return HostAndPort{.host = {}, .port = port};
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (bracketed ? !is_ipv6(host) : !is_host_name(host)) return std::nullopt;
  return HostAndPort{.host = std::string{host}, .port = port};
}

std::vector<SocketAddress> resolve(const HostAndPort& address, Lookup lookup) {
  std::vector<SocketAddress> addresses;
  if (lower_case(address.host) == "localhost") {
    append_lookup(addresses, "127.0.0.1", address.port, AI_NUMERICHOST);
    append_lookup(addresses, "::1", address.port, AI_NUMERICHOST);
  } else {
    append_lookup(addresses, address.host, address.port,
                  lookup == Lookup::numeric_only ? AI_NUMERICHOST : 0);
  }
  std::ranges::stable_partition(addresses, [](const auto& one) { return one.family() == AF_INET; });
  return addresses;
}

SocketAddress::SocketAddress(const sockaddr& address) {
  storage_.ss_family = address.sa_family;
  if (is_local_name()) return;  // The name is needed only to dial; see `local`.
  std::memcpy(&storage_, &address, size());
  const auto ipv6 = as<sockaddr_in6>(&storage_);
  if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&ipv6.sin6_addr)) return;
  const sockaddr_in ipv4{.sin_family = AF_INET,
                         .sin_port = ipv6.sin6_port,
                         .sin_addr = as<in_addr>(&ipv6.sin6_addr.s6_addr[12]),
                         .sin_zero = {}};
  std::memcpy(&storage_, &ipv4, sizeof ipv4);
}

SocketAddress SocketAddress::local(std::string_view name) {
  sockaddr_un raw{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(&raw.sun_path[1], sizeof raw.sun_path - 2);
  SocketAddress address;
  std::memcpy(&address.storage_, &raw, sizeof raw);
  return address;
}

const sockaddr* SocketAddress::data() const { return reinterpret_cast<const sockaddr*>(&storage_); }

socklen_t SocketAddress::size() const {
  if (is_local_name()) {
    const auto raw = as<sockaddr_un>(&storage_);
    return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                  std::strlen(&raw.sun_path[1]));
  }
  return family() == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> name{};
  ::getnameinfo(data(), size(), name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
  return name.data();
}

std::uint16_t SocketAddress::port() const {
  return ntohs(family() == AF_INET6 ? as<sockaddr_in6>(&storage_).sin6_port
                                    : as<sockaddr_in>(&storage_).sin_port);
}

SocketAddress SocketAddress::with_port(std::uint16_t port) const {
  return resolve({.host = host(), .port = port}, Lookup::numeric_only).at(0);
}

std::string SocketAddress::to_string() const {
  if (is_local_name()) return "this host";
  return family() == AF_INET6 ? concat('[', host(), "]:", port()) : concat(host(), ':', port());
}

bool SocketAddress::is_loopback() const {
  if (is_local_name()) return true;
  const std::string name = host();
  return name == "::1" || name.starts_with("127.");
}

}  // namespace halyard
