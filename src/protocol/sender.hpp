#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <halyard/core/counters.hpp>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "core/flat_map.hpp"
#include "memory/measure.hpp"
#include "protocol/backlog.hpp"
#include "protocol/held_sends.hpp"
#include "protocol/operation.hpp"
#include "protocol/outbox.hpp"
#include "protocol/stream_sender.hpp"

namespace halyard::protocol {

/// The sending half of a channel. sender.cpp orders messages and spends credit, streaming.cpp sends
/// pulled payloads, zero_copy.cpp those that the link reads by itself, caller.cpp awaits replies,
/// and held_sends.cpp has payloads that are not ready.
class Sender {
 public:
  Sender(Outbox& outbox, PayloadIo& io, std::uint64_t most_credit, std::size_t max_pending,
         bool shares_clock)
      : outbox_{outbox},
        io_{io},
        sizes_{outbox.sizes()},
        window_{most_credit},
        max_pending_{max_pending},
        shares_clock_{shares_clock},
        backlog_{outbox} {}

  /// Sends a small message now, if it has credit and overtakes nothing. Otherwise it does nothing,
  /// and the message needs a `SendOperation`.
  bool try_send(MessageOutline message, Protocol protocol) {
    const std::uint64_t size = size_for_the_cpu(message.pieces);
    if (!is_for_the_cpu(message.header) || !wants_eager(protocol, size) || waiting_ != 0 ||
        stopped_ || !outbox_.empty())
      return false;
    message.size = size;
    const std::size_t frame_size = message.head_size() + size;
    if (frame_size > sizes_.largest_inline || size > sizes_.least_pushed ||
        credit_cost(frame_size) > credit_ || !try_inline(message, message.pieces, frame_size))
      return false;
    credit_ -= credit_cost(frame_size);
    count_eager(size);
    return true;
  }

  /// Whether a plain message can go in a batch: it is small, has credit, overtakes nothing, and has
  /// the same label as the open batch.
  [[nodiscard]] bool can_batch(const ConstView& piece, Protocol protocol, Label label = {}) const {
    return piece.size() <= sizes_.largest_batched && is_for_the_cpu(piece) &&
           wants_eager(protocol, piece.size()) &&
           plain_credit_cost(piece.size(), label) <= credit_ && waiting_ == waiting_batches_ &&
           !stopped_ && label.is_short() && (open_batch_ == nullptr || open_batch_->label == label);
  }

  /// Whether a new message would have to wait for the link.
  [[nodiscard]] bool is_link_busy() const { return outbox_.busy(); }

  /// The batch that still takes messages, or null.
  BatchOperation* open_batch() { return open_batch_; }
  void start_batch(BatchOperation& batch);

  /// Copies a message that `can_batch` into the open batch. True if that is now full.
  bool add_to_batch(MessageId id, const ConstView& piece) {
    BatchOperation& batch = *open_batch_;
    WireWriter out{batch.records.data() + batch.size};
    out.put(std::uint64_t{id} | (std::uint64_t{piece.size()} << 32U));
    out.put_bytes(piece);
    batch.size += kBatchRecordHeadSize + piece.size();
    credit_ -= plain_credit_cost(piece.size(), batch.label);
    const bool full =
        ++batch.messages == sizes_.batch_messages ||
        batch.size + kBatchRecordHeadSize + sizes_.largest_batched > sizes_.batch_bytes;
    if (full) open_batch_ = nullptr;
    return full;
  }

  /// Queues the operation for `pump`. False if it was refused, and has finished.
  bool start(SendOperation& send);
  /// The same for a part, or for a reply that follows parts.
  bool start_in_stream(SendOperation& reply);
  StreamSender& streams() { return streams_; }
  /// Ends the replies that the call's stream holds back, and all later ones.
  void fail_stream(std::uint64_t call, const error_code& reason);
  /// The payload of a held send is ready.
  void release(SendOperation& send);
  Cancellation cancel(SendOperation& send, const error_code& reason);
  /// Like `cancel`, but also withdraws a half-sent payload, unless that is a zero-copy send.
  Cancellation abandon(SendOperation& send, const error_code& reason);
  [[nodiscard]] bool has_zero_copy() const { return sizes_.least_zero_copy != SIZE_MAX; }

