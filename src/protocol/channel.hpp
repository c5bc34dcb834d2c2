#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <halyard/core/counters.hpp>
#include <vector>

#include "protocol/matcher.hpp"
#include "protocol/outbox.hpp"
#include "protocol/receiver.hpp"
#include "protocol/sender.hpp"

namespace halyard::protocol {

/// One connection's protocol, with no I/O. dispatch.cpp passes frames to its sender and receiver,
/// and channel.cpp opens, flushes and ends the connection. Nothing that the link calls sends a
/// frame; only `pump` does.
class Channel final : public FrameSink {
 public:
  struct Config {
    EndpointId id{};
    void* owner = nullptr;
    /// True for the listening side, which sends the first frame because it is ready last.
    bool opens_first = false;
    std::uint64_t peer_token = 0;
    /// The most credit that each side ever grants.
    std::uint64_t our_credit = 0;
    std::uint64_t peer_credit = 0;
    std::size_t max_pending = limits::max_pending_sends;
    bool takes_tagged = false;
    /// No cancellation may close the link.
    bool must_stay_open = false;
    /// Both sides open first, and may use the least credit before they hear from each other.
    bool starts_open = false;
    /// The steady clock has the same reading on both sides.
    bool shares_clock = false;
    CallPolicy calls{};
  };

  Channel(Link& link, PayloadIo& io, Matcher& matcher, const Config& config);

  // From the layer above.

  Sender& sender() { return sender_; }
  [[nodiscard]] const Sender& sender() const { return sender_; }
  Receiver& receiver() { return receiver_; }
  /// Comes before `open`, and shows the peer that the link reaches it.
  void probe() { outbox_.post(FrameKind::probe); }
  [[nodiscard]] bool is_probed() const { return is_probed_; }
  void open();
  void start_send(SendOperation& send);
  void start_reply(Envelope& call, SendOperation& send);
  /// Lets a held send go.
  void release(SendOperation& send) {
    sender_.release(send);
    pump();
  }
  Cancellation cancel(SendOperation& send, const error_code& reason);
  /// Asks the peer to drop an announced send, which then ends with `rejected`. That has no effect
  /// if a receive has already matched it.
  void recall(const SendOperation& send) { outbox_.post(FrameKind::recall, send.serial); }

  /// Like `cancel`, but also ends a payload that is under way, unless that is a zero-copy send.
  Cancellation abandon(SendOperation& send, const error_code& reason);
  /// The flush waits for the sends whose serial is below `flush.mark`, which the caller sets.
  void start_flush(WaitOperation& flush);
  /// Asks the peer's Halyard for a sign of life, and for all credit that it owes.
  void ping();
  /// Tells the peer that its keys for put and get are void if their epoch is below this one.
  void void_keys(std::uint64_t epoch) { outbox_.post(FrameKind::keys_void, epoch); }
  /// Gets the same from the peer, inside the link's callbacks. It may be null.
  std::function<void(std::uint64_t epoch)> on_keys_void;
  /// The number of acknowledgements received, for pings and for flushes.
  [[nodiscard]] std::uint64_t acks() const { return acks_; }
  /// Ends the sends that the peer has not asked for, so that a close can go on. False if none.
  bool give_up_untaken(const error_code& reason);
  /// Ends the receives from this peer and the calls that await a reply, but nothing tagged.
  void end_receives_and_calls(const error_code& reason);
  /// Also ends the untagged sends and the flushes.
  void cancel_untagged(const error_code& reason);
  void start_close(WaitOperation& close);
  void start_wait_for_end(WaitOperation& wait);
  /// Refuses the peer's further calls. `drain` ends when the earlier ones have been answered and
  /// all sends have ended, or with the channel.
  void start_drain(WaitOperation& drain);
  /// Comes just before `leave`, and makes that an orderly end for those who wait for it.
  void end_drain();
  void pump();

  /// The user has dropped the endpoint: aborts all operations, but still sends the peer a close.
  void leave(Receiver::Discard which);
  /// The user aborted. The link must be closed next.
  void abort();
  /// The connection is broken. Stored messages can still be received. The link must be closed next.
  void fail(const error_code& error);

  // From the link.

