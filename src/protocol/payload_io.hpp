#pragma once

#include <halyard/core/counters.hpp>
#include <halyard/memory/buffer.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "protocol/outbox.hpp"

// Everything that a channel does with payloads beyond copying this process's host memory. The
// transport implements it, so that the protocol waits for no device and maps no peer's memory.
namespace halyard::protocol {

/// Sends a pulled payload in the best way for the memory at its two ends. Destroying it revokes a
/// key that the receiver still has.
class PayloadStream {
 public:
  virtual ~PayloadStream() = default;

  /// `relayed`: a zero-copy chunk from memory that a connection's streams share.
  enum class Next : std::uint8_t { frame, zero_copy, relayed };
  [[nodiscard]] virtual Next next() const = 0;

  struct ZeroCopy {
    ConstView run;
    /// Null if `run` is the user's memory, and otherwise its owner.
    std::shared_ptr<void> relay;
  };

  // These two throw if a device fails, and have then done nothing.
  /// Sends the next chunk and returns its size, or offers a single copy and returns zero. The
  /// stream's zero-copy chunks must have ended.
  virtual std::size_t send_next(std::uint64_t serial) = 0;
  /// Takes the next chunk if that is no `frame`, for the caller to send.
  virtual ZeroCopy take_next() = 0;

  [[nodiscard]] virtual bool is_finished() const = 0;
  /// Whether the link may be moving some of it straight between the users' memory.
  [[nodiscard]] virtual bool uses_zero_copy() const = 0;

  [[nodiscard]] virtual bool awaits_single_copy() const = 0;
  /// Returns part of the bytes offered for a single copy, cut short where they end. `offset` counts
  /// from the start of the payload.
  virtual ConstView part_of_single_copy(std::uint64_t offset, std::uint64_t size) = 0;
  /// Returns how many bytes the receiver has taken. What it declines goes in chunks instead.
  virtual std::size_t end_single_copy(bool taken) = 0;
  /// Keeps the receiver from finishing. False if it has made the last single copy already, and has
  /// yet to say so.
  virtual bool revoke() = 0;
};

/// Writes a payload into pieces of which some are on a device. After an error it drops the rest, so
/// that the connection carries on. Once it is destroyed, none of its copies writes to the pieces.
class ReceiveStaging {
 public:
  virtual ~ReceiveStaging() = default;

  virtual void write(PieceCursor<MutableView>& to, Bytes payload) = 0;
  /// Waits until all bytes so far are in the pieces.
  virtual void settle() = 0;
  virtual error_code finish(Counters& counters) = 0;

  /// The ranges of the payload that the link may write by itself, in ascending order.
  std::vector<Target> targets;
};

class PayloadIo {
 public:
  struct Pulled {
    /// They must outlive the stream.
    std::span<const ConstView> pieces;
    /// Other threads may write to the pieces meanwhile.
    bool may_change = false;
    /// Null if the receiver has only host memory.
    const std::vector<Target>* targets = nullptr;
    bool by_kernel = false;
    /// See `kKeepsMappings`.
    bool keeps_mappings = false;
    /// See `Outbox::allows_zero_copy`.
    bool allows_zero_copy = true;
  };
  virtual std::unique_ptr<PayloadStream> open_stream(const Pulled& payload, Outbox& outbox,
                                                     Counters& counters) = 0;
  virtual std::unique_ptr<ReceiveStaging> open_staging(std::uint64_t size) = 0;

  /// See `kKeepsMappings`.
  virtual bool keeps_mappings() = 0;

  // The next three throw `out_of_memory` or `device_failure`.

  /// Allocates on the device of `neighbour` if that is device memory, and otherwise on the host.
  /// `is_for_link`: the link may write to it by itself.
  virtual Buffer allocate_near(ConstView neighbour, std::size_t size, bool is_for_link) = 0;
  /// Copies the first `size` bytes of one list into another. The pieces may be of any kinds.
  virtual void copy(std::span<const MutableView> to, std::span<const ConstView> from,
                    std::size_t size) = 0;
  /// Gathers pieces into pinned memory, which lasts as long as the result.
  virtual Buffer download(std::span<const ConstView> pieces, std::size_t size) = 0;

  // Single copies: the receiver reads the sender's shared buffer through a key. If the target is
  // shared too, the copy is split and the sender writes some pages, because two cores are faster.

  /// Whether a pull should ask for a single copy by the kernel. `end_pull` must follow, with the
  /// size if the whole payload has arrived, and otherwise with zero. `received` counts all bytes so
  /// far.
  virtual bool begin_pull(std::uint64_t size, std::uint64_t received) = 0;
  virtual void end_pull(bool by_kernel, std::uint64_t size, std::uint64_t received) = 0;
  /// Makes the next few pulls of about that size ask as one of the peer's has. Two copies seem
  /// cheap to a receiver, because the sender makes one. So where both sides send, one side must
  /// choose for both, and then its times have the whole cost.
  virtual void follow(bool by_kernel, std::uint64_t size) = 0;

  /// `spoilt`: the key was revoked during the copy, so `to` has bytes that may be wrong.
  enum class Read : std::uint8_t { done, refused, spoilt };
  /// Copies the key's bytes to `to`, through `staging` unless that is null.
  virtual Read read(const SingleCopy& copy, PieceCursor<MutableView> to,
                    ReceiveStaging* staging) = 0;

  /// After the copy. False if the sender has taken its offer back.
  virtual bool use_ticket(const SingleCopy& copy) = 0;

  /// The pages that the sender is asked to write, and where they start within its bytes.
  struct Share {
    std::uint64_t start = 0;
    ArenaKey pages;
  };
  /// Starts a split, which `serial` names from then on. Null unless the sender can map `to`.
  virtual std::optional<Share> split(std::uint64_t serial, const SingleCopy& copy,
                                     MutableView to) = 0;
  /// Writes the sender's share of a split. False if it could not.
  virtual bool write(const ArenaKey& pages, Bytes share) = 0;
  /// Copies the receiver's part of each split that has been started.
  virtual void read_own_parts() = 0;
  /// Ends a split after the sender's answer. Returns the whole size, or zero if the copy failed.
  virtual std::size_t join(std::uint64_t serial, bool helped) = 0;
  /// Gives a split up. Once this returns, neither side's copy writes to the target.
  virtual void drop(std::uint64_t serial, bool sender_may_write) = 0;
  /// Records that the sender has stopped writing for a split that was dropped.
  virtual void forget(std::uint64_t serial) = 0;
  /// Unmaps the peer's shared buffers.
  virtual void unmap() = 0;

  /// Returns `size` bytes of host memory that start with the first `count` bytes of the pieces.
  template <class View>
  Buffer copy_of_start(std::span<const View> pieces, std::size_t count, std::size_t size) {
    Buffer whole{MemoryKind::host, size};
    const MutableView to = whole;
    copy({&to, 1}, std::vector<ConstView>(pieces.begin(), pieces.end()), count);
    return whole;
  }

 protected:
  ~PayloadIo() = default;
};

}  // namespace halyard::protocol