  /// Sends what can be sent, up to a bound, so that the caller's loop keeps turning.
  void pump();
  void on_link_ready();

  /// Starts to stream an announced payload. `targets` is given if the receiver has device memory.
  void on_pull(std::uint64_t serial, const std::vector<Target>* targets, std::uint8_t flags);
  /// The receiver lands the chunks of an offer. False if none was made.
  bool on_offer_accepted(std::uint64_t serial);
  void on_zero_copy_ended(void* chunk, bool was_taken);
  void on_tentative_pull(std::uint64_t serial);
  void on_received(std::uint64_t serial);
  void on_rewind(std::uint64_t serial);
  void on_single_copy_ended(std::uint64_t serial, bool taken);
  /// Writes our share of a single copy to the receiver's pages. False if it was not offered.
  bool on_help(std::uint64_t serial, std::uint64_t offset, const ArenaKey& pages);
  void on_reject(std::uint64_t serial);
  /// The callee has replied, and will not fetch the request.
  void on_released(std::uint64_t serial);
  /// The callee will never run the call.
  void on_unseen(std::uint64_t serial, const error_code& reason);
  /// The callee runs only the first so many calls. False if there have not been as many.
  bool on_draining(std::uint64_t calls);
  /// The call will get no reply. Also called for a reply that came after its call was decided.
  void on_no_reply(std::uint64_t serial);
  /// False if the peer gave back more than it was owed.
  bool on_credit(std::uint64_t bytes);
  /// Credit to use before the peer has granted any.
  void assume_credit(std::uint64_t bytes) {
    credit_ = bytes;
    awaits_first_credit_ = true;
  }
  void on_reclaim(std::uint64_t bytes);
  Backlog& backlog() { return backlog_; }

  /// The call with this serial, if it still waits for its reply.
  SendOperation* find_call(std::uint64_t serial);
  void on_reply(SendOperation& call, Envelope& reply);

  /// The peer has returned a call unseen, because it is closing.
  [[nodiscard]] bool has_peer_stopped() const { return has_peer_stopped_; }
  [[nodiscard]] bool is_peer_draining() const { return last_call_that_runs_ != UINT64_MAX; }
  /// For a call that is finishing with `error`.
  [[nodiscard]] bool may_have_run(const SendOperation& call, const error_code& error) const {
    return call.call_number != 0 && call.call_number <= last_call_that_runs_ && !call.is_unseen &&
           error != Error::peer_closed;
  }

  /// Refuses new sends with `reason`. What was started is still sent.
  void stop(const error_code& reason);

  /// Ends each call with `reason` as soon as its request is sent.
  void abandon_replies(const error_code& reason);
  /// Whether a callee that has replied can still fetch a request.
  [[nodiscard]] bool offers_answered_requests() const {
    return !copies_.empty() || !answered_.empty();
  }
  void withdraw_answered_requests();
  /// Ends the sends that the peer has not heard of, after `stop`.
  void fail_waiting(const error_code& error);
  /// Ends the sends that the peer has yet to ask for. False if there were none.
  bool withdraw_untaken(const error_code& reason);
  /// Ends the sends and calls that are not tagged, as far as they can be.
  void cancel_untagged(const error_code& reason);
  /// Ends all sends with `error`, after `stop`. `acknowledged` tells which calls the peer has had.
  void fail(const error_code& error, std::uint64_t acknowledged);

