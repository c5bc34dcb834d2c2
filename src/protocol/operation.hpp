#pragma once

#include <cstdint>
#include <halyard/core/error.hpp>
#include <halyard/memory/pieces.hpp>
#include <halyard/protocol/message_info.hpp>
#include <memory>
#include <optional>

#include "core/intrusive_list.hpp"
#include "memory/piece_cursor.hpp"
#include "protocol/frame.hpp"
#include "protocol/payload_io.hpp"
#include "trace/event.hpp"

namespace halyard::protocol {

class Receiver;
struct Envelope;

/// The base of the operations that the layer above starts. Each is finished exactly once.
struct Operation : ListHook<> {
  /// The protocol is done with the operation and its memory. Must not call back into the protocol.
  virtual void finish(const error_code& error) = 0;
  /// Whether it has a timeout or a cancellation slot; see `Outbox::allows_zero_copy`.
  [[nodiscard]] virtual bool is_cancellable() const { return false; }

 protected:
  ~Operation() = default;
};

/// Whether a cancelled operation has finished, or must run on because its payload is under way.
enum class Cancellation : std::uint8_t { done, too_late };

struct StartOrder;

/// A message, a call or a reply.
struct SendOperation : Operation, ListHook<StartOrder> {
  enum class Stage : std::uint8_t { queued, blocked, announced, streaming, last_frame, sent };

  explicit SendOperation(ConstPieces&& list) : pieces{std::move(list)} {}

  ConstPieces pieces;
  ConstView header;
  MessageId id = 0;
  Protocol protocol = Protocol::automatic;
  std::uint8_t role = 0;     // kCall, kReply, kTagged or none.
  bool is_internal = false;  // For a call; see `kInternal`.
  /// Forbids zero-copy sends: the link must not move the payload by itself.
  bool copies_only = false;
  /// It may have to end while the peer is stopped, which an offer cannot.
  bool forbids_offer = false;
  /// The payload is not ready until `Channel::release`.
  bool is_held = false;
  Label label;
  CallClock::time_point deadline = kNoDeadline;  // For a call or its reply.
  std::uint64_t reply_terms = kLastReply;

  /// The reply to a call that has succeeded. The owner must release it.
  Envelope* reply = nullptr;

  // The sender's own state.
  Stage stage = Stage::queued;
  bool is_batch = false;
  bool is_copy = false;
  bool is_parked = false;     // It is among the `HeldSends`.
  bool is_held_back = false;  // By the `StreamSender`.
  bool is_unseen = false;     // The callee has said that it will never run this call.
  bool on_device = false;
  /// The receiver may rewind the payload, so the send ends only on its receipt.
  bool is_tentative = false;
  bool awaits_receipt = false;
  /// Its payload left with its announcement, and the receiver has not declined that.
  bool is_offered = false;
  /// The receiver has ended and refused a chunk, so the send waits in no list for the channel's
  /// end.
  bool is_refused = false;
  std::uint16_t zero_copy_chunks = 0;  // That the link still has.
  bool is_concluded = false;           // It only waits for the link to end its zero-copy chunks.
  bool decided = false;  // `outcome` is final, and is reported once the payload is free.
  error_code outcome;
  error_code cancelled;  // Why it ends if it is rewound, or if its offer is not accepted.
  std::uint64_t serial = 0;
  std::uint64_t answered_call = 0;
  /// For an eager call: an acknowledgement of at least this count means that the peer has it.
  std::uint64_t frame_number = 0;
  /// Counts the calls in the order of their frames. Zero until this one's is sent.
  std::uint64_t call_number = 0;
  std::uint64_t size = 0;
  std::uint64_t streamed = 0;
  PieceCursor<ConstView> cursor;
  std::unique_ptr<PayloadStream> stream;
  trace::Route route;

 protected:
  ~SendOperation() = default;
};

/// Small plain messages that leave as one frame, and succeed or fail together.
/// They are copied in, and cannot be cancelled.
struct BatchOperation : SendOperation {
  BatchOperation() : SendOperation{{}} { is_batch = true; }

  // The sender's own state. `size` counts the bytes of the records.
  detail::Block records;
  std::size_t messages = 0;

 protected:
  ~BatchOperation() = default;
};

struct ReceiveOperation : Operation {
  enum class Goal : std::uint8_t {
    data,      // The next message's payload into `pieces`, and `info`.
    envelope,  // The next message unfetched, as `envelope`, which the owner must release.
    fetch,     // The payload of an envelope that the owner holds.
    peek,      // The next message's `info`, leaving the message where it is.
  };

  ReceiveOperation(Goal wanted, MutablePieces&& list) : pieces{std::move(list)}, goal{wanted} {}

  /// Called for a message that is larger than `capacity`. True if the pieces were made to fit it.
  virtual bool make_room(std::uint64_t /*size*/) { return false; }

  [[nodiscard]] bool is_from_any_peer() const {
    return goal == Goal::data && source == nullptr && !is_tagged;
  }

  /// Whether `reset` can make a new operation of this one, which has succeeded.
  [[nodiscard]] bool is_reusable() const { return staging == nullptr && !cancelled; }

  void reset(Goal wanted, MutablePieces&& list) {
    std::destroy_at(&pieces);
    std::construct_at(&pieces, std::move(list));
    goal = wanted;
    holds = false;
    source = nullptr;
    envelope = nullptr;
  }

  MutablePieces pieces;
  MessageId id = 0;
  Goal goal;
  bool is_tagged = false;
  /// With `Goal::data`: also keep the `envelope`, which the owner must release or put back.
  bool holds = false;
  Receiver* source = nullptr;  // Null takes from any peer.
  MessageInfo* info = nullptr;
  Envelope* envelope = nullptr;

  // The receiver's own state.
  std::uint64_t capacity = 0;
  bool on_device = false;
  std::unique_ptr<ReceiveStaging> staging;  // While a payload is pulled into a device.
  std::optional<error_code> cancelled;
  trace::Route route;

 protected:
  ~ReceiveOperation() = default;
};

/// A flush, a close, or a wait for the end.
struct WaitOperation : Operation {
  /// A flush waits first for the sends below this serial, and then for the peer to acknowledge this
  /// count of frames.
  std::uint64_t mark = 0;

 protected:
  ~WaitOperation() = default;
};

}  // namespace halyard::protocol
