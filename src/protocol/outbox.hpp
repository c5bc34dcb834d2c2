#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "protocol/frame.hpp"
#include "protocol/link.hpp"

namespace halyard::protocol {

/// Encodes frames and passes them to the link one at a time, so that everything not yet sent can
/// still be cancelled. A function that sends needs `!busy()`, and may leave the outbox busy.
class Outbox {
 public:
  Outbox(Link& link, std::uint64_t peer_token, bool must_stay_open)
      : link_{link}, token_{peer_token}, must_stay_open_{must_stay_open} {}

  Link& link() { return link_; }
  [[nodiscard]] const Link::Sizes& sizes() const { return link_.sizes(); }
  [[nodiscard]] std::uint64_t token() const { return token_; }

  [[nodiscard]] bool busy() const { return has_frame_in_link_ || muted_; }
  [[nodiscard]] bool is_muted() const { return muted_; }
  /// The link has yet to take the last frame.
  [[nodiscard]] bool has_frame_in_link() const { return has_frame_in_link_; }
  [[nodiscard]] std::size_t queued_controls() const { return controls_.size(); }
  [[nodiscard]] bool empty() const { return !busy() && controls_.empty(); }

  AdaptiveCopy& adaptive_copy() { return frame_.adaptive_copy(); }
  void request_pump() { link_.request_pump(); }

  void on_link_ready() { has_frame_in_link_ = false; }

  /// Whether the link may move an operation's memory by itself. If the peer then stops, only
  /// closing the link gets that memory back, which a cancellation may not always do.
  [[nodiscard]] bool allows_zero_copy(bool is_cancellable) const {
    return !must_stay_open_ || !is_cancellable;
  }

  /// Queues a control frame. Safe inside the link's callbacks.
  void post(FrameKind kind, std::uint64_t value = 0, MessageId id = 0, std::uint8_t flags = 0);

  void post_pull_into(std::uint64_t serial, std::span<const Target> targets,
                      std::uint8_t flags = 0);
  /// Asks the sender to write the payload from `offset` on into `pages`.
  void post_help(std::uint64_t serial, std::uint64_t offset, const ArenaKey& pages);

  /// The link is gone: drops queued and later control frames.
  void shut();
  /// The peer reads no more frames, so every send waits until the channel ends.
  void mute() { muted_ = true; }

  /// Sends queued control frames until the link is busy.
  void send_controls() {
    if (!controls_.empty()) send_queued_controls();
  }

  /// The frame ends with `size` bytes from `payload`.
  void send_message(const MessageOutline& message, std::span<const ConstView> payload,
                    std::size_t size);
  void send_batch(std::span<const ConstView, 1> records, Label label);

  // These two send the part of a pulled payload that starts at `offset`.
  void send_chunk(std::uint64_t serial, std::uint64_t offset, PieceCursor<ConstView> from,
                  std::size_t size);
  void send_single_copy(std::uint64_t serial, std::uint64_t offset, const SingleCopy& copy);

  /// Makes the frame in the link independent of the user's memory.
  void release_payload() { frame_.detach_payload(); }

 private:
  struct Control {
    FrameKind kind;
    std::uint8_t flags;
    MessageId id;
    std::uint64_t value;
    detail::Block rest{};
  };

  void send_queued_controls();
  void send_frame() { has_frame_in_link_ = !link_.send(frame_); }

  Link& link_;
  std::uint64_t token_;

  bool must_stay_open_;
  bool has_frame_in_link_ = false;
  bool muted_ = false;
  bool shut_ = false;
  std::vector<Control> controls_;  // Not a deque, which would allocate as it cycles.
  std::size_t next_control_ = 0;
  OutgoingFrame frame_;
};

}  // namespace halyard::protocol