  /// Whether every send, call and reply has ended.
  [[nodiscard]] bool is_idle() const { return pending_ == 0; }
  [[nodiscard]] std::uint64_t next_serial() const { return next_serial_; }
  /// Whether every untagged send that started before `serial` has been sent or has ended.
  [[nodiscard]] bool sent_all_before(std::uint64_t serial) const {
    return unsent_.empty() || unsent_.front().serial >= serial;
  }
  /// Whether every untagged send has been sent, or has its outcome.
  [[nodiscard]] bool has_nothing_unsent() const {
    return std::ranges::all_of(unsent_, &SendOperation::is_concluded);
  }
  /// Eager messages and chunks so far: what the peer's acknowledgements count.
  [[nodiscard]] std::uint64_t payload_frames() const { return payload_frames_; }
  [[nodiscard]] const Counters& counters() const { return counters_; }
  /// Grows whenever the peer takes or consumes something.
  [[nodiscard]] std::uint64_t moves() const {
    return counters_.bytes_sent + payload_frames_ + credit_returns_;
  }
  /// The most recent frames, as far back as they are chunks of sends that have not completed.
  struct Tail {
    std::uint64_t frames = 0;
    std::uint64_t bytes = 0;
  };
  [[nodiscard]] Tail tail() const {
    return tail_end_ == payload_frames_ && tail_completed_by_ == 0 ? tail_ : Tail{};
  }
  /// The link has yet to take the last frame of a send that has succeeded.
  [[nodiscard]] bool owes_a_frame() const { return owes_a_frame_; }
  [[nodiscard]] bool low_on_credit() const { return credit_ < window_ / 2; }
  /// Whether the link has zero-copy chunks that the peer has asked for, or that were only offered.
  [[nodiscard]] bool has_pulled_chunks() const { return chunks_.size() != offered_chunks_; }
  [[nodiscard]] bool has_offered_chunks() const { return offered_chunks_ != 0; }

 private:
  using Stage = SendOperation::Stage;
  class RequestCopy;

  /// A pull of a payload that is still held.
  struct EarlyPull {
    std::optional<std::vector<Target>> targets;
    std::uint8_t flags = 0;
  };

  /// A zero-copy chunk that the link has.
  struct Chunk {
    /// Null if it is relayed, and its send has ended.
    SendOperation* send = nullptr;
    std::shared_ptr<void> relay;
    std::size_t size = 0;
    bool is_offered = false;
    std::array<std::byte, kChunkHeadSize> head{};
  };

  static constexpr std::size_t kLongestWrittenInOrder = 128;

  // Builds the frame where the link says, and sends it at once or not at all.
  bool try_inline(const MessageOutline& message, std::span<const ConstView> payload,
                  std::size_t frame_size) {
    Link& link = outbox_.link();
    Link::SmallFrame spare;  // NOLINT(cppcoreguidelines-pro-type-member-init): written first
    std::byte* const frame = link.place_for(frame_size, spare);
    if (frame == nullptr) return false;
    WireWriter out{frame};
    if (payload.size() == 1 && payload.front().size() > kLongestWrittenInOrder) [[unlikely]] {
      const ConstView start = write_end(frame + frame_size, payload.front());
      message.write_head(out, outbox_.token());
      out.put_bytes(start);
    } else {
      message.write_head(out, outbox_.token());
      for (const ConstView& piece : payload) out.put_bytes(piece);
    }
    return link.try_send({frame, frame_size});
  }

  [[nodiscard]] bool wants_eager(Protocol protocol, std::uint64_t size) const {
    return protocol == Protocol::automatic ? size <= sizes_.eager_threshold
                                           : protocol == Protocol::eager;
  }

  static bool is_waiting(const SendOperation& send) {
    return send.stage == Stage::queued || send.stage == Stage::blocked;
  }

  void count_eager(std::uint64_t size) {
    ++payload_frames_;
    ++counters_.eager_sent;
    counters_.bytes_sent += size;
  }

