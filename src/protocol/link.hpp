#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <halyard/memory/view.hpp>
#include <optional>
#include <span>
#include <vector>

#include "memory/piece_cursor.hpp"

namespace halyard::protocol {

/// A frame that the link copies out in parts. It owns its head, and points to the user's payload.
class OutgoingFrame {
 public:
  /// Starts a new frame and returns where its head goes.
  std::byte* reset(std::size_t head_size, PieceCursor<ConstView> payload, std::size_t payload_size);

  [[nodiscard]] Bytes head() const { return Bytes{storage_}.first(head_size_); }
  [[nodiscard]] std::size_t size() const { return head_size_ + payload_size_; }

  void copy_out(std::size_t offset, std::span<std::byte> to);

  /// Calls `visit` with each contiguous part from `offset` on, until it returns false.
  template <class Visitor>
  void visit_from(std::size_t offset, Visitor visit) {
    if (offset < head_size_ && !visit(head().subspan(offset))) return;
    seek(std::max(offset, head_size_) - head_size_);
    PieceCursor<ConstView> cursor = position_;
    for (std::size_t left = payload_size_ - position_offset_; left != 0;) {
      const Bytes part = cursor.peek().subview(0, left).as_span();
      if (!visit(part)) return;
      cursor.skip(part.size());
      left -= part.size();
    }
  }

  /// Takes a copy of the payload, so that the user's memory is no longer needed.
  void detach_payload();

  AdaptiveCopy& adaptive_copy() { return adaptive_copy_; }

 private:
  void seek(std::size_t offset_in_payload);

  std::vector<std::byte> storage_;
  std::size_t head_size_ = 0;
  std::size_t payload_size_ = 0;
  PieceCursor<ConstView> payload_;
  PieceCursor<ConstView> position_;  // Kept between parts, so that many pieces cost linear time.
  std::size_t position_offset_ = 0;
  AdaptiveCopy adaptive_copy_;
};

/// What is left of a chunk that a link reads from a stream, and passes on as it comes.
struct ChunkRest {
  Bytes head;
  /// How many bytes of its payload have been passed on, and how many remain.
  std::size_t done = 0;
  std::size_t left = 0;
};

/// Receives a link's frames and events. These functions must not send through the link.
class FrameSink {
 public:
  virtual void on_frame(Bytes frame) = 0;

  /// Where the rest of the chunk belongs, if the link may read it straight there. The answer holds
  /// only until the link returns to the loop, so that a receive can be cancelled between two reads.
  virtual std::optional<PieceCursor<MutableView>> place_of(const ChunkRest& chunk) = 0;
  /// The next `size` bytes of the chunk are at `bytes`, or in their place if that is null.
  virtual void on_chunk_part(const ChunkRest& chunk, const std::byte* bytes, std::size_t size) = 0;

  /// The head of a zero-copy chunk has come. False refuses it. Otherwise the sink passes `chunk` to
  /// `Link::land`, now or later, or else later to `Link::drop`.
  virtual bool on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) = 0;
  /// The link no longer writes to a landing's places. `size` is zero if the link has been closed.
  virtual void on_landing_ended(void* landing, std::size_t size) = 0;
  /// The link no longer reads the memory of a `Link::send_zero_copy`. It `was_taken` if the peer
  /// has landed or dropped it, and not if the peer has refused it or the link has failed.
  virtual void on_zero_copy_ended(void* send, bool was_taken) = 0;

  virtual void on_link_ready() = 0;
  /// Whether frames have passed both ways.
  [[nodiscard]] virtual bool established() const = 0;

 protected:
  ~FrameSink() = default;
};

/// Carries a channel's frames reliably and in order.
///
/// When `send` returns false, the link is still working on that frame. It gets no other but
/// zero-copy chunks, and the frame stays valid, until it calls `FrameSink::on_link_ready`.
class Link {
 public:
  /// The default of `Sizes::largest_inline`, and its bound unless the link has a `place_for`
  /// frames.
  static constexpr std::size_t kSmallFrameSize = 92;
  static constexpr std::size_t kLargestInline = 2076;

  using SmallFrame = std::array<std::byte, kLargestInline>;

