#pragma once

#include <cstdint>
#include <halyard/core/counters.hpp>
#include <map>
#include <utility>
#include <vector>

#include "core/flat_map.hpp"
#include "protocol/envelope.hpp"
#include "protocol/matcher.hpp"
#include "protocol/outbox.hpp"
#include "protocol/stream_receiver.hpp"

namespace halyard::protocol {

/// Which of a peer's calls are refused at once.
struct CallPolicy {
  std::size_t max_pending = limits::max_pending_sends;
  bool refuses_unserved = false;
};

/// The receiving half of a channel. receiver.cpp stores messages, callee.cpp follows calls,
/// pulling.cpp moves announced payloads, landing.cpp has the link write them, and stalls.cpp deals
/// with those that stand still.
/// A function that takes what the peer sent returns false, or null, if that breaks the protocol.
class Receiver final : public Starved {
 public:
  /// `owner` lets the layer above find its way from an envelope back to its connection.
  Receiver(Outbox& outbox, Matcher& matcher, EndpointId id, void* owner, std::uint64_t credit,
           PayloadIo& io, const CallPolicy& policy)
      : outbox_{outbox},
        window_{outbox, matcher.budget(), credit},
        matcher_{matcher},
        id_{id},
        owner_{owner},
        io_{io},
        policy_{policy} {}

  CreditWindow& window() { return window_; }
  [[nodiscard]] std::uint64_t stored_bytes() const { return window_.stored(); }

  /// The fast path, for a plain message that breaks no rule. If it returns false, it did nothing.
  bool try_take_plain(MessageId id, Bytes payload, Label label = {});

  bool on_batch(WireReader records, Label label);
  bool on_message(const MessageFrame& frame, std::size_t frame_size);

  bool on_push(const MessageFrame& frame, std::size_t frame_size);

  /// Returns the call's first reply as a held envelope.
  Envelope* on_reply(const MessageFrame& frame, CallClock::time_point deadline);
  /// For a call whose stream `expects` it.
  bool on_further_reply(const MessageFrame& frame);
  void on_unwanted_reply(const MessageFrame& frame);
  StreamReceiver& streams() { return streams_; }

  /// Drops a call that the program has not taken, and tells its caller that it has not run.
  void refuse(Envelope& call, Refusal refusal);
  /// The call's last reply has been started.
  void on_answered(Envelope& call, bool has_failed);
  /// The layer above counts its last replies here while they wait, as they hold memory too.
  std::size_t& unfinished_replies() { return unfinished_replies_; }
  /// Lets the send of a part succeed although its payload has not been pulled, and never will be.
  void skip(Envelope& part);
  void on_caller_gone(std::uint64_t serial);
  /// `wait` succeeds when the caller has gone, and is aborted when the call is answered or dropped.
  static void await_cancellation(const Envelope& call, WaitOperation& wait);
  /// Refuses the calls that come from now on, and tells the peer.
  void begin_drain();
  /// Whether no call awaits its answer, and no payload is moving.
  [[nodiscard]] bool is_drained() const;

  /// The head of a chunk.
  struct Chunk {
    std::uint64_t serial = 0;
    std::uint64_t offset = 0;
    bool confirmed = true;
    bool is_offered = false;
  };

  bool on_chunk(const Chunk& chunk, Bytes payload) {
    return on_chunk_part(chunk, payload.size(), payload.data(), payload.size());
  }
  // See `FrameSink`. `left` bytes of the chunk remain, from its offset on.
  std::optional<PieceCursor<MutableView>> place_of(const Chunk& chunk, std::size_t left);
  bool on_chunk_part(const Chunk& chunk, std::size_t left, const std::byte* bytes,
                     std::size_t size);
  bool on_single_copy(const Chunk& chunk, const SingleCopy& copy);
  bool on_helped(std::uint64_t serial, bool helped);
  /// Does the work that has to wait until the control frames have been sent.
  void pump() {
    if (std::exchange(has_unread_splits_, false)) [[unlikely]]
      io_.read_own_parts();
    if (has_missed_wants_) [[unlikely]]
      ask_what_waits();
  }

  enum class Fate : std::uint8_t { taken, refused, invalid };
  /// See `FrameSink`.
  Fate on_zero_copy_chunk(const Chunk& chunk, std::uint64_t size, void* in_link);
  /// After a failed landing, the channel must have failed first.
  void end_landing(Envelope& envelope, std::size_t size);
  /// Gives the sender its memory back, unless the offer has been accepted. A pull is then needed.
  void decline_offer(Envelope& envelope) {
    if (envelope.is_offered && envelope.payload == Payload::announced) [[unlikely]]
      drop_offer(envelope);
  }

