#pragma once

#include <cstddef>
#include <cstdint>
#include <halyard/core/detail/block.hpp>
#include <halyard/protocol/message_info.hpp>
#include <new>

#include "protocol/frame.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

struct ByPeer;
struct ByWorker;

/// A message that has arrived, or been announced, and is not yet wholly consumed.
/// An eager payload follows it in the same block.
struct Envelope : ListHook<ByPeer>, ListHook<ByWorker> {
  enum class Payload : std::uint8_t { stored, announced, pulled, fetched, withdrawn, cut_off };

  static Envelope& create(Receiver& receiver, const MessageFrame& frame, EndpointId sender,
                          std::uint64_t credit) {
    void* block = detail::allocate_block(sizeof(Envelope) + frame.payload.size());
    auto* envelope = new (block) Envelope{receiver, frame, credit};
    copy_bytes(envelope + 1, frame.payload.data(), frame.payload.size());
    frame.describe(envelope->info, sender);
    return *envelope;
  }

  void destroy() {
    const std::size_t block_size = sizeof(Envelope) + stored_size;
    this->~Envelope();
    detail::free_block(this, block_size);
  }

  [[nodiscard]] Bytes stored() const { return ConstView{this + 1, stored_size}.as_span(); }

  Receiver& receiver;
  MessageInfo info;
  MessageId id;
  std::uint32_t stored_size;
  std::uint64_t size;
  std::uint64_t serial;
  std::uint64_t credit;  // Still to be given back.
  Payload payload;
  bool is_call;
  bool replied = false;
  bool held = false;  // By the layer above, until it calls Receiver::release.

  // While the payload is pulled.
  std::uint32_t landings = 0;  // Chunks that the transport is still writing.
  ReceiveOperation* target = nullptr;
  std::uint64_t arrived = 0;
  PieceCursor<MutableView> cursor;

 private:
  Envelope(Receiver& owner, const MessageFrame& frame, std::uint64_t cost)
      : receiver{owner},
        id{frame.id},
        stored_size{static_cast<std::uint32_t>(frame.payload.size())},
        size{frame.size},
        serial{frame.serial},
        credit{cost},
        payload{frame.has(kAnnounced) ? Payload::announced : Payload::stored},
        is_call{frame.has(kCall)} {}
};

static_assert(sizeof(Envelope) <= kStorageOverhead);

}  // namespace halyard::protocol
