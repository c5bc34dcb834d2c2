// The part of the sender whose chunks the link reads straight from memory, many at a time.
//
// A send that nothing can cancel does not wait for a pull. Its chunks follow its announcement as an
// offer, so that the receiver can read them while the sender computes.
#include <algorithm>
#include <utility>

#include "core/explained.hpp"
#include "protocol/sender.hpp"

namespace halyard::protocol {
namespace {

using Next = PayloadStream::Next;

// Enough to keep a card busy. More would only pin memory, and delay a close.
constexpr std::size_t kMostPulledChunks = 64;

// A huge payload has larger chunks, so that it leaves room for other offers.
std::size_t offered_chunk_size(const Link::Sizes& sizes, std::uint64_t payload) {
  return std::max<std::uint64_t>(sizes.most_zero_copy, payload / (kMostOfferedChunks / 8));
}

Next next_of(const SendOperation& send) {
  return send.stream == nullptr ? Next::frame : send.stream->next();
}

}  // namespace

// A frame confirms the chunks before it, so it waits until they have ended. Frames also keep the
// order of the pulls, so that no payload is complete before an earlier one. Zero-copy chunks pass.
[[gnu::noinline]] SendOperation* Sender::next_stream_beside_chunks() {
  const auto can_go = [this](const SendOperation& send) {
    const Next next = next_of(send);
    return !send.is_refused &&
           (next == Next::frame ? send.zero_copy_chunks == 0 : has_room_for(next));
  };
  if (!behind_chunks_.empty() && can_go(behind_chunks_.front())) return &behind_chunks_.front();
  while (!streaming_.empty()) {
    SendOperation& send = streaming_.front();
    if (next_of(send) != Next::frame) return can_go(send) ? &send : nullptr;
    if (behind_chunks_.empty() && can_go(send)) return &send;
    streaming_.pop_front();
    behind_chunks_.push_back(send);
  }
  return nullptr;
}

bool Sender::has_room_for(Next next) const {
  return chunks_.size() - offered_chunks_ < kMostPulledChunks &&
         (next != Next::relayed || relayed_chunk_ == nullptr);
}

std::size_t Sender::send_zero_copy_chunk(SendOperation& send) {
  PayloadStream::ZeroCopy chunk;
  if (const error_code error = attempt([&] { chunk = send.stream->take_next(); })) {
    withdraw(send, error);
    return 0;
  }
  const std::size_t copied = chunk.relay != nullptr ? chunk.run.size() : 0;
  counters_.bytes_sent += copied;
  const std::uint64_t offset = std::exchange(send.streamed, send.streamed + chunk.run.size());
  send_zero_copy(send, offset, std::move(chunk), kUnconfirmed);
  return copied;
}

void Sender::send_zero_copy(SendOperation& send, std::uint64_t offset,
                            PayloadStream::ZeroCopy chunk, std::uint8_t flags) {
  Chunk& sent = chunks_.emplace_back(
      Chunk{&send, std::move(chunk.relay), chunk.run.size(), (flags & kOfOffer) != 0});
  if (sent.relay != nullptr) relayed_chunk_ = &sent;
  if (sent.is_offered) ++offered_chunks_;
  ++send.zero_copy_chunks;
  write_chunk_head(WireWriter{sent.head.data()},
                   {.token = outbox_.token(), .kind = FrameKind::chunk, .flags = flags},
                   send.serial, offset);
  outbox_.link().send_zero_copy(sent.head, chunk.run, &sent);
}

void Sender::on_zero_copy_ended(void* chunk, bool was_taken) {
  const auto found =
      std::ranges::find_if(chunks_, [&](const Chunk& other) { return &other == chunk; });
  if (chunk == relayed_chunk_) relayed_chunk_ = nullptr;
  const auto [send, relay, size, is_offered, head] = std::move(*found);
  chunks_.erase(found);
  if (is_offered) --offered_chunks_;
  outbox_.request_pump();
  if (send == nullptr) return;
  // What became of a declined offer says nothing about the payload.
  const bool counts = !is_offered || send->is_offered;
  if (counts && !was_taken) send->is_refused = true;
  if (counts && was_taken && relay == nullptr && send->stage == Stage::streaming) {
    counters_.bytes_sent += size;
    if (is_offered) send->streamed += size;
  }
  --send->zero_copy_chunks;
  if (send->is_offered && send->stage == Stage::streaming) return end_offer_if_landed(*send);
  if (send->zero_copy_chunks == 0 && send->stage == Stage::last_frame) on_payload_sent(*send);
}

bool Sender::link_has_memory_of(const SendOperation& send) const {
  const bool has_relayed = relayed_chunk_ != nullptr && relayed_chunk_->send == &send;
  return send.zero_copy_chunks > (has_relayed ? 1 : 0);
}

// Parts the send from a chunk that reads a relay. False if the link has the send's own memory.
[[gnu::noinline]] bool Sender::release_chunks(SendOperation& send) {
  if (relayed_chunk_ != nullptr && relayed_chunk_->send == &send) {
    relayed_chunk_->send = nullptr;
    --send.zero_copy_chunks;
  }
  return send.zero_copy_chunks == 0;
}

// Only the receiver can end an offer, but a cancellation must not wait for the receiver.
bool Sender::can_offer(const SendOperation& send) const {
  if (send.on_device || send.copies_only || send.forbids_offer || send.is_cancellable())
    return false;
  const std::size_t chunk = offered_chunk_size(sizes_, send.size);
  std::size_t chunks = 0;
  for (const ConstView& piece : send.pieces.views()) {
    // A receiver on this host copies a shared buffer faster than the link does.
    if (piece.kind() == MemoryKind::shared && piece.size() >= sizes_.least_mapped) return false;
    chunks += round_up(piece.size(), chunk) / chunk;
  }
  // A few short pieces may go with a long one, as a key does with its value.
  const std::size_t worthwhile = 2 * (send.size / sizes_.least_zero_copy);
  if (chunks > std::min(worthwhile, kMostOfferedChunks - offered_chunks_)) return false;
  // The receiver counts on reading an offer without us.
  PieceCursor cursor{send.pieces.views()};
  for (; sizes_.reads_alone && chunks != 0; --chunks) {
    const ConstView run = cursor.peek().subview(0, chunk);
    if (!outbox_.link().can_register(run)) return false;
    cursor.skip(run.size());
  }
  return true;
}

void Sender::offer(SendOperation& send) {
  const std::size_t chunk = offered_chunk_size(sizes_, send.size);
  const std::uint8_t flags = sizes_.closing_stops_reads ? kOfOffer : kOfOffer | kUnconfirmed;
  PieceCursor cursor{send.pieces.views()};
  for (std::uint64_t offset = 0; offset < send.size;) {
    const ConstView run = cursor.peek().subview(0, chunk);
    send_zero_copy(send, offset, {run, nullptr}, flags);
    cursor.skip(run.size());
    offset += run.size();
  }
}

// The receiver answers with a rejection or a pull, unless it has accepted the offer already.
void Sender::take_offer_back(SendOperation& send, const error_code& reason) {
  if (send.cancelled) return;
  send.cancelled = reason;
  outbox_.post(FrameKind::withdraw, send.serial, 0, kOfOffer);
}

bool Sender::on_offer_accepted(std::uint64_t serial) {
  SendOperation* send = by_serial_.get(serial);
  if (send == nullptr) return true;
  if (send->stage != Stage::announced || !send->is_offered) return false;
  send->stage = Stage::streaming;
  streaming_.push_back(*send);
  end_offer_if_landed(*send);
  return true;
}

// Ends an accepted offer whose chunks have landed, unless an empty chunk must yet confirm them. It
// must not wait for a pump, because a receiver that has its message may have left.
void Sender::end_offer_if_landed(SendOperation& send) {
  if (send.zero_copy_chunks != 0 || send.is_refused) return;
  counters_.bytes_sent += send.size - std::exchange(send.streamed, send.size);
  if (!sizes_.closing_stops_reads) return;
  end_stream(send);
  leave_list<>(send);
  on_payload_sent(send);
}

}  // namespace halyard::protocol
