#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <halyard/core/timeout.hpp>
#include <halyard/memory/queue.hpp>
#include <halyard/memory/view.hpp>
#include <halyard/protocol/message_info.hpp>
#include <optional>
#include <string_view>

namespace halyard {

/// Names a region to any peer of its workers, or a grant to its one peer. It is plain data with a
/// version: send it, gather it or store it as it is.
struct RegionHandle {
  std::array<std::byte, 32> bytes{};

  bool operator==(const RegionHandle&) const = default;
};

/// A run of bytes in a region.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] bool lies_within(std::uint64_t total) const {
    return offset <= total && size <= total - offset;
  }
  bool operator==(const Extent&) const = default;
};

/// Local memory to write, and the byte offset in the region that it goes to.
struct WriteBlock {
  std::uint64_t offset = 0;
  ConstView data{};
};

/// Local memory to fill, and the byte offset in the region that it comes from.
struct ReadBlock {
  std::uint64_t offset = 0;
  MutableView data{};
};

enum class TransferPath : std::uint8_t {
  /// The initiator maps the region and copies the data itself. The owner need not poll.
  mapped,
  /// The owner checks each access, and UCX moves large blocks by CUDA IPC or RDMA.
  direct,
  /// The owner checks each access, and copies the blocks from or into messages.
  messages,
  /// RDMA writes and reads, which the owner's card checks and serves. The owner need not poll.
  rdma,
};

constexpr std::string_view to_string(TransferPath path) {
  if (path == TransferPath::mapped) return "mapped";
  if (path == TransferPath::rdma) return "rdma";
  return path == TransferPath::direct ? "direct" : "messages";
}

/// An ordinary message to the region's owner, which is sent when all blocks have landed.
struct TransferNotification {
  MessageId id = 0;
  /// It must stay valid and unchanged until the operation completes.
  ConstView data{};
};

struct TransferOptions {
  std::optional<TransferNotification> notify{};
  Timeout timeout{};
  QueueRef queue{};
};

struct OpenRegionOptions {
  /// The path to use. By default it is the fastest available.
  std::optional<TransferPath> path{};
  Timeout timeout{};
};

struct RegionOptions {
  /// Only a `shared` region can be mapped by peers on this host.
  MemoryKind kind = MemoryKind::shared;
  bool read_only = false;
};

struct GrantOptions {
  /// A grant of a read-only region is read-only in any case.
  bool read_only = false;
};

}  // namespace halyard