  ConstView write_end(std::byte* end_of_frame, ConstView payload);
  void send_frame(const MessageOutline& message, std::span<const ConstView> payload = {});
  bool admit(SendOperation& send);
  void enlist(SendOperation& send);
  void enqueue(SendOperation& send);
  std::uint64_t terms_of(SendOperation& send);
  [[nodiscard]] Error check(SendOperation& send) const;
  [[nodiscard]] bool has_credit_for(const SendOperation& send) const;
  Backlog::Next next_message();
  void block(SendOperation& send);
  void request_credit();
  void dequeue(SendOperation& send, bool leaves);
  std::size_t send_message(SendOperation& send, bool is_wanted);
  std::size_t announce_held(SendOperation& send, MessageOutline message);
  bool try_push(SendOperation& send);
  std::size_t send_batch(BatchOperation& batch);
  bool stage_eager_payload(SendOperation& send);
  SendOperation* next_stream() {
    if (chunks_.empty() && behind_chunks_.empty()) [[likely]]
      return streaming_.empty() ? nullptr : &streaming_.front();
    return next_stream_beside_chunks();
  }
  SendOperation* next_stream_beside_chunks();
  [[nodiscard]] bool has_room_for(PayloadStream::Next next) const;
  [[nodiscard]] std::vector<ConstView> plan_offer(const SendOperation& send) const;
  void prepare_link_for(const SendOperation& send);
  void announce_large(SendOperation& send, MessageOutline message);
  void take_offer_back(SendOperation& send, const error_code& reason);
  void end_offer_if_landed(SendOperation& send);
  void send_zero_copy(SendOperation& send, std::uint64_t offset, PayloadStream::ZeroCopy chunk,
                      std::uint8_t flags);
  [[nodiscard]] bool link_has_memory_of(const SendOperation& send) const;
  bool release_chunks(SendOperation& send);
  std::size_t send_chunk(SendOperation& send);
  std::size_t send_zero_copy_chunk(SendOperation& send);
  std::size_t send_plain_chunk(SendOperation& send);
  void count_streamed(SendOperation& send, std::size_t size);
  void withdraw(SendOperation& send, const error_code& reason);
  bool fail_stalled_streams(const error_code& reason);
  void end_stream(SendOperation& send);
  void on_frame_passed_to_link(SendOperation& send);
  void on_payload_sent(SendOperation& send);
  void answer(SendOperation& call, const error_code& outcome);
  void copy_unfetched_requests();
  void end_arrived_calls(std::uint64_t acknowledged);
  void conclude(SendOperation& send, error_code outcome);

  Outbox& outbox_;
  PayloadIo& io_;
  Counters counters_;
  Link::Sizes sizes_;
  std::uint64_t window_;
  std::uint64_t credit_ = 0;
  /// As much of `window_` as the peer is known to have granted.
  std::uint64_t granted_ = 0;
  std::size_t max_pending_;
  bool has_peer_stopped_ = false;
  std::size_t pending_ = 0;
  std::size_t waiting_ = 0;  // Queued or blocked.
  std::size_t waiting_batches_ = 0;
  BatchOperation* open_batch_ = nullptr;
  std::uint64_t next_serial_ = 1;
  std::uint64_t payload_frames_ = 0;
  bool stopped_ = false;
  bool credit_requested_ = false;
  bool awaits_first_credit_ = false;
  bool streams_turn_ = false;
  bool owes_a_frame_ = false;
  bool shares_clock_;
  error_code stop_reason_;

  List<SendOperation> queued_;
  Backlog backlog_;
  List<SendOperation> streaming_;
  /// Streams whose next frame must follow zero-copy chunks: their own, or an earlier stream's.
  List<SendOperation> behind_chunks_;
  std::list<Chunk> chunks_;
  std::size_t offered_chunks_ = 0;
  Chunk* relayed_chunk_ = nullptr;
  List<SendOperation, StartOrder> unsent_;
  /// Tagged sends are listed apart, so that a flush or a close does not wait for them.
  List<SendOperation, StartOrder> unsent_tagged_;
  /// The sends that the peer can refer to by serial: announcements and calls.
  FlatMap<std::uint64_t, SendOperation*> by_serial_;
  /// Calls that have their reply, although the callee may yet fetch the request.
  List<SendOperation> answered_;
  /// Copies of such requests, until they are pulled.
  List<SendOperation, StartOrder> copies_;
  std::uint64_t copied_bytes_ = 0;
  std::uint64_t credit_returns_ = 0;
  Tail tail_;
  std::uint64_t tail_end_ = 0;
  /// The serial of the send whose last frame ends the tail, for as long as the peer needs it.
  std::uint64_t tail_completed_by_ = 0;
  /// The send whose memory the link is copying a frame from.
  SendOperation* in_link_ = nullptr;
  /// The last eager payload from a device, until the link has read it.
  Buffer downloaded_;
  ConstView downloaded_view_;
  HeldSends held_;
  StreamSender streams_{queued_};
  std::uint64_t calls_sent_ = 0;
  std::uint64_t last_call_that_runs_ = UINT64_MAX;
  std::map<std::uint64_t, EarlyPull> early_pulls_;
};

}  // namespace halyard::protocol
