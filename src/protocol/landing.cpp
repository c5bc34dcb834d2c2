// The part of the receiver whose chunks the link writes by itself, and that keeps the chunks of an
// offer until a receive takes its message.
#include <algorithm>
#include <utility>

#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

// For all peers of a worker. Each may hold one of the link's receive buffers, of about 8 KiB.
constexpr std::size_t kMostKeptChunks = 16 * kMostOfferedChunks;

bool lies_in_one(const std::vector<Target>& targets, std::uint64_t offset, std::uint64_t size) {
  const auto after = std::ranges::upper_bound(targets, offset, {}, &Target::offset);
  return after != targets.begin() &&
         offset + size <= std::prev(after)->offset + std::prev(after)->size;
}

}  // namespace

Receiver::Fate Receiver::on_zero_copy_chunk(const Chunk& chunk, std::uint64_t size, void* in_link) {
  Envelope* const envelope = announced_.get(chunk.serial);
  // Its message may have been dropped or withdrawn meanwhile, or its offer declined.
  if (envelope == nullptr || (chunk.is_offered && !envelope->is_offered)) return Fate::refused;
  if (size == 0) return Fate::invalid;
  if (!chunk.is_offered || envelope->payload != Payload::announced)
    return land(chunk, size, in_link) ? Fate::taken : Fate::invalid;
  if (chunk.offset != envelope->arrived || size > envelope->size - chunk.offset ||
      offered_.size() == kMostOfferedChunks)
    return Fate::invalid;
  if (matcher_.offered_chunks() == kMostKeptChunks) {
    drop_offer(*envelope);
    return Fate::refused;
  }
  envelope->arrived += size;
  offered_.emplace(chunk.serial, OfferedChunk{chunk, size, in_link});
  ++matcher_.offered_chunks();
  return Fate::taken;
}

std::vector<Receiver::OfferedChunk> Receiver::take_offered_chunks(Envelope& envelope) {
  std::vector<OfferedChunk> chunks;
  const auto [first, end] = offered_.equal_range(envelope.serial);
  for (auto next = first; next != end; ++next) chunks.push_back(next->second);
  offered_.erase(first, end);
  matcher_.offered_chunks() -= chunks.size();
  envelope.arrived = 0;
  return chunks;
}

[[gnu::noinline]] void Receiver::drop_offer(Envelope& envelope) {
  envelope.is_offered = false;
  for (const OfferedChunk& chunk : take_offered_chunks(envelope))
    outbox_.link().drop(chunk.in_link);
}

// A landing that needs its sender would keep a cancelled receive waiting while that sender
// computes.
bool Receiver::can_read_alone(const Envelope& envelope) {
  if (!outbox_.sizes().reads_alone) return false;
  const MutableView first = PieceCursor{envelope.cursor}.peek().subview(0, envelope.size);
  return first.size() == envelope.size &&
         (envelope.target->on_device || outbox_.link().can_register(first));
}

[[gnu::noinline]] bool Receiver::try_accept_offer(Envelope& envelope, bool may_land) {
  const ReceiveStaging* const staging = envelope.target->staging.get();
  // An offer needs no more of its sender, so it could overtake a payload that has stalled.
  const bool may_overtake = !envelope.label && queues_[envelope.id].awaited_payloads > 1;
  if (!may_land || may_overtake ||
      (staging != nullptr && !lies_in_one(staging->targets, 0, envelope.size)) ||
      (envelope.target->is_cancellable() && !can_read_alone(envelope))) {
    drop_offer(envelope);
    return false;
  }
  outbox_.post(FrameKind::pull, envelope.serial, 0, kOfOffer);
  for (const OfferedChunk& chunk : take_offered_chunks(envelope))
    land(chunk.head, chunk.size, chunk.in_link);
  return true;
}

// The sender waits for an answer to its offer. If the payload has been pulled, the pull is that.
void Receiver::on_offer_withdrawn(std::uint64_t serial) {
  Envelope* const envelope = announced_.get(serial);
  if (envelope == nullptr || envelope->payload != Payload::announced) return;
  outbox_.post(FrameKind::reject, serial);
  lose(*envelope, Payload::withdrawn);
}

// A zero-copy chunk does not count as a frame with payload, because its link acknowledges it.
bool Receiver::land(const Chunk& chunk, std::uint64_t size, void* in_link) {
  Envelope* const envelope = expecting(chunk, size);
  if (envelope == nullptr || envelope->target == nullptr || envelope->is_tentative ||
      envelope->landings == UINT16_MAX)
    return false;
  const ReceiveStaging* const staging = envelope->target->staging.get();
  if (staging != nullptr && !lies_in_one(staging->targets, chunk.offset, size)) return false;
  envelope->target->route.ways |= trace::kZeroCopy;
  std::vector<MutableView> places;
  envelope->cursor.advance(size, [&](MutableView part) { places.push_back(part); });
  accept(*envelope, chunk, size);
  ++envelope->landings;
  ++landings_;
  outbox_.link().land(in_link, places, envelope);
  return true;
}

void Receiver::end_landing(Envelope& envelope, std::size_t size) {
  counters_.bytes_received += size;
  if (envelope.target->staging != nullptr)
    (outbox_.link().has_staged() ? counters_.bytes_staged : counters_.bytes_direct) += size;
  --landings_;
  outbox_.request_pump();
  if (--envelope.landings != 0) return;
  if (std::exchange(envelope.is_overdue, false)) --overdue_payloads_;
  if (!cut_off_reason_ && !envelope.is_withdrawn) return finish_if_whole(envelope);
  lose(envelope, cut_off_reason_ ? Payload::cut_off : Payload::withdrawn);
}

}  // namespace halyard::protocol
