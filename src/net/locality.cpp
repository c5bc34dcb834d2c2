#include "net/locality.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/asio_errors.hpp"
#include "core/text.hpp"

namespace halyard {
namespace {

constexpr const char* kUnknownHost = "unknown";

// What a difference in each word of a locality means. The network namespace counts because UCX
// wakes a peer through an abstract socket, which does not cross those.
constexpr std::array kDifferences{
    "the peer is on another host",           "the peer is in another network namespace",
    "the peer is in another IPC namespace",  "the peer is in another PID namespace",
    "the peer is in another user namespace", "the peer runs as another user"};

ino_t namespace_id(const char* kind) {
  struct stat status{};
  return ::stat(concat("/proc/thread-self/ns/", kind).c_str(), &status) == 0 ? status.st_ino : 0;
}

using Interfaces = std::unique_ptr<ifaddrs, void (*)(ifaddrs*)>;

Interfaces list_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) throw system_error{last_system_error(), "listing interfaces"};
  return {first, ::freeifaddrs};
}

// How many words two localities have in common from the start. None if our host is unknown.
std::size_t common_words(const std::string& ours, const std::string& theirs) {
  if (ours.starts_with(kUnknownHost)) return 0;
  std::istringstream our_words = text_reader(ours);
  std::istringstream their_words = text_reader(theirs);
  for (std::size_t count = 0; count < kDifferences.size(); ++count) {
    std::string our_word;
    std::string their_word;
    our_words >> our_word;
    their_words >> their_word;
    if (our_word != their_word) return count;
  }
  return kDifferences.size();
}

}  // namespace

std::string locality() {
  std::string boot_id = kUnknownHost;
  file_reader("/proc/sys/kernel/random/boot_id") >> boot_id;
  return concat(boot_id, ' ', namespace_id("net"), ' ', namespace_id("ipc"), ' ',
                namespace_id("pid"), ' ', namespace_id("user"), ' ', ::geteuid());
}

std::string locality_obstacle(const std::string& ours, const std::string& theirs) {
  if (ours.starts_with(kUnknownHost)) return "without /proc the peer's host is unknown";
  const std::size_t common = common_words(ours, theirs);
  return common == kDifferences.size() ? "" : kDifferences.at(common);
}

std::string host_of(const std::string& locality) {
  return locality.starts_with(kUnknownHost) ? "" : locality.substr(0, locality.find(' '));
}

bool share_loopback(const std::string& ours, const std::string& theirs) {
  return common_words(ours, theirs) >= 2;
}

bool is_own_address(const SocketAddress& address) {
  const std::string host = address.host();
  if (address.is_loopback() || host == "0.0.0.0" || host == "::") return true;
  try {
    return !interface_with(address).empty();
  } catch (const system_error&) {
    return false;
  }
}

std::vector<std::string> outward_addresses(const std::string& preferred) {
  std::vector<std::string> all;
  std::vector<std::string> of_preferred;
  const Interfaces interfaces = list_interfaces();
  for (const sa_family_t family : {sa_family_t{AF_INET}, sa_family_t{AF_INET6}}) {
    for (const ifaddrs* entry = interfaces.get(); entry != nullptr; entry = entry->ifa_next) {
      const bool usable = (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
      if (!usable || entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      const std::string host = SocketAddress{*entry->ifa_addr}.host();
      if (host.starts_with("fe80:")) continue;
      all.push_back(host);
      if (concat(',', preferred, ',').find(concat(',', entry->ifa_name, ',')) != std::string::npos)
        of_preferred.push_back(host);
    }
  }
  return of_preferred.empty() ? all : of_preferred;
}

std::string offered_addresses(const std::string& preferred) {
  std::string text;
  for (const std::string& host : outward_addresses(preferred))
    text.append(text.empty() ? "" : " ").append(host);
  return text;
}

std::vector<SocketAddress> loopback_at(std::uint16_t port) {
  return resolve({"127.0.0.1", port}, Lookup::numeric_only);
}

std::vector<SocketAddress> OwnAddresses::addresses_to_dial(const std::string& offered,
                                                           std::uint16_t port) const {
  std::vector<SocketAddress> addresses;
  std::istringstream words = text_reader(offered);
  for (std::string host; words >> host;) {
    if (std::ranges::find(hosts_, host) != hosts_.end()) continue;
    const auto found = resolve({host, port}, Lookup::numeric_only);
    addresses.insert(addresses.end(), found.begin(), found.end());
  }
  // Without /proc, even a process of this very host looks foreign.
  return addresses.empty() && !is_host_known_ ? loopback_at(port) : addresses;
}

std::string interface_with(const SocketAddress& local) {
  const Interfaces interfaces = list_interfaces();
  for (const ifaddrs* entry = interfaces.get(); entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == local.family() &&
        SocketAddress{*entry->ifa_addr}.host() == local.host()) {
      const std::string label = entry->ifa_name;  // "eth0:1" is an address of eth0.
      return label.substr(0, label.find(':'));
    }
  }
  throw system_error{Error::transport_failure, "no interface has the address " + local.host()};
}

}  // namespace halyard
