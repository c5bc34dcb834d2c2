#pragma once

#include <map>

#include "protocol/payload_io.hpp"
#include "transport/copy_choice.hpp"
#include "transport/peer_memory.hpp"

namespace halyard::transport {

/// Moves one channel's payloads through devices and shared buffers.
class Payloads final : public protocol::PayloadIo {
 public:
  std::unique_ptr<protocol::PayloadStream> open_stream(const Pulled& payload,
                                                       protocol::Outbox& outbox,
                                                       Counters& counters) override;
  std::unique_ptr<protocol::ReceiveStaging> open_staging(std::uint64_t size) override;
  bool keeps_mappings() override;
  Buffer allocate_near(ConstView neighbour, std::size_t size, bool is_for_link) override;
  void copy(std::span<const MutableView> to, std::span<const ConstView> from,
            std::size_t size) override;
  Buffer download(std::span<const ConstView> pieces, std::size_t size) override;

  bool begin_pull(std::uint64_t size, std::uint64_t received) override;
  void end_pull(bool by_kernel, std::uint64_t size, std::uint64_t received) override;
  void follow(bool by_kernel, std::uint64_t size) override { choices_.of(size).follow(by_kernel); }
  Read read(const protocol::SingleCopy& copy, PieceCursor<MutableView> to,
            protocol::ReceiveStaging* staging) override;
  bool use_ticket(const protocol::SingleCopy& copy) override {
    return peer_.use_ticket(copy.key.arena, copy.ticket);
  }
  std::optional<Share> split(std::uint64_t serial, const protocol::SingleCopy& copy,
                             MutableView to) override;
  bool write(const ArenaKey& pages, Bytes share) override;
  void read_own_parts() override;
  std::size_t join(std::uint64_t serial, bool helped) override;
  void drop(std::uint64_t serial, bool sender_may_write) override;
  void forget(std::uint64_t serial) override;
  void unmap() override { peer_.clear(); }

 private:
  struct Split {
    protocol::SingleCopy copy;
    std::byte* to = nullptr;
    std::size_t share_start = 0;
    std::size_t share_size = 0;
    SharedArena::Place share;
    bool share_key_is_invalid = false;
    /// Whether the key stayed valid while the receiver copied its part. Null until it has copied.
    std::optional<bool> intact{};
  };

  struct Dropped {
    std::weak_ptr<SharedArena> arena;
    std::size_t offset = 0;
    std::int32_t writer = 0;
  };

  bool read_own_part(Split& split);
  Read read_by_kernel(const ArenaKey& key, PieceCursor<MutableView> to);

  std::map<std::uint64_t, Split> splits_;
  std::map<std::uint64_t, Dropped> dropped_;
  PeerMemory peer_{SharedSegment::Permission::read_write};
  AdaptiveCopy adaptive_copy_;
  CopyChoices choices_;
  bool kernel_has_refused_ = false;
  std::size_t pulls_ = 0;
  /// When a pull last ended, or began with no other under way, and the bytes received until then.
  std::chrono::steady_clock::time_point pulling_since_;
  std::uint64_t received_before_ = 0;
  /// Holds the tickets of what the peer copies through the kernel.
  std::shared_ptr<SharedArena> tickets_;
  /// The device memory through which streams send what the link may not read itself.
  std::weak_ptr<Buffer> last_relay_;
};

}  // namespace halyard::transport
