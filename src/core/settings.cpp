#include "core/settings.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <halyard/core/error.hpp>
#include <halyard/core/limits.hpp>
#include <span>
#include <string_view>

#include "core/floating_point.hpp"
#include "core/text.hpp"

namespace halyard {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view name;
  double factor;
};

constexpr std::array<Unit, 1> kCountUnits{{{"", 1}}};
constexpr std::array<Unit, 11> kSizeUnits{{{"", 1},
                                           {"b", 1},
                                           {"k", 0x1p10},
                                           {"kb", 0x1p10},
                                           {"kib", 0x1p10},
                                           {"m", 0x1p20},
                                           {"mb", 0x1p20},
                                           {"mib", 0x1p20},
                                           {"g", 0x1p30},
                                           {"gb", 0x1p30},
                                           {"gib", 0x1p30}}};
constexpr std::array<Unit, 7> kTimeUnits{
    {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}}};

std::optional<std::uint64_t> read_quantity(const std::string& variable, std::span<const Unit> units,
                                           std::string_view example) {
  const std::string text = environment(variable);
  if (text.empty()) return std::nullopt;
  if (text == "0") return 0;

  const MaskedTraps masked;
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit = std::ranges::find(units, lower_case(trim(rest)), &Unit::name);
  if (error == std::errc{} && unit != units.end()) {
    const double value = number * unit->factor;
    if (value >= 0 && value < 0x1p62) return static_cast<std::uint64_t>(value);
  }
  throw system_error{Error::bad_setting, concat(variable, "='", text, "' is not ", example)};
}

std::optional<std::uint64_t> read_size(const std::string& variable) {
  return read_quantity(variable, kSizeUnits, "a size such as 65536, 64K or 4MiB");
}

void read_time(const std::string& variable, std::chrono::nanoseconds& setting) {
  if (const auto time = read_quantity(variable, kTimeUnits, "a time such as 100us, 250ms or 2s")) {
    setting = std::chrono::nanoseconds{*time};
  }
}

void read_switch(const std::string& variable, bool& setting) {
  const std::string text = lower_case(environment(variable));
  if (text == "1" || text == "on" || text == "yes" || text == "y" || text == "true") {
    setting = true;
  } else if (text == "0" || text == "off" || text == "no" || text == "n" || text == "false") {
    setting = false;
  } else if (!text.empty()) {
    throw system_error{Error::bad_setting, concat(variable, "='", text, "' is not on or off")};
  }
}

TransportChoice read_transport() {
  const std::string text = lower_case(environment("HALYARD_TRANSPORT"));
  if (text == "ucx") return TransportChoice::ucx;
  if (text.empty() || text == "auto" || text == "automatic") return TransportChoice::automatic;
  throw system_error{Error::bad_setting,
                     concat("HALYARD_TRANSPORT='", text, "' is not automatic or ucx")};
}

void require(bool holds, const char* rule) {
  if (!holds) throw system_error{Error::bad_setting, rule};
}

bool between(std::chrono::nanoseconds time, std::chrono::nanoseconds least) {
  return time >= least && time <= 24h;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  settings.credit_bytes = read_size("HALYARD_CREDIT_BYTES").value_or(settings.credit_bytes);
  settings.worker_credit_bytes =
      read_size("HALYARD_WORKER_CREDIT_BYTES").value_or(settings.worker_credit_bytes);
  settings.eager_threshold = read_size("HALYARD_EAGER_THRESHOLD");
  settings.shared_memory_peers =
      read_quantity("HALYARD_SHARED_MEMORY_PEERS", kCountUnits, "a count such as 64")
          .value_or(settings.shared_memory_peers);
  read_time("HALYARD_SPIN", settings.spin);
  read_time("HALYARD_CONNECT_TIMEOUT", settings.connect_timeout);
  read_time("HALYARD_PEER_TIMEOUT", settings.peer_timeout);
  read_time("HALYARD_CANCEL_GRACE", settings.cancel_grace);
  read_time("HALYARD_JOIN_TIMEOUT", settings.join_timeout);
  read_switch("HALYARD_SHARED_MEMORY_COLLECTIVES", settings.shared_memory_collectives);
  read_switch("HALYARD_ENCRYPTION", settings.encryption);
  settings.transport = read_transport();
  settings.trace = environment("HALYARD_TRACE");
  return settings;
}

void validate(const Settings& settings) {
  require(settings.credit_bytes >= limits::min_credit_bytes &&
              settings.credit_bytes <= limits::max_credit_bytes,
          "credit_bytes (HALYARD_CREDIT_BYTES) must be from 64 KiB to 1 TiB");
  require(settings.eager_threshold.value_or(0) <= limits::max_eager_size,
          "eager_threshold (HALYARD_EAGER_THRESHOLD) must be at most 1 MiB");
  require(between(settings.spin, 0s), "spin (HALYARD_SPIN) must be from 0 to 24 h");
  require(between(settings.connect_timeout, 1ms),
          "connect_timeout (HALYARD_CONNECT_TIMEOUT) must be from 1 ms to 24 h");
  require(between(settings.peer_timeout, 2s),
          "peer_timeout (HALYARD_PEER_TIMEOUT) must be from 2 s to 24 h");
  require(between(settings.cancel_grace, 1ms),
          "cancel_grace (HALYARD_CANCEL_GRACE) must be from 1 ms to 24 h");
  require(between(settings.join_timeout, 1ms),
          "join_timeout (HALYARD_JOIN_TIMEOUT) must be from 1 ms to 24 h");
}

}  // namespace halyard
