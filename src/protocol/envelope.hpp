#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/detail/block.hpp>
#include <halyard/memory/buffer.hpp>
#include <halyard/protocol/message_info.hpp>
#include <new>

#include "memory/measure.hpp"
#include "protocol/call_state.hpp"
#include "protocol/frame.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

struct ByPeer;
struct ByWorker;
struct BySource;
struct ByTag;

/// A receive into Halyard's own memory. It takes a pulled payload so that the user's receive can
/// end, or take another message, if the sender stalls.
struct Keeper final : ReceiveOperation {
  explicit Keeper(Buffer its_memory)
      : ReceiveOperation{Goal::fetch, {}}, memory{std::move(its_memory)} {
    pieces = memory;
    on_device = is_on_device(memory);
  }
  void finish(const error_code& /*error*/) override {}

  /// Defined out of line to keep `~Envelope` small: few envelopes have a keeper.
  struct Delete {
    void operator()(Keeper* keeper) const;
  };

  Buffer memory;
  /// The receive that gets the payload once it is whole, or null.
  ReceiveOperation* waiter = nullptr;
};

/// A message that has arrived, or been announced, and is not yet wholly consumed.
/// An eager payload follows it in the same block.
struct Envelope : ListHook<ByPeer>, ListHook<ByWorker>, ListHook<BySource>, ListHook<ByTag> {
  enum class Payload : std::uint8_t { stored, announced, pulled, fetched, withdrawn, cut_off };

  /// For an eager message that is not a call. `info` is left to the caller.
  static Envelope& create(Receiver& receiver, MessageId id, Bytes payload, std::uint64_t credit) {
    void* block = detail::allocate_block(sizeof(Envelope) + payload.size());
    auto* envelope = new (block) Envelope{receiver, id, payload.size(), credit};
    copy_bytes(envelope + 1, payload.data(), payload.size());
    return *envelope;
  }

  static Envelope& create(Receiver& receiver, const MessageFrame& frame, EndpointId sender,
                          std::uint64_t credit) {
    Envelope& envelope = create(receiver, frame.id, frame.payload, credit);
    frame.describe(envelope.info, sender);
    envelope.size = frame.size;
    envelope.serial = frame.serial;
    envelope.label = frame.label;
    envelope.is_call = frame.has(kCall);
    if (frame.has(kAnnounced)) envelope.payload = Payload::announced;
    envelope.is_offered = frame.has(kOffered);
    return envelope;
  }

  void destroy() {
    const std::size_t block_size = sizeof(Envelope) + stored_size;
    this->~Envelope();
    detail::free_block(this, block_size);
  }

  [[nodiscard]] Bytes stored() const { return ConstView{this + 1, stored_size}.as_span(); }
  /// Whether it is a part of a stream of replies.
  [[nodiscard]] bool has_more() const { return call != nullptr && call->terms == kReplyPart; }

  Receiver& receiver;
  MessageInfo info;
  MessageId id;
  std::uint32_t stored_size;
  std::uint64_t size;
  std::uint64_t serial = 0;
  std::uint64_t credit;       // Not yet returned to the peer.
  std::uint64_t arrival = 0;  // Grows with each message of its peer.
  Label label;
  Payload payload = Payload::stored;
  bool is_call = false;
  bool is_internal = false;
  bool is_outside_window = false;  // It took no credit; `credit` only counts its memory.
  bool is_pushed = false;          // Its payload comes with no pull, and its credit covers that.
  bool is_offered = false;         // It came with an offer, which has not been declined.
  bool replied = false;
  bool held = false;  // By the layer above, until it calls Receiver::release.
  bool was_taken = false;
  /// A fetch is yet to start, so a release must wait for that.
  bool has_held_fetch = false;
  bool is_release_due = false;

  // While the payload is pulled.
  bool is_split = false;  // The sender is writing its share of a single copy.
  bool is_split_dropped = false;
  /// Set if `PayloadIo::begin_pull` was asked.
  std::optional<bool> by_kernel;
  bool has_written = false;   // Some bytes of the target may have changed.
  bool is_confirmed = true;   // See `kUnconfirmed`.
  bool is_tentative = false;  // See stalls.cpp, also for the next three.
  bool is_rewinding = false;
  std::uint8_t rewinds = 0;
  std::uint16_t stalls = 0;
  std::uint16_t landings = 0;  // Chunks that the link is still writing.
  bool is_withdrawn = false;   // It is lost when those have landed.
  bool is_overdue = false;     // A copied chunk came while earlier ones were still landing.
  ReceiveOperation* target = nullptr;
  CallState* call = nullptr;  // Its receiver deletes it.
  std::uint64_t arrived = 0;
  PieceCursor<MutableView> cursor;
  /// If set, it is the target while the payload arrives, and holds the payload afterwards.
  std::unique_ptr<Keeper, Keeper::Delete> keeper;

 private:
  Envelope(Receiver& owner, MessageId message_id, std::size_t payload_size, std::uint64_t cost)
      : receiver{owner},
        id{message_id},
        stored_size{static_cast<std::uint32_t>(payload_size)},
        size{payload_size},
        credit{cost} {}
};

static_assert(sizeof(Envelope) <= kStorageOverhead);

}  // namespace halyard::protocol