  struct Sizes {
    std::size_t eager_threshold = 0;
    /// The payload of a chunk that goes by `send`.
    std::size_t copied_chunk = 0;
    /// The shortest contiguous run that goes by `send_zero_copy`, and the largest such chunk.
    std::size_t least_zero_copy = 0;
    std::size_t most_zero_copy = 0;
    /// The largest message that joins a batch, and the most messages and bytes in one.
    std::size_t largest_batched = 0;
    std::size_t batch_messages = 0;
    std::size_t batch_bytes = 0;
    /// The same pair of bounds for what the link moves directly into a device, and for what a
    /// receiver copies out of the sender's shared buffer.
    std::size_t least_direct = SIZE_MAX;
    std::size_t most_direct = 0;
    std::size_t least_mapped = SIZE_MAX;
    std::size_t most_mapped = 0;
    /// From this size on, a receiver asks the sender to do part of a copy out of a shared buffer.
    std::size_t least_split = SIZE_MAX;
    /// The largest message frame that `try_send` is offered.
    std::size_t largest_inline = kSmallFrameSize;
    /// A tagged message above the first size and up to the second is pushed if there is room: its
    /// chunks follow its announcement at once, so the receiver copies one while the next is
    /// written.
    std::size_t least_pushed = SIZE_MAX;
    std::size_t most_pushed = 0;
    /// The shortest contiguous run that a receiver may have the kernel copy from the sender.
    std::size_t least_by_kernel = SIZE_MAX;
    /// True on at most one side; see `PayloadIo::follow`.
    bool follows_copy_choice = false;
    /// Whether the peer can read no host memory of a zero-copy send once this side has closed.
    bool closing_stops_reads = false;
    /// Whether a zero-copy chunk between registered memory needs no poll of its sender.
    bool reads_alone = false;
  };

  [[nodiscard]] const Sizes& sizes() const { return sizes_; }

  /// Where to write a frame for `try_send`, which must follow. Null if that would fail.
  virtual std::byte* place_for(std::size_t /*size*/, SmallFrame& spare) { return spare.data(); }

  /// Whether that many frames, of that size in all, would each be sent at once.
  virtual bool has_room_for(std::size_t /*frames*/, std::size_t /*bytes*/) { return false; }

  /// Sends the frame now, or does nothing and returns false.
  virtual bool try_send(Bytes frame) = 0;

  virtual bool send(OutgoingFrame& frame) = 0;

  // The next three are for a link whose sizes allow zero-copy sends. They never call the sink.

  /// Sends a chunk straight from the user's memory, which cannot be taken back. It follows the
  /// earlier frames, and holds up no later one. The arguments stay valid until
  /// `FrameSink::on_zero_copy_ended` gets `send`.
  virtual void send_zero_copy(Bytes /*head*/, ConstView /*payload*/, void* /*send*/) {}
  /// Writes a chunk of the peer's into `places`, and then passes `landing` to the sink.
  virtual void land(void* /*chunk*/, std::span<const MutableView> /*places*/, void* /*landing*/) {}
  virtual void drop(void* /*chunk*/) {}

  /// For a link that `reads_alone`: whether its card can have this host memory.
  virtual bool can_register(ConstView /*on_host*/) { return true; }

  /// A `first_source` must not lie where the link has sent another allocation from.
  enum class Use : std::uint8_t { source, first_source, target };

  /// Comes before the announcement of a payload that could go from device to device.
  virtual void expect_device_payload() {}
  /// Whether the link can send from this device memory, or receive into it, without staging.
  virtual bool can_reach(ConstView on_device, Use use) = 0;
  /// Whether the link has found that it stages what it was thought to reach.
  virtual bool has_staged() { return false; }

  /// For a link that has `least_by_kernel`: whether the peer's process id is still its own.
  virtual bool is_peer_alive() { return false; }

  /// Asks for a later call of `Channel::pump`, outside the link's callbacks.
  virtual void request_pump() = 0;
  /// Asks that this call come before the next frame does. That only affects speed.
  virtual void pause_reading() {}

 protected:
  ~Link() = default;

  Sizes sizes_;
};

}  // namespace halyard::protocol
