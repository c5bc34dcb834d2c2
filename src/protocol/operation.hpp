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

namespace halyard::protocol {

class Receiver;
struct Envelope;
class Route;
class Intake;
struct Keeper;

/// Keeps what few operations need out of this header.
struct Delete {
  void operator()(Route* route) const;
  void operator()(Intake* intake) const;
  void operator()(Keeper* keeper) const;
};

/// What the layer above derives from and starts. It is finished exactly once.
struct Operation : ListHook<> {
  /// The protocol has let go of the operation and its memory. Must not call back into the protocol.
  virtual void finish(const error_code& error) = 0;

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
  std::uint8_t role = 0;   // kCall, kReply, kTagged or none.
  bool is_access = false;  // Of a call; see `kAccess`.
  /// The link must not move the payload by itself.
  bool copies_only = false;
  Label label;

  /// A call that succeeded: its reply, which the owner must release.
  Envelope* reply = nullptr;

  // The sender's own state.
  Stage stage = Stage::queued;
  bool is_batch = false;
  bool is_copy = false;
  bool on_device = false;
  bool decided = false;  // `verdict` is the result once the payload is free.
  error_code verdict;
  std::uint64_t serial = 0;
  std::uint64_t answered_call = 0;
  /// Of an eager call: the count from which on an acknowledgement covers it.
  std::uint64_t frame_number = 0;
  std::uint64_t size = 0;
  std::uint64_t streamed = 0;
  PieceCursor<ConstView> cursor;
  std::unique_ptr<Route, Delete> route;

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

  /// A message is larger than `capacity`. True if the pieces have been made to fit it.
  virtual bool make_room(std::uint64_t /*size*/) { return false; }

  MutablePieces pieces;
  MessageId id = 0;
  Goal goal;
  bool is_tagged = false;
  /// With `Goal::data`: it also ends with the `envelope`, which the owner must release or put back.
  bool holds = false;
  Receiver* source = nullptr;  // Null takes from any peer.
  MessageInfo* info = nullptr;
  Envelope* envelope = nullptr;

  // The receiver's own state.
  std::uint64_t capacity = 0;
  bool on_device = false;
  std::unique_ptr<Intake, Delete> intake;  // While a payload is pulled into a device.
  std::optional<error_code> cancelled;

 protected:
  ~ReceiveOperation() = default;
};

/// A flush, a close, or a wait for the end.
struct WaitOperation : Operation {
  /// First the serial of the next send, then the count that the peer must acknowledge.
  std::uint64_t mark = 0;

 protected:
  ~WaitOperation() = default;
};

}  // namespace halyard::protocol
