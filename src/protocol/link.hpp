#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <vector>

#include "memory/piece_cursor.hpp"

namespace halyard::protocol {

/// A frame that the link copies out in parts: a head that it owns and the user's payload.
class OutgoingFrame {
 public:
  /// Starts a new frame and returns where its head goes.
  std::byte* reset(std::size_t head_size, PieceCursor<ConstView> payload, std::size_t payload_size);

  [[nodiscard]] Bytes head() const { return Bytes{storage_}.first(head_size_); }
  [[nodiscard]] std::size_t size() const { return head_size_ + payload_size_; }

  void copy_out(std::size_t offset, std::span<std::byte> to);

  /// Takes a copy of the payload, so that the user's memory is no longer needed.
  void detach_payload();

 private:
  std::vector<std::byte> storage_;
  std::size_t head_size_ = 0;
  std::size_t payload_size_ = 0;
  PieceCursor<ConstView> payload_;
  PieceCursor<ConstView> position_;  // Kept between parts, so that many pieces cost linear time.
  std::size_t position_offset_ = 0;
  HandOver hand_over_;
};

/// Carries a channel's frames reliably and in order.
///
/// When `send` or `lend` returns false the link is still working on that frame: it gets no other,
/// and the arguments stay valid, until it calls `Channel::on_link_ready`.
class Link {
 public:
  /// Bounds for `Sizes::largest_at_once`.
  static constexpr std::size_t kSmallFrameSize = 92;
  static constexpr std::size_t kMostAtOnce = 2076;

  struct Sizes {
    std::size_t eager_threshold = 0;
    /// The payload of a chunk that goes by `send`.
    std::size_t copied_chunk = 0;
    /// A contiguous run of at least `least_lent` bytes goes by `lend`, `most_lent` at a time.
    std::size_t least_lent = 0;
    std::size_t most_lent = 0;
    /// The largest message that joins a batch, and the most messages and bytes in one.
    std::size_t largest_batched = 0;
    std::size_t batch_messages = 0;
    std::size_t batch_bytes = 0;
    /// Such bounds for what the link moves into a device, and for what a receiver copies out of a
    /// shared arena.
    std::size_t least_direct = SIZE_MAX;
    std::size_t most_direct = 0;
    std::size_t least_mapped = SIZE_MAX;
    std::size_t most_mapped = 0;
    /// From this size on, a receiver asks the sender to help with such a copy.
    std::size_t least_split = SIZE_MAX;
    /// The largest message frame that `try_send` is offered.
    std::size_t largest_at_once = kSmallFrameSize;
  };

  /// Sends the frame now, or does nothing and returns false.
  virtual bool try_send(Bytes frame) = 0;

  virtual bool send(OutgoingFrame& frame) = 0;

  /// Sends a chunk straight from the user's memory, which cannot be taken back.
  virtual bool lend(Bytes head, ConstView payload) = 0;

  /// Whether it can lend this device memory, and land a chunk in it.
  virtual bool can_reach(ConstView on_device) = 0;

  /// Asks for a call of `Channel::pump`, outside the transport's callbacks.
  virtual void request_pump() = 0;

 protected:
  ~Link() = default;
};

}  // namespace halyard::protocol
