// `Runtime::describe` and `Runtime::slow_paths`, which halyard-info prints.

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <halyard/core/version.hpp>
#include <halyard/memory/device.hpp>
#include <halyard/messaging/runtime.hpp>
#include <iomanip>
#include <set>
#include <sstream>
#include <utility>

#include "core/explained.hpp"
#include "core/text.hpp"
#include "core/wire_version.hpp"
#include "messaging/runtime_state.hpp"
#include "net/tls.hpp"
#include "transport/socket/link.hpp"
#include "transport/ucx/context.hpp"

namespace halyard {
namespace {

using Unit = std::pair<const char*, std::uint64_t>;

// Formats a value in the largest unit that divides it, so that the text can be used as a setting.
template <std::size_t count>
std::string in_units(std::uint64_t value, const std::array<Unit, count>& units) {
  if (value == 0) return "0";
  const auto unit =
      std::ranges::find_if(units, [&](const Unit& one) { return value % one.second == 0; });
  return concat(value / unit->second, unit->first);
}

std::string as_size(std::uint64_t bytes) {
  return in_units<4>(bytes, {{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"", 1}}});
}

std::string as_time(std::chrono::nanoseconds time) {
  return in_units<4>(static_cast<std::uint64_t>(time.count()),
                     {{{"s", 1'000'000'000}, {"ms", 1'000'000}, {"us", 1000}, {"ns", 1}}});
}

template <class Range>
std::string joined(const Range& items) {
  std::string text;
  for (const auto& item : items) text += concat(text.empty() ? "" : " ", item);
  return text.empty() ? "none" : text;
}

std::string assignments(const ucx::SettingMap& settings) {
  std::vector<std::string> items;
  for (const auto& [name, value] : settings) items.push_back(concat(name, '=', value));
  return joined(items);
}

std::set<std::string> ucx_variables() {
  std::set<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view{*entry}.starts_with("UCX_")) variables.insert(*entry);
  }
  return variables;
}

std::string eager_thresholds(const Settings& settings) {
  if (settings.eager_threshold) return as_size(*settings.eager_threshold);
  std::string text;
  for (const Transport transport : {Transport::shared_memory, Transport::tcp, Transport::rdma}) {
    const bool is_socket =
        transport == Transport::tcp && settings.transport != TransportChoice::ucx;
    const auto sizes =
        is_socket ? sockets::Link::sizes_for(settings) : ucx::sizes_for(transport, settings);
    text += concat(text.empty() ? "" : ", ", as_size(sizes.eager_threshold), " over ",
                   to_string(transport));
  }
  return text;
}

std::string why_no_rdma(const Settings& settings) {
  const std::string devices = ucx::rdma_devices();
  if (devices.empty()) return "this host has no active RDMA port";
  for (const char* name : {"TLS", "NET_DEVICES"}) {
    if (const std::string value = ucx::user_setting(settings, name); !value.empty()) {
      return concat("UCX_", name, '=', value, " leaves UCX none of ", devices.substr(1));
    }
  }
  return concat("UCX cannot use ", devices.substr(1), "; check its state and rdma-core");
}

std::vector<std::string_view> usable_kinds() {
  std::vector<std::string_view> names;
  for (const MemoryKind kind : memory_kinds) {
    if (!needs_device(kind) || Device::count() != 0) names.push_back(to_string(kind));
  }
  return names;
}

std::vector<std::string> device_lines() {
  std::vector<std::string> lines;
  const error_code trouble = attempt([] { static_cast<void>(Device{}); });
  if (trouble) lines.push_back("none, because " + trouble.message());
  for (int id = 0; id < Device::count(); ++id) lines.push_back(Device{id}.describe());
  return lines;
}

std::string key_status(const DefaultKey& key) {
  const error_code trouble = attempt([&] { static_cast<void>(key.get()); });
  return trouble ? "none, because " + trouble.message() : "from " + key.source();
}

const char* tcp_protection(const Settings& settings) {
  if (settings.transport == TransportChoice::ucx)
    return "open to anyone and not encrypted, if the peer also has HALYARD_TRANSPORT=ucx";
  return settings.encryption
             ? "authenticated by the key, and encrypted with TLS 1.3"
             : "authenticated by the key, and encrypted only if the peer asks for it";
}

bool has_one_cpu() {
  cpu_set_t cpus{};
  return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1;
}

}  // namespace

std::string Runtime::describe() const {
  const ucx::Survey survey = ucx::survey(settings());
  std::ostringstream out = text_writer();
  const auto row = [&](const char* name, const auto& value) {
    out << "  " << std::left << std::setw(35) << name << value << '\n';
  };
  out << "Versions\n";
  row("Halyard", concat(version, ", wire format ", kWireVersion));
  row("UCX", ucx::version());
  row("OpenSSL", Tls::library_version());
  row("Boost", concat(BOOST_VERSION / 100'000, '.', BOOST_VERSION / 100 % 1000));
  out << "This host\n";
  row("UCX's transports", joined(survey.transports));
  row("UCX's memory types", joined(survey.memory_types));
  row("Halyard's memory kinds", joined(usable_kinds()));
  for (const std::string& line : device_lines()) row("GPU", line);
  out << "Trust\n";
  row("Key", key_status(state_->default_key()));
  row("This host", "authenticated by the user id or else the key, and not encrypted");
  row("TCP between hosts", tcp_protection(settings()));
  row("RDMA", "set up under the key, and not encrypted");
  out << "Settings\n";
  row("HALYARD_CREDIT_BYTES", as_size(settings().credit_bytes));
  row("HALYARD_WORKER_CREDIT_BYTES", as_size(settings().worker_credit_bytes));
  row("HALYARD_EAGER_THRESHOLD", eager_thresholds(settings()));
  row("HALYARD_SHARED_MEMORY_PEERS", settings().shared_memory_peers);
  row("HALYARD_SPIN", as_time(settings().spin));
  row("HALYARD_CONNECT_TIMEOUT", as_time(settings().connect_timeout));
  row("HALYARD_PEER_TIMEOUT", as_time(settings().peer_timeout));
  row("HALYARD_CANCEL_GRACE", as_time(settings().cancel_grace));
  row("HALYARD_JOIN_TIMEOUT", as_time(settings().join_timeout));
  row("HALYARD_SHARED_MEMORY_COLLECTIVES", settings().shared_memory_collectives ? "on" : "off");
  row("HALYARD_ENCRYPTION", settings().encryption ? "on" : "off");
  row("HALYARD_TRANSPORT", settings().transport == TransportChoice::ucx ? "ucx" : "automatic");
  row("HALYARD_TRACE", settings().trace.empty() ? "off" : settings().trace);
  out << "UCX's settings\n";
  row("From the environment", joined(ucx_variables()));
  row("Added for shared memory", assignments(ucx_settings(Transport::shared_memory)));
  if (settings().transport == TransportChoice::ucx)
    row("Added for TCP on loopback", assignments(ucx_settings(Transport::tcp)));
  return std::move(out).str();
}

std::vector<std::string> Runtime::slow_paths() const {
  std::vector<std::string> reasons;
  if (settings().shared_memory_peers == 0) {
    reasons.emplace_back("Peers on this host get TCP, because HALYARD_SHARED_MEMORY_PEERS is 0.");
  } else if (const std::string obstacle = ucx::shared_memory_obstacle(settings());
             !obstacle.empty()) {
    reasons.push_back("Peers on this host get no shared memory, because " + obstacle + '.');
  }
  if (std::ranges::none_of(ucx::survey(settings()).transports, [](const std::string& lane) {
        return ucx::classify({lane}) == Transport::rdma;
      })) {
    reasons.push_back("Peers on other hosts get TCP, because " + why_no_rdma(settings()) + '.');
  }
  if (Device::count() != 0 && ucx::shared_memory_obstacle(settings()).empty()) {
    if (const std::string obstacle = state_->context_for({})->device_obstacle();
        !obstacle.empty()) {
      reasons.push_back("Device memory is staged through the host, because " + obstacle + '.');
    }
  }
  if (!settings().shared_memory_collectives) {
    reasons.emplace_back(
        "Collectives on this host go by messages, because HALYARD_SHARED_MEMORY_COLLECTIVES is "
        "off.");
  }
  if (settings().spin.count() == 0) {
    reasons.emplace_back("Each wait costs a sleep and a wake-up, because HALYARD_SPIN is 0.");
  } else if (has_one_cpu()) {
    reasons.emplace_back(
        "This process may use one CPU only; if its peers share that one, set HALYARD_SPIN=0.");
  }
#ifndef __OPTIMIZE__
  reasons.emplace_back("Everything is slow, because this build of Halyard is not optimised.");
#endif
  return reasons;
}

}  // namespace halyard
