#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "protocol/frame.hpp"
#include "protocol/link.hpp"

namespace halyard::protocol {

/// Encodes frames and hands them to the link, one at a time, so that everything not yet sent is
/// still ours to cancel. A function that sends needs `!busy()`, and may leave the outbox busy.
class Outbox {
 public:
  Outbox(Link& link, std::uint64_t peer_token, const Link::Sizes& sizes)
      : link_{link},
        token_{peer_token},
        largest_at_once_{std::min(sizes.largest_at_once, Link::kMostAtOnce)} {}

  [[nodiscard]] bool busy() const { return state_ != State::ready || muted_; }
  /// The link has yet to take the last frame.
  [[nodiscard]] bool has_frame_in_link() const { return state_ != State::ready; }
  [[nodiscard]] std::size_t queued_controls() const { return controls_.size(); }
  [[nodiscard]] bool empty() const { return !busy() && controls_.empty(); }

  void request_pump() { link_.request_pump(); }
  bool can_reach(ConstView on_device) { return link_.can_reach(on_device); }
  void on_link_ready() { state_ = State::ready; }

  /// Queues a control frame. Safe inside the transport's callbacks.
  void post(FrameKind kind, std::uint64_t value = 0, MessageId id = 0);

  void post_pull_into(std::uint64_t serial, std::span<const Target> targets);
  /// Asks for the payload from `offset` on to be written to `pages`.
  void post_help(std::uint64_t serial, std::uint64_t offset, const Loan& pages);

  /// The link is gone: drops queued and later control frames.
  void shut();
  /// The peer reads no more frames, so all that is to be sent waits until the channel ends.
  void mute() { muted_ = true; }

  /// Sends queued control frames until the link is busy.
  void send_controls() {
    if (!controls_.empty()) send_queued_controls();
  }

  /// Sends a whole message now if it is small and the link has room; otherwise does nothing.
  template <class RealLink>
  bool try_send(RealLink& link, const MessageOutline& message, std::span<const ConstView> payload,
                std::size_t frame_size) {
    if (frame_size > largest_at_once_) return false;
    SmallFrame frame;  // NOLINT(cppcoreguidelines-pro-type-member-init): written before it is read
    WireWriter out{frame.data()};
    message.write_head(out, token_);
    if ((message.flags & kAnnounced) == 0) {
      for (const ConstView& piece : payload) out.put_bytes(piece);
    }
    return link.try_send({frame.data(), frame_size});
  }

  /// An eager payload is read from `payload`, which has the bytes of the message's pieces.
  void send_message(const MessageOutline& message, std::span<const ConstView> payload);
  void send_batch(std::span<const ConstView, 1> records, Label label);

  // The part of a pulled payload from `offset` on.
  void send_chunk(std::uint64_t serial, std::uint64_t offset, PieceCursor<ConstView> from,
                  std::size_t size);
  void lend_chunk(std::uint64_t serial, std::uint64_t offset, ConstView run);
  void send_loan(std::uint64_t serial, std::uint64_t offset, const Loan& loan);

  /// Makes the frame in the link independent of the user's memory. False if that is lent.
  bool release_payload();

 private:
  enum class State : std::uint8_t { ready, copying, lending };
  using SmallFrame = std::array<std::byte, Link::kMostAtOnce>;

  struct Control {
    FrameKind kind;
    MessageId id;
    std::uint64_t value;
    detail::Block rest{};
  };

  void send_queued_controls();
  void start_chunk(std::uint64_t serial, std::uint64_t offset, std::uint8_t flags,
                   PieceCursor<ConstView> payload, std::size_t size);
  void send_frame();

  Link& link_;
  std::uint64_t token_;
  std::size_t largest_at_once_;
  State state_ = State::ready;
  bool muted_ = false;
  bool shut_ = false;
  std::vector<Control> controls_;  // Not a deque, which would allocate as it cycles.
  std::size_t next_control_ = 0;
  OutgoingFrame frame_;
};

}  // namespace halyard::protocol
