#include "transport/ucx/tuning.hpp"

#include <ucs/sys/string.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <halyard/core/error.hpp>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "core/text.hpp"
#include "memory/copy.hpp"
#include "protocol/frame.hpp"
#include "transport/ucx/compatibility.hpp"
#include "transport/ucx/cuda_hooks.hpp"
#include "transport/ucx/forked_child.hpp"

namespace halyard::ucx {
namespace {

constexpr std::size_t kKiB = 1024;

// Payloads that fit one UCX segment with their frame's head, so that UCX need not reassemble them.
constexpr std::size_t kSharedMemorySegment = 32 * kKiB;
constexpr const char* kSharedMemorySegmentWithHead = "32832";
// Longer messages are faster in chunks, where the sender's copy overlaps the receiver's.
constexpr std::size_t kSharedMemoryEager = 16 * kKiB;
// A frame that fits into the queue's entry needs no request and no segment. The entry is an odd
// number of cache lines, so that the heads of the entries do not evict each other.
constexpr const char* kQueueEntry = "2112";
static_assert(protocol::Link::kLargestInline == 2112 - 36, "UCX's own heads take the rest");
constexpr std::size_t kRdmaEager = 8 * kKiB;
constexpr std::size_t kRdmaChunk = 8128;  // With its head, it fits a segment of mlx5.
constexpr std::size_t kTcpSegment = 256 * kKiB;
constexpr const char* kTcpSegmentWithHead = "257k";

SettingMap shared_memory_defaults(const Settings& settings, bool with_cuda) {
  // System V alone makes the cheapest worker, and its segments never outlive their processes.
  // Without MM_ERROR_HANDLING, asking for peer errors makes UCX drop shared memory silently.
  SettingMap defaults{{"TLS", "sysv"}, {"MM_ERROR_HANDLING", "y"}};
  // Larger segments than UCX's 8 KiB cost less per byte. With core groups, a segment is written
  // twice as fast once it has left its reader's own cache, which takes a long queue.
  const bool is_long = has_core_groups();
  defaults.insert({{"MM_SEG_SIZE", kSharedMemorySegmentWithHead},
                   {"MM_FIFO_SIZE", is_long ? "64" : "32"},
                   {"MM_RX_BUFS_GROW", is_long ? "72" : "40"},
                   {"MM_FIFO_ELEM_SIZE", kQueueEntry},
                   {"MM_FIFO_RELEASE_FACTOR", "0.25"}});
  // With one message a poll, the next receive starts before the next message would have to be
  // stored.
  defaults["MM_FIFO_MAX_POLL"] = "1";
  if (with_cuda) {
    defaults["TLS"] = "sysv,cuda_copy,cuda_ipc";
    // Makes the receiver do the copy, also without NVLink. A sender that did it could still write
    // after a forced close.
    defaults.insert({{"RNDV_SCHEME", "get_zcopy"}, {kIpcReadSetting, "on"}});
    // Halyard's own cache of registrations needs no driver hooks to notice freed memory.
    defaults["RCACHE_ENABLE"] = "n";
  }
  if (!user_setting(settings, "TLS").empty()) defaults["NET_DEVICES"] = "lo";
  return defaults;
}

SettingMap rdma_defaults(const Path& path, const Settings& settings) {
  using namespace std::chrono_literals;
  // A card tries seven more times, each after 4,096 ns times a power of two. With UCX's 1 s, an
  // outage of 8 s would be a death.
  constexpr std::chrono::nanoseconds unit{4096};
  const std::chrono::nanoseconds patience = settings.peer_timeout;
  const auto units = std::bit_ceil(std::clamp<std::uint64_t>(
      static_cast<std::uint64_t>(patience / 7 / unit), 1s / unit, std::uint64_t{1} << 31U));
  SettingMap defaults{{"RC_TIMEOUT", concat(units * unit.count() / 1000, "us")},
                      {"UD_TIMEOUT", concat(std::max(patience / 1s, 30s / 1s), 's')}};
  // The receiver reads a chunk of any size, so the sender need not poll.
  defaults["RNDV_SCHEME"] = "get_zcopy";
  // Told of many peers, UCX prefers DC to a queue pair for each. It must not prefer UD, whose
  // acknowledgements come from software, so that a stopped rank would count as dead.
  if (path.job.ranks != 0) {
    defaults.insert({{"NUM_EPS", concat(path.job.ranks)},
                     {"NUM_PPN", concat(path.job.ranks_on_host)},
                     {"UD_MAX_NUM_EPS", "256"}});
  }
  return defaults;
}

// The safety of put and get rests on these, so the user cannot change them.
SettingMap rma_requirements(Path::Use use, bool with_cuda) {
  // Only RC has a connection to close, and CUDA IPC has no key to revoke.
  SettingMap required{{"TLS", with_cuda ? "rc,cuda_copy" : "rc"},
                      {"PROTO_EMULATION_ENABLE", "n"},
                      {"PROTOS", "^put/rndv,get/rndv"},
                      {"ZCOPY_THRESH", concat(kLeastZeroCopyAccess)}};
  // Either would give a key to more than the region, and for longer.
  if (use == Path::Use::target) required.insert({{"RCACHE_ENABLE", "n"}, {"GVA_ENABLE", "off"}});
  return required;
}

SettingMap network_defaults(const Path& path, const Settings& settings) {
  if (path.only_rdma) return {{"TLS", "^sm,self"}, {"NET_DEVICES", rdma_devices().erase(0, 1)}};
  SettingMap defaults{
      {"TLS", path.loopback ? "tcp" : "^sm,self"},
      {"NET_DEVICES", path.interface + (path.loopback ? "" : rdma_devices())},
      {"TCP_CONN_NB", "y"},     // A port behind a firewall must not block the loop.
      {"TCP_KEEPIDLE", "inf"},  // The connection's own socket detects a lost host.
  };
  if (path.ipv6 && !path.loopback) defaults["TCP_AF_PRIO"] = "inet6,inet";
  if (skips_bridges()) defaults["TCP_BRIDGE_ENABLE"] = "y";
  if (tcp_never_copies(path, settings)) defaults["ZCOPY_THRESH"] = "0";
  // Sets both sizes or neither, because UCX refuses to send larger segments than it receives.
  if (user_setting(settings, "TCP_TX_SEG_SIZE").empty() &&
      user_setting(settings, "TCP_RX_SEG_SIZE").empty()) {
    defaults["TCP_TX_SEG_SIZE"] = defaults["TCP_RX_SEG_SIZE"] = kTcpSegmentWithHead;
  }
  return defaults;
}

// UCX also reads a transport's setting without its prefix, and a family's under a member's.
std::string from_environment(const std::string& name) {
  std::vector<std::string> spellings{name};
  if (name.starts_with("TCP_")) spellings.push_back(name.substr(4));
  if (name.starts_with("MM_")) spellings.push_back("SYSV_" + name.substr(3));
  if (name.starts_with("RC_") || name.starts_with("UD_")) {
    for (const char* driver : {"VERBS_", "MLX5_"})
      spellings.push_back(concat(name.substr(0, 3), driver, name.substr(3)));
  }
  if (name.starts_with("RC_")) spellings.push_back("DC_MLX5_" + name.substr(3));
  for (const std::string& spelling : spellings) {
    if (std::string value = environment("UCX_" + spelling); !value.empty()) return value;
  }
  return {};
}

SettingMap beneath_environment(const SettingMap& wanted) {
  SettingMap applied;
  for (const auto& [name, value] : wanted) {
    if (from_environment(name).empty()) applied[configuration_key(name)] = value;
  }
  return applied;
}

bool may_have_rdma(const Path& path) {
  return !path.is_shared_memory() && !path.loopback && !rdma_devices().empty();
}

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream = text_reader(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

bool lists_any(const std::string& list, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(items_of(list), [&](const std::string& item) {
    return std::ranges::find(names, item) != names.end();
  });
}

// Whether a list of transports leaves in the one that has these names. "^" starts a list of those
// that are left out.
bool allows(const std::string& transports, std::initializer_list<std::string_view> names) {
  if (transports.starts_with('^')) return !lists_any(transports.substr(1), names);
  return transports.empty() || lists_any(transports, {"all"}) || lists_any(transports, names);
}

// UCX reads "\\tcp" and "tcp:aux" as TCP too.
std::string without_tcp(const std::string& transports) {
  if (transports.starts_with('^')) return transports + ",tcp";
  if (lists_any(transports, {"all"})) return "^tcp";
  std::string rest;
  for (const std::string& item : items_of(transports)) {
    if (item.find("tcp") == std::string::npos) rest += (rest.empty() ? "" : ",") + item;
  }
  return rest;
}

}  // namespace

std::string user_setting(const Settings& settings, const std::string& name) {
  if (std::string value = from_environment(name); !value.empty()) return value;
  const auto found = settings.ucx.find(name);
  return found == settings.ucx.end() ? std::string{} : found->second;
}

bool may_be_unknown(const std::string& name) {
  return name == "RC_TIMEOUT" || name == "UD_TIMEOUT" || name == "UD_MAX_NUM_EPS";
}

bool tcp_never_copies(const Path& path, const Settings& settings) {
  // The threshold holds for a whole context, and RDMA would register memory for each small frame.
  return !path.is_shared_memory() && !may_have_rdma(path) &&
         user_setting(settings, "ZCOPY_THRESH").empty();
}

bool polls_without_floats(const Path& path, const Settings& settings) {
  return path.is_shared_memory() && user_setting(settings, "TLS").empty() &&
         user_setting(settings, "KEEPALIVE_INTERVAL").empty();
}

SettingMap settings_for(const Path& path, const Settings& settings, bool with_cuda) {
  SettingMap wanted = settings.ucx;
  wanted.merge(path.is_shared_memory() ? shared_memory_defaults(settings, with_cuda)
                                       : network_defaults(path, settings));
  if (path.only_rdma || may_have_rdma(path)) wanted.merge(rdma_defaults(path, settings));
  wanted.emplace("MAX_EAGER_RAILS", "1");
  // The connection's own socket reports a death sooner, and an idle worker should never wake.
  wanted.emplace("KEEPALIVE_INTERVAL", "inf");
  // The cache needs a lock of UCX's memory hooks, which any thread of the parent may have held.
  if (has_recovered_from_fork() && !may_have_rdma(path)) wanted.emplace("RCACHE_ENABLE", "n");
  // The hooks put Halyard's cache of IPC mappings in the place of UCX's.
  if (with_cuda && hook_cuda_module()) wanted.emplace("CUDA_IPC_CACHE", "n");
  SettingMap applied = beneath_environment(wanted);
  // Whoever reaches UCX's TCP port can write to the process, so no list of the user's opens it.
  if (path.only_rdma || (path.is_shared_memory() && settings.transport != TransportChoice::ucx)) {
    const std::string users = user_setting(settings, "TLS");
    applied["TLS"] = without_tcp(users.empty() ? wanted["TLS"] : users);
  }
  if (path.use == Path::Use::messages) return applied;
  SettingMap required = rma_requirements(path.use, with_cuda);
  required.merge(applied);
  return required;
}

SettingMap settings_for_survey(const Settings& settings) {
  SettingMap wanted = settings.ucx;
  if (skips_bridges()) wanted.emplace("TCP_BRIDGE_ENABLE", "y");
  return beneath_environment(wanted);
}

std::string rdma_devices() {
  namespace fs = std::filesystem;
  std::string list;
  std::error_code absent;
  for (const auto& device : fs::directory_iterator{"/sys/class/infiniband", absent}) {
    for (const auto& port : fs::directory_iterator{device.path() / "ports", absent}) {
      std::string number;
      std::string state;
      file_reader(port.path() / "state") >> number >> state;
      if (state == "DOWN") continue;
      list += concat(',', device.path().filename().string(), ':', port.path().filename().string());
    }
  }
  return list;
}

Transport classify(const std::vector<std::string>& lanes) {
  const auto uses = [&](auto... prefixes) {
    return std::ranges::any_of(
        lanes, [&](const std::string& lane) { return (lane.starts_with(prefixes) || ...); });
  };
  if (uses("sysv/", "posix/")) return Transport::shared_memory;
  if (uses("rc_", "dc_", "ud_", "srd/")) return Transport::rdma;
  return uses("tcp/") ? Transport::tcp : Transport::unknown;
}

bool raises_events(const std::vector<std::string>& lanes) {
  return std::ranges::none_of(lanes,
                              [](const std::string& lane) { return lane.starts_with("srd/"); });
}

bool closing_stops_reads(const std::vector<std::string>& lanes) {
  return !lanes.empty() && std::ranges::all_of(lanes, [](const std::string& lane) {
    return lane.starts_with("rc_") || lane.starts_with("ud_") || lane.starts_with("cuda_copy/");
  });
}

void check_user_settings(const Settings& settings) {
  const std::string rails = user_setting(settings, "MAX_EAGER_RAILS");
  if (!rails.empty() && rails != "1") {
    throw system_error{Error::bad_setting,
                       concat("UCX_MAX_EAGER_RAILS=", rails, " would reorder messages; use 1")};
  }
  // UCX keeps the length of a frame in shared memory in 16 bits, and does not check that it fits.
  const std::string segment = user_setting(settings, "MM_SEG_SIZE");
  std::size_t bytes = 0;
  if (!segment.empty() && ::ucs_str_to_memunits(segment.c_str(), &bytes) == UCS_OK &&
      bytes > UINT16_MAX) {
    throw system_error{Error::bad_setting, concat("UCX_MM_SEG_SIZE=", segment,
                                                  " would damage messages; use less than 64k")};
  }
}

std::string shared_memory_obstacle(const Settings& settings) {
  const std::string tls = user_setting(settings, "TLS");
  const bool allowed =
      allows(tls, {"sm", "shm", "mm", "sysv"}) || allows(tls, {"sm", "shm", "mm", "posix"});
  return allowed ? std::string{} : concat("UCX_TLS=", tls, " excludes it");
}

std::string rdma_obstacle(const Settings& settings) {
  const std::string devices = rdma_devices();
  if (devices.empty()) return "a host has no active RDMA port";
  const auto excludes = [&](const char* setting, auto is_rdma) {
    const std::string list = user_setting(settings, setting);
    const bool allowed = list.empty() || list.starts_with('^') || lists_any(list, {"all"}) ||
                         std::ranges::any_of(items_of(list), is_rdma);
    return allowed ? std::string{} : concat("UCX_", setting, '=', list, " excludes it");
  };
  std::string by_transport = excludes("TLS", [](const std::string& name) {
    return name == "ib" || classify({name + '_'}) == Transport::rdma || name == "srd";
  });
  if (!by_transport.empty()) return by_transport;
  return excludes("NET_DEVICES", [&](const std::string& name) {
    return devices.find(',' + name) != std::string::npos;
  });
}

bool has_reliable_connections(const std::string& lanes) {
  return lanes.find("rc_") != std::string::npos || lanes.find("dc_") != std::string::npos;
}

std::string rma_obstacle(const std::string& lanes) {
  if (!can_refuse_emulation()) return "this UCX is older than 1.21";
  return has_reliable_connections(lanes) ? "" : "the card has no reliable connections";
}

bool allows_tcp(const Settings& settings) { return allows(user_setting(settings, "TLS"), {"tcp"}); }

protocol::Link::Sizes sizes_for(Transport transport, const Settings& settings) {
  protocol::Link::Sizes sizes{.eager_threshold = kRdmaEager,
                              .copied_chunk = kRdmaChunk,
                              .least_zero_copy = 32 * kKiB,
                              .most_zero_copy = 4096 * kKiB,
                              .largest_batched = 256,
                              // Batches are small, so that the receiver can start early.
                              .batch_messages = 20,
                              .batch_bytes = 2 * kKiB,
                              .least_direct = 16 * kKiB,
                              .most_direct = 256 * kKiB * kKiB,
                              .least_split = 64 * kKiB};
  if (transport == Transport::shared_memory) {
    sizes.eager_threshold = kSharedMemoryEager;
    sizes.copied_chunk = kSharedMemorySegment;
    sizes.largest_inline = protocol::Link::kLargestInline;
    sizes.least_mapped = 16 * kKiB;
    // Each single copy holds up the receiver's loop, and costs one round trip.
    sizes.most_mapped = 1024 * kKiB;
    // Without hardware to do the copy, UCX's rendezvous is a pipeline of segments like ours, but it
    // costs one more round trip and cannot give the user's memory back.
    if (user_setting(settings, "RNDV_THRESH").empty() &&
        user_setting(settings, "RNDV_SCHEME").empty()) {
      sizes.least_zero_copy = SIZE_MAX;
    }
  } else if (transport == Transport::tcp) {
    sizes.eager_threshold = sizes.copied_chunk = kTcpSegment;
    sizes.largest_inline = 0;
    // On TCP, only a forced close gets the memory of a zero-copy send back; see `Link::close`.
    sizes.least_zero_copy = sizes.least_direct = SIZE_MAX;
    // Large batches save system calls.
    sizes.largest_batched = 2 * kKiB;
    sizes.batch_messages = 1024;
    sizes.batch_bytes = 64 * kKiB;
  }
  sizes.eager_threshold = settings.eager_threshold.value_or(sizes.eager_threshold);
  return sizes;
}

}  // namespace halyard::ucx
