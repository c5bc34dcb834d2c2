#pragma once

#include <algorithm>
#include <cstdint>
#include <halyard/core/counters.hpp>
#include <vector>

#include "protocol/matcher.hpp"
#include "protocol/outbox.hpp"
#include "protocol/receiver.hpp"
#include "protocol/sender.hpp"

namespace halyard::protocol {

/// One connection's protocol, with no I/O: it routes frames to its two halves, and opens, flushes
/// and ends the connection. Nothing that the link calls sends a frame; only `pump` does.
class Channel {
 public:
  struct Config {
    EndpointId id{};
    void* owner = nullptr;
    /// The listening side, which speaks first because it is ready last.
    bool opens_first = false;
    std::uint64_t peer_token = 0;
    /// The most that each side ever grants.
    std::uint64_t our_credit = 0;
    std::uint64_t peer_credit = 0;
    Link::Sizes sizes{};
    std::size_t max_pending = limits::max_pending_sends;
    /// Only the ranks of a job may reach its mailboxes.
    bool takes_tagged = false;
  };

  Channel(Link& link, Matcher& matcher, const Config& config);

  // From the layer above.

  Sender& sender() { return sender_; }
  [[nodiscard]] const Sender& sender() const { return sender_; }
  Receiver& receiver() { return receiver_; }
  void open();
  void start_send(SendOperation& send);
  void start_reply(Envelope& call, SendOperation& send);
  Cancellation cancel(SendOperation& send, const error_code& reason);
  /// For an announced send. It ends with `rejected`, unless a receive meets it first.
  void recall(const SendOperation& send) { outbox_.post(FrameKind::recall, send.serial); }

  /// Also ends a payload that is under way, unless the link may be moving it straight from the
  /// user's memory.
  Cancellation abandon(SendOperation& send, const error_code& reason);
  /// `flush.mark` is the sender's next serial as of the moment that the flush stands for.
  void start_flush(WaitOperation& flush);
  /// Asks the peer's Halyard for a sign of life, and for all credit that it owes.
  void ping();
  /// How many answers to `ping` and to flushes have come.
  [[nodiscard]] std::uint64_t acks() const { return acks_; }
  /// Lets a close go on without the sends that the peer has not asked for. False if there are none.
  bool give_up_untaken(const error_code& reason);
  /// Ends what users of an endpoint wait for, and leaves a job's own traffic alone.
  void end_receives_and_calls(const error_code& reason);
  void cancel_untagged(const error_code& reason);
  void start_close(WaitOperation& close);
  void start_wait_for_end(WaitOperation& wait);
  void pump();

  /// The user let go: aborts all operations, but still tells the peer that the stream has ended.
  void leave(Receiver::Discard which);
  /// The user aborted. The link must be closed next.
  void abort();
  /// The connection is broken. Stored messages can still be received. The link must be closed next.
  void fail(const error_code& error);

  // From the link.

  /// `frame` starts with the prefix. A chunk's payload may come apart from it.
  void on_frame(Bytes frame, Bytes separate_payload = {});
  /// A chunk that the transport writes into `places` itself. Null if it must be dropped.
  Envelope* begin_landing(Bytes head, std::uint64_t size, std::vector<MutableView>& places);
  void on_link_ready();

  /// The peer says, by another road than the link, that it has our close and all before it.
  /// Its own close may be stuck behind frames that we no longer want, or lost with its exit.
  void on_close_confirmed();
  /// The peer has left or died. No further frame is sent, so no send passes for completed.
  void mute() { outbox_.mute(); }

  /// Frames have passed both ways.
  [[nodiscard]] bool established() const { return established_; }
  [[nodiscard]] bool is_open() const { return state_ == State::open && !peer_closing_; }
  [[nodiscard]] bool ended() const { return state_ == State::ended; }
  [[nodiscard]] bool peer_has_closed() const { return peer_closed_ && ended(); }
  /// Once the peer has closed: nothing that it sent was dropped.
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
  [[nodiscard]] bool has_frame_in_link() const { return outbox_.has_frame_in_link(); }

  [[nodiscard]] Counters counters() const;

 private:
  enum class State : std::uint8_t { open, closing, ended };

  void on_any_frame(Bytes frame, Bytes separate_payload);
  bool on_message(const Prefix& prefix, WireReader body, std::size_t frame_size);
  bool on_batch(const Prefix& prefix, WireReader body);
  bool on_other_frame(const Prefix& prefix, WireReader body, Bytes separate_payload);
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
  bool peer_opened_ = false;
  bool established_ = false;
  bool deaf_ = false;  // To all but a close.
  bool violated_ = false;
  bool ack_wanted_ = false;
  bool closing_sent_ = false;
  bool close_sent_ = false;
  bool peer_closing_ = false;  // `acknowledged_` is final.
  bool peer_closed_ = false;
  bool took_everything_ = false;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t acks_ = 0;
  /// As `acknowledged_`, from what a pull says in passing. The frames may not have landed.
  std::uint64_t seen_ = 0;
  /// Once ended: the result of a flush or close, and of a wait for the end.
  error_code delivery_;
  error_code ending_;

  List<WaitOperation> flushes_behind_sends_;
  List<WaitOperation> flushes_awaiting_ack_;
  List<WaitOperation> closes_;
  List<WaitOperation> waits_for_end_;
};

}  // namespace halyard::protocol
