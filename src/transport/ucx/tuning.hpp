#pragma once

#include <compare>
#include <cstdint>
#include <halyard/core/settings.hpp>
#include <halyard/core/transport.hpp>
#include <map>
#include <string>
#include <vector>

#include "protocol/link.hpp"

// What Halyard asks of UCX, and how the user's settings override it.
namespace halyard::ucx {

/// Zero outside a job.
struct JobSize {
  std::size_t ranks = 0;
  std::size_t ranks_on_host = 0;

  auto operator<=>(const JobSize&) const = default;
};

/// The devices that a UCX context uses, which are fixed once it is made.
struct Path {
  /// Put and get have contexts of their own. A key can be revoked only where UCX caches no
  /// registration, and an access with a revoked key breaks its endpoint.
  enum class Use : std::uint8_t { messages, initiator, target };

  /// The network interface for UCX's TCP, or empty for shared memory or RDMA alone.
  std::string interface{};
  bool loopback = false;
  bool ipv6 = false;
  bool only_rdma = false;
  /// Set only for a network, where it decides between UCX's RDMA transports.
  JobSize job{};
  Use use = Use::messages;

  [[nodiscard]] bool is_shared_memory() const { return interface.empty() && !only_rdma; }
  /// Only TCP takes a system call for each poll, so only that is polled less often than the rest.
  [[nodiscard]] bool is_slow_to_poll() const { return !interface.empty(); }
  auto operator<=>(const Path&) const = default;
};

inline Path rma_path(Path::Use use) { return {.only_rdma = true, .use = use}; }

/// UCX copies a smaller put or get through its own buffers, and needs no registration for it.
inline constexpr std::size_t kLeastZeroCopyAccess = 8192;

using SettingMap = std::map<std::string, std::string>;

/// The user's value for a UCX setting, from the environment or else from `settings`. May be empty.
std::string user_setting(const Settings& settings, const std::string& name);

/// Whether it is one of Halyard's defaults for a transport that UCX may have been built without.
bool may_be_unknown(const std::string& name);

/// Whether UCX is told to write TCP frames straight from their memory. Only such a send completes
/// when the kernel has all of it; a copied one may leave its end in UCX, until the next poll.
bool tcp_never_copies(const Path& path, const Settings& settings);

/// Whether UCX does no floating-point arithmetic for eager frames between connected endpoints.
/// Timers and the network transports' own handshakes do some at any time.
bool polls_without_floats(const Path& path, const Settings& settings);

/// A setting that UCX knows only if it has loaded its CUDA module.
inline constexpr const char* kIpcReadSetting = "CUDA_IPC_ENABLE_GET_ZCOPY";

/// The settings to apply on top of the environment, spelled as this UCX release wants them.
/// `with_cuda` also hooks UCX's CUDA module, because one setting depends on whether that works.
SettingMap settings_for(const Path& path, const Settings& settings, bool with_cuda);

/// Like `settings_for`, for a context that only lists the devices that a connection could use.
SettingMap settings_for_survey(const Settings& settings);

/// The host's RDMA ports that are not down, each after a comma: ",mlx5_0:1,mlx5_1:1".
std::string rdma_devices();

/// Returns the fastest transport among "transport/device" lanes. The others only help to set it up.
Transport classify(const std::vector<std::string>& lanes);

/// Whether an arrival on each of the lanes wakes a sleeping worker. That of AWS's EFA does not,
/// although UCX arms it without complaint.
bool raises_events(const std::vector<std::string>& lanes);

/// Whether the peer can read no more of this process's memory once the endpoint is closed. So it is
/// with a queue pair for each peer, and on UD, which has no reads. DC's target stays open.
bool closing_stops_reads(const std::vector<std::string>& lanes);

/// Throws `bad_setting` for a UCX setting under which Halyard cannot keep its guarantees.
void check_user_settings(const Settings& settings);

/// Why the settings rule shared memory out, or empty if they do not.
std::string shared_memory_obstacle(const Settings& settings);

/// The same for RDMA, also if the host has no active port.
std::string rdma_obstacle(const Settings& settings);

/// Whether a list of lanes has RC or DC, which can read and write a peer's memory.
bool has_reliable_connections(const std::string& lanes);

/// Why there can be no put and get to a peer whose messages have these lanes, or empty.
std::string rma_obstacle(const std::string& lanes);

/// Whether the user's list of UCX transports leaves TCP in.
bool allows_tcp(const Settings& settings);

protocol::Link::Sizes sizes_for(Transport transport, const Settings& settings);

}  // namespace halyard::ucx
