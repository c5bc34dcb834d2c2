#include "bootstrap/meeting.hpp"

#include <climits>

#include "bootstrap/fields.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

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
  meeting.key.emplace([&](const std::string& name) { return variables.text(name); });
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
  if (!key) give_up("a job of one rank has no key");
  return Psk::derive(detail::KeyAccess::secret_of(key->get()), "master");
}

}  // namespace halyard::bootstrap
