#pragma once

#include <chrono>
#include <cstdint>
#include <halyard/core/export.hpp>
#include <map>
#include <optional>
#include <string>

namespace halyard {

/// What carries messages between the ranks of a host, and between peers that have only TCP.
enum class TransportChoice : std::uint8_t {
  /// A queue for each pair of ranks, and the connection's own authenticated socket.
  automatic,
  /// UCX. Its TCP is used if both peers choose it, and whoever can reach that port can write to the
  /// process.
  ucx,
};

/// A runtime's settings. Each but `ucx` has an environment variable: `HALYARD_` and its name in
/// capitals.
struct HALYARD_API Settings {
  /// How many bytes of unconsumed messages one peer may store here. At least 64 KiB.
  std::uint64_t credit_bytes = std::uint64_t{4} << 20U;

  /// The largest payload that `Protocol::automatic` sends eagerly. If it is unset, each transport
  /// has its own default.
  std::optional<std::uint64_t> eager_threshold{};

  /// How many peers of one worker get shared memory. Further ones use TCP. The ranks of a job do
  /// not count toward the limit, but 0 turns shared memory off for them too. It also limits the
  /// ranks to which one has CUDA IPC.
  std::uint64_t shared_memory_peers = 64;

  /// How long an idle worker polls before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds{100};

  /// The bound on a connect that has no timeout of its own.
  std::chrono::nanoseconds connect_timeout = std::chrono::seconds{10};

  /// How long a peer's host may be silent before the peer counts as lost. At least 2 s.
  std::chrono::nanoseconds peer_timeout = std::chrono::seconds{30};

  /// How long the payload of a cancelled operation may make no progress before it is cut off.
  std::chrono::nanoseconds cancel_grace = std::chrono::seconds{1};

  /// The bound on a join that has no timeout of its own.
  std::chrono::nanoseconds join_timeout = std::chrono::minutes{5};

  /// Whether ranks on one host run collectives through a shared segment, and not by messages.
  /// It holds only if all ranks of the host agree.
  bool shared_memory_collectives = true;

  /// UCX settings without their prefix, such as {"TLS", "tcp,self"}. They win over Halyard's
  /// defaults, and `UCX_*` environment variables win over them.
  std::map<std::string, std::string> ucx{};
  /// How many bytes of unconsumed messages all peers of one worker, including departed ones, may
  /// store together. It counts as at least four times `credit_bytes`.
  std::uint64_t worker_credit_bytes = std::uint64_t{256} << 20U;

  /// Whether TCP between hosts is encrypted. It is unless both peers turn this off. The key is
  /// proved either way.
  bool encryption = true;

  TransportChoice transport = TransportChoice::automatic;

  /// A file for a timeline of each worker's operations, in the JSON that Perfetto opens. Processes
  /// that run at the same time share it. If it is empty, nothing is traced.
  std::string trace{};

  /// The defaults with the environment applied. Throws `Error::bad_setting`.
  static Settings from_environment();
};

}  // namespace halyard
