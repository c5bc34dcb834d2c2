#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// What the leader of the calls test and its servers and clients tell each other.
namespace bench::calls {

// The ways to make a call.
inline constexpr std::string_view kHalyardTcp = "tcp";
inline constexpr std::string_view kHalyardDefault = "default";
inline constexpr std::string_view kGrpcAsync = "grpc_async";
inline constexpr std::string_view kGrpcCallback = "grpc_cb";

/// The first order to a process. A server answers with its address, and clients once they are warm.
struct Part {
  std::string way{};
  /// Of the server. Empty in the server's own part.
  std::string address{};
  std::size_t clients = 0;
  std::size_t bytes = 0;
  /// Of each side.
  std::size_t threads = 0;
  bool binds = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Part, way, address, clients, bytes, threads, binds)

/// Clients answer with their calls per second.
inline constexpr std::string_view kTakeTurn = "turn";
/// Clients answer with a `Summary`, and a server with its `peak_mib`.
inline constexpr std::string_view kSummarise = "summarise";

/// Of all turns together.
struct Summary {
  double median_us = 0;
  double p99_us = 0;
  double longest_us = 0;
  /// The calls of the client that made the fewest, divided by the mean. A starved client makes few
  /// calls, so the percentiles would hide it.
  double least_share = 0;
  std::size_t shared_memory_clients = 0;
  /// The process's largest resident memory.
  double peak_mib = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, median_us, p99_us, longest_us, least_share,
                                   shared_memory_clients, peak_mib)

}  // namespace bench::calls
