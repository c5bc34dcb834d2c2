#include "bootstrap/meeting.hpp"

#include <climits>

#include "bootstrap/fields.hpp"
#include "core/asio_errors.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "net/locality.hpp"

namespace halyard::bootstrap {

Meeting Meeting::of_torchrun(const Environment& variables) {
  const auto count = [&](const char* variable, int otherwise) {
    return variables.has(variable) ? variables.number(variable, 0, INT_MAX) : otherwise;
  };
  const int size = variables.number("WORLD_SIZE", 1, INT_MAX);
  Meeting meeting{
      .size = size,
      .attempt = {variables.number("RANK", 0, size - 1), count("GROUP_RANK", Attempt::kNoAgent),
                  count("TORCHELASTIC_RESTART_COUNT", 0), random_token()}};
  if (size == 1) return meeting;
  meeting.is_from_variables = true;
  meeting.default_key.emplace([&](const std::string& name) { return variables.text(name); });
  // Many jobs have the same run id, "none", and may have inherited one HALYARD_MASTER_PORT.
  meeting.job =
      record_of(size, variables.text("TORCHELASTIC_RUN_ID"), variables.text("MASTER_PORT"));
  meeting.is_port_borrowed = !variables.has("HALYARD_MASTER_PORT");
  const int port = variables.number(
      meeting.is_port_borrowed ? "MASTER_PORT" : "HALYARD_MASTER_PORT", 1, UINT16_MAX);
  meeting.address = {variables.text("MASTER_ADDR"), static_cast<std::uint16_t>(port)};
  if (meeting.address.host.empty()) give_up("WORLD_SIZE is set, but MASTER_ADDR is not");
  if (variables.text("LOCAL_WORLD_SIZE") == std::to_string(size) ||
      meeting.address.host == "localhost") {
    meeting.address.host = "127.0.0.1";
  }
  return meeting;
}

Meeting Meeting::at(HostAndPort address, int rank, int size, const Key& key,
                    std::string_view name) {
  Meeting meeting{.size = size,
                  .attempt = {.rank = rank, .process = random_token()},
                  .job = record_of(size, name),
                  .address = std::move(address),
                  .key = key};
  if (meeting.address.host == "localhost") meeting.address.host = "127.0.0.1";
  if (detail::KeyAccess::is_default(key)) {
    meeting.default_key.emplace([](const std::string& text) { return environment(text); });
  } else {
    meeting.job += meeting.psk().id;  // The ranks of one host prove only their user id.
  }
  return meeting;
}

Meeting Meeting::at(const Venue& venue, int rank, int size, const Key& key) {
  Meeting meeting =
      at({venue.hosts.substr(0, venue.hosts.find(' ')), venue.port}, rank, size,
         detail::KeyAccess::is_default(key) ? detail::KeyAccess::make(venue.secret) : key,
         Psk::derive(venue.secret, "name").id);
  meeting.hosts = venue.hosts;
  return meeting;
}

std::string Meeting::where() const {
  return concat(address.host, is_port_borrowed ? " UDP port " : " port ", address.port);
}

std::string_view Meeting::advice() const {
  if (!is_port_borrowed) return {};
  return "; if all ranks have started, one may be an older Halyard, or UDP may be blocked, as by a "
         "firewall or a TCP-only Service: set HALYARD_MASTER_PORT to an open TCP port on all ranks";
}

std::string_view Meeting::local_purpose() const {
  return is_port_borrowed ? "udp-master" : "master";
}

Psk Meeting::psk() const {
  const Key own = default_key ? default_key->get() : key;
  if (detail::KeyAccess::is_default(own)) give_up("a job of one rank has no key");
  return Psk::derive(detail::KeyAccess::secret_of(own), "master");
}

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw system_error{aborted()};
}

Venue venue_at(const Socket& listener, const std::string& interfaces) {
  static_assert(Venue::kSecretSize == kRandomSecretSize);
  const SocketAddress bound = listener.local_address();
  Venue venue{random_secret(), bound.port(), bound.host()};
  if (venue.hosts == "::" || venue.hosts == "0.0.0.0") venue.hosts = offered_addresses(interfaces);
  if (venue.hosts.empty()) venue.hosts = "127.0.0.1";
  while (venue.text().size() > Venue::kLongestText) venue.hosts.erase(venue.hosts.rfind(' '));
  return venue;
}

std::vector<SocketAddress> addresses_of(const std::string& hosts, std::uint16_t port) {
  std::vector<SocketAddress> addresses = OwnAddresses{}.addresses_to_dial(hosts, port);
  if (!addresses.empty()) return addresses;
  // This host has them all, so it is the venue's.
  return resolve({hosts.substr(0, hosts.find(' ')), port}, Lookup::numeric_only);
}

}  // namespace halyard::bootstrap