  void on_frame(Bytes frame) override;
  std::optional<PieceCursor<MutableView>> place_of(const ChunkRest& chunk) override;
  void on_chunk_part(const ChunkRest& chunk, const std::byte* bytes, std::size_t size) override;
  bool on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) override;
  void on_landing_ended(void* landing, std::size_t size) override {
    receiver_.end_landing(*static_cast<Envelope*>(landing), size);
  }
  void on_zero_copy_ended(void* send, bool was_taken) override {
    sender_.on_zero_copy_ended(send, was_taken);
  }
  void on_link_ready() override;

  /// The peer has confirmed, outside the link, that it has our close and all frames before it. Its
  /// own close may be stuck behind frames that we no longer want, or lost with its exit.
  void on_close_confirmed();
  /// The peer has left or died. No further frame is sent, so that no send is reported as completed.
  void mute() { outbox_.mute(); }
  [[nodiscard]] bool is_muted() const { return outbox_.is_muted() || peer_closed_; }

  [[nodiscard]] bool established() const override { return established_; }
  [[nodiscard]] bool is_open() const {
    return state_ != State::ended && state_ != State::closing && !peer_closing_;
  }
  [[nodiscard]] bool ended() const { return state_ == State::ended; }
  [[nodiscard]] bool peer_has_closed() const { return peer_closed_ && ended(); }
  /// After the peer's close: true if none of its messages was dropped.
  [[nodiscard]] bool took_everything() const { return took_everything_; }
  /// The peer broke the protocol. The owner must `fail` the channel.
  [[nodiscard]] bool violated() const { return violated_; }
  /// Grows when the peer sends a payload or acknowledges one.
  [[nodiscard]] std::uint64_t signs_of_life() const {
    return receiver_.payload_frames() + acknowledged_;
  }
  [[nodiscard]] bool all_acknowledged() const { return acknowledged_ == sender_.payload_frames(); }
  [[nodiscard]] bool peer_has_completed_sends() const {
    return std::max(acknowledged_, seen_) + sender_.tail().frames >= sender_.payload_frames();
  }
  [[nodiscard]] bool all_handed_over() const { return outbox_.empty(); }

  [[nodiscard]] Counters counters() const;

 private:
  enum class State : std::uint8_t { open, ended, draining, closing };

  void on_any_frame(Bytes frame);
  bool on_message(const Prefix& prefix, WireReader body, std::size_t frame_size);
  bool on_reply(const MessageFrame& frame);
  bool on_batch(const Prefix& prefix, WireReader body);
  bool on_other_frame(const Prefix& prefix, WireReader body);
  bool on_pull(const Prefix& prefix, std::uint64_t serial);
  bool on_refused(std::uint64_t serial, MessageId refusal);
  void on_caller_gone(std::uint64_t serial);
  bool on_control(FrameKind kind, std::uint64_t value);
  bool on_flow_control(FrameKind kind, std::uint64_t value);
  bool on_ack(std::uint64_t count);
  void note_violation();
  void advance();
  void send_open();
  void send_close();
  void end(const error_code& for_sends, const error_code& for_receives, bool by_user);
  void on_peer_closing();

  Outbox outbox_;
  Sender sender_;
  Receiver receiver_;

  State state_ = State::open;
  bool opens_first_;
  bool takes_tagged_;
  bool starts_open_;
  bool is_probed_ = false;
  bool peer_opened_ = false;
  bool established_ = false;
  bool ignores_frames_ = false;  // All but a close.
  bool violated_ = false;
  bool ack_wanted_ = false;
  bool closing_sent_ = false;
  bool close_sent_ = false;
  bool peer_closing_ = false;  // The peer drops new messages; `acknowledged_` is final.
  bool peer_closed_ = false;
  bool took_everything_ = false;
  bool has_drained_ = false;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t acks_ = 0;
  /// The count of our frames that the peer reported in its last pull. Unlike `acknowledged_`, it
  /// may include chunks that the peer's link is still writing.
  std::uint64_t seen_ = 0;
  /// After the end: the result of a later flush or close, and of a later wait for the end.
  error_code delivery_;
  error_code ending_;

  List<WaitOperation> flushes_behind_sends_;
  List<WaitOperation> flushes_awaiting_ack_;
  List<WaitOperation> closes_;
  List<WaitOperation> drains_;
  List<WaitOperation> waits_for_end_;
};

}  // namespace halyard::protocol