  bool on_rewound(std::uint64_t serial);
  void on_withdraw(std::uint64_t serial);
  void on_offer_withdrawn(std::uint64_t serial);
  void on_recall(std::uint64_t serial);
  bool on_waiting(LaneId lane);
  void on_none_waiting() { leave_list<Starved>(*this); }
  void want(MessageId id) override;
  void ask_what_waits() override;

  /// Moves a matched message's payload into a receive that is large enough.
  void deliver(Envelope& envelope, ReceiveOperation& receive);
  void fetch(Envelope& envelope, ReceiveOperation& receive);

  /// Ends a receive whose payload is moving. The message goes on into a keeper, for the next
  /// receive or fetch. It is too late if the link is writing to the receive's memory.
  Cancellation detach(ReceiveOperation& receive, const error_code& reason);
  /// Like `detach`, for a message that nobody needs any more.
  Cancellation abandon(ReceiveOperation& receive, const error_code& reason);
  /// Whether a receive from any peer waits for a payload from this one.
  [[nodiscard]] bool holds_up_any_peer() const { return waiters_for_any_peer_ != 0; }
  [[nodiscard]] bool minds_a_stall() const { return holds_up_any_peer() || tentative_pulls_ != 0; }
  /// No payload has moved for a while: restarts those receives, so that they can take others'
  /// messages, and frees what is kept beyond the budget.
  void on_stall();
  /// The holder is done with the envelope. Tells the sender if it goes unfetched or unanswered.
  static void release(Envelope& envelope);
  /// Returns a held message to the queues, for another receive. If the envelope no longer has the
  /// payload, `payload` must hold it.
  void put_back(Envelope& envelope, Buffer payload);

  /// Called before a failure. Drops the messages that were sent after a lost one, so that no
  /// receive skips over the gap.
  void drop_messages_behind_losses();

  /// Takes no more messages. Those stored can still be received, and pulls run on.
  /// Waiting receives end with `pending`, and later ones with `later`.
  void stop(const error_code& pending, const error_code& later);
  /// After `stop`: no more chunks will come either.
  void cut_off_pulls(const error_code& error);
  /// `unwanted` spares what a handler or a receive from any peer is going to take.
  enum class Discard : std::uint8_t { all, unwanted, none };
  void discard_stored(Discard which);
  /// The bytes that `Discard::unwanted` would free.
  std::uint64_t unwanted_bytes();
  /// Discards the unwanted messages, and has the matcher report the loss. Returns their number.
  std::size_t drop_unwanted();

  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] const error_code& stop_reason() const { return stop_reason_; }
  [[nodiscard]] bool pulling() const { return !announced_.empty(); }
  [[nodiscard]] bool stores_messages() const { return window_.stored() != 0; }
  /// A message came after `stop`, so nothing further will be acknowledged.
  [[nodiscard]] bool dropped_payload() const { return dropped_payload_; }
  [[nodiscard]] bool landing() const { return landings_ != 0; }
  /// Whether `payload_frames` counts a frame whose payload the link is still writing.
  [[nodiscard]] bool has_overdue_landings() const { return overdue_payloads_ != 0; }
  /// How many frames with payload we may acknowledge.
  [[nodiscard]] std::uint64_t payload_frames() const { return payload_frames_; }
  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] void* owner() const { return owner_; }
  PayloadIo& io() { return io_; }
  PeerQueues& queues() { return queues_; }

 private:
  using Payload = Envelope::Payload;

  /// A chunk of an offer that waits in the link for a receive.
  struct OfferedChunk {
    Chunk head;
    std::uint64_t size = 0;
    void* in_link = nullptr;
  };

  void count_payload_frame(std::uint64_t size) {
    if (!dropped_payload_) ++payload_frames_;
    counters_.bytes_received += size;
  }

  void count_eager(std::uint64_t size) {
    ++counters_.eager_received;
    count_payload_frame(size);
  }

  void give_back(Envelope& envelope) {
    if (envelope.keeper != nullptr || envelope.is_outside_window) [[unlikely]]
      give_back_what_had_no_credit(envelope);
    window_.give_back(std::exchange(envelope.credit, 0));
    if (stopped_ && !stores_messages()) [[unlikely]]
      outbox_.request_pump();  // The owner may have been waiting for the last stored message.
  }
  void give_back_what_had_no_credit(Envelope& envelope);
  void post_want(LaneId lane);

  /// The receive that an eager message can go straight into, or null.
  ReceiveOperation* direct_receive(MessageId id, std::uint64_t size, Label label);
  void store_plain(MessageId id, Bytes payload, Label label, std::uint64_t credit);
  void finish_direct(ReceiveOperation& receive, Bytes payload, std::uint64_t credit);
  void refuse_after_stop(const MessageFrame& frame);
  void drop_payload();
  void refuse_payload(const Envelope& envelope);
  Envelope* open_envelope(const MessageFrame& frame, std::uint64_t credit);
  template <class Visitor>
  void for_each_stored(Discard which, Visitor visit);
  Envelope* expecting(const Chunk& chunk, std::uint64_t size);
  static void accept(Envelope& envelope, const Chunk& chunk, std::uint64_t size);
  bool land(const Chunk& chunk, std::uint64_t size, void* in_link);
  bool can_read_alone(const Envelope& envelope);
  bool try_accept_offer(Envelope& envelope, bool may_land);
  std::vector<OfferedChunk> take_offered_chunks(Envelope& envelope);
  void drop_offer(Envelope& envelope);
  Keeper& keep(Envelope& envelope, Buffer memory);
  bool wants_keeper(const Envelope& envelope, const ReceiveOperation& receive,
                    bool allows_zero_copy);
  bool try_keep(Envelope& envelope, const ReceiveOperation& receive);
  bool try_part(Envelope& envelope, ReceiveOperation& receive);
  void wait_for_keeper(Envelope& envelope, ReceiveOperation& receive);
  ReceiveOperation* take_waiter(Envelope& envelope);
  void finish_keeping(Envelope& envelope, const error_code& error);
  void deliver_kept(Envelope& envelope, ReceiveOperation& receive);
  bool end_tentative(Envelope& envelope);
  void rewind(Envelope& envelope);
  bool try_split(Envelope& envelope, const SingleCopy& copy);
  void end_single_copy(Envelope& envelope, std::size_t taken, bool is_mapped);
  error_code write_whole(ReceiveOperation& receive, Bytes payload);
  error_code stage_whole(ReceiveOperation& receive, Bytes payload);
  void pull(Envelope& envelope, ReceiveOperation& receive);
  void end_pull(Envelope& envelope, std::uint64_t delivered);
  void finish_if_whole(Envelope& envelope);
  void finish_receive(Envelope& envelope, ReceiveOperation& receive, const error_code& error);
  void lose(Envelope& envelope, Payload how);
  [[nodiscard]] error_code error_of(Payload payload) const;
  [[nodiscard]] std::vector<Envelope*> announced_in(Payload payload) const;
  void drop_behind(const Envelope& lost);
  Envelope* open_reply(const MessageFrame& frame, bool needs_state);
  bool on_call(Envelope& call, const MessageFrame& frame);
  Refusal judge(const Envelope& call);
  void give_up_call(const Envelope& call);
  void end_pending(const Envelope& call);
  void forget_call(Envelope& envelope);
  std::vector<MessageId> ids_with_messages();
  template <class Visitor>
  void for_each_untaken_call(MessageId id, Visitor visit);
  void cancel_calls();
  void discard(Envelope& envelope);

  Outbox& outbox_;
  Counters counters_;
  CreditWindow window_;
  Matcher& matcher_;
  EndpointId id_;
  void* owner_;

  std::uint64_t payload_frames_ = 0;
  std::uint64_t arrivals_ = 0;
  /// How many messages may still come with no credit.
  std::uint64_t wants_ = 0;
  std::size_t wanted_internal_calls_ = 0;  // Came with no credit, and are being served.
  std::size_t waiters_for_any_peer_ = 0;
  std::size_t tentative_pulls_ = 0;
  std::size_t landings_ = 0;
  std::size_t overdue_payloads_ = 0;
  std::uint64_t bytes_in_pulls_ = 0;  // Of the payloads between `begin_pull` and `end_pull`.
  bool has_failed_ = false;
  bool has_unread_splits_ = false;
  bool internal_call_waits_ = false;
  bool has_missed_wants_ = false;
  bool stopped_ = false;
  bool dropped_payload_ = false;  // Nothing after a dropped message may be acknowledged.
  error_code stop_reason_;
  error_code cut_off_reason_;
  PayloadIo& io_;
  AdaptiveCopy copy_{AdaptiveCopy::Target::own};
  PeerQueues queues_;
  FlatMap<std::uint64_t, Envelope*> announced_;  // Also while they are pulled.
  FlatMap<std::uint64_t, Envelope*> calls_;      // All but the internal ones.
  std::size_t internal_calls_ = 0;
  std::size_t unfinished_replies_ = 0;
  CallPolicy policy_;
  bool is_draining_ = false;
  StreamReceiver streams_{outbox_};
  std::multimap<std::uint64_t, OfferedChunk> offered_;  // By serial.
};

}  // namespace halyard::protocol
