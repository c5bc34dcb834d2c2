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

// The chunks of an offer, or none if there would be more than `most`.
// Those of a piece are equal, so that none is very short.
std::vector<ConstView> offered_runs(const SendOperation& send, const Link::Sizes& sizes,
                                    std::size_t most) {
  const std::size_t longest = sizes.most_zero_copy;
  std::vector<ConstView> runs;
  for (ConstView piece : send.pieces.views()) {
    for (std::size_t count = round_up(piece.size(), longest) / longest; count != 0; --count) {
      if (runs.size() == most) return {};
      piece = piece.subview(runs.emplace_back(piece.subview(0, piece.size() / count)).size());
    }
  }
  return runs;
}

Next next_of(const SendOperation& send) {
  return send.stream == nullptr ? Next::frame : send.stream->next();
}

}  // namespace

// A stream's frame confirms its zero-copy chunks, so it waits until they have ended. It also waits
// for earlier streams' frames, so that no payload is complete before an earlier one. A zero-copy
// chunk completes nothing, and so waits for neither.
[[gnu::noinline]] SendOperation* Sender::next_stream_beside_chunks() {
  const auto can_go = [this](const SendOperation& send) {
    const Next next = next_of(send);
    return next == Next::frame ? send.zero_copy_chunks == 0 : has_room_for(next);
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
  if (!sent.is_offered) send.route.ways |= trace::kZeroCopy;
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
  if (counts && !was_taken) {
    send->is_refused = true;
    if (send->stage == Stage::streaming) leave_list<>(*send);
  }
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

// A relayed chunk needs none of the send's memory, so the send need not wait for it. False if other
// chunks remain.
[[gnu::noinline]] bool Sender::release_chunks(SendOperation& send) {
  if (relayed_chunk_ != nullptr && relayed_chunk_->send == &send) {
    relayed_chunk_->send = nullptr;
    --send.zero_copy_chunks;
  }
  return send.zero_copy_chunks == 0;
}

[[gnu::noinline]] void Sender::prepare_link_for(const SendOperation& send) {
  if (send.size >= sizes_.least_direct && !send.copies_only &&
      std::ranges::count(send.pieces.views(), MemoryKind::device, &ConstView::kind) != 0)
    outbox_.link().expect_device_payload();
}

// Only the receiver can end an offer, but a cancellation must not wait for the receiver.
std::vector<ConstView> Sender::plan_offer(const SendOperation& send) const {
  if (send.on_device || send.copies_only || send.forbids_offer || send.is_cancellable()) return {};
  // Some short pieces may go with long ones.
  const std::size_t worthwhile = 2 * (send.size / sizes_.least_zero_copy);
  std::vector<ConstView> runs =
      offered_runs(send, sizes_, std::min(worthwhile, kMostOfferedChunks - offered_chunks_));
  const auto suits = [this](const ConstView& run) {
    // A receiver on this host copies a shared buffer faster than the link does.
    if (run.kind() == MemoryKind::shared && run.size() >= sizes_.least_mapped) return false;
    // The receiver counts on reading it without us, which a card cannot do for a few bytes.
    return run.size() >= sizes_.least_zero_copy / 32 &&
           (!sizes_.reads_alone || outbox_.link().can_register(run));
  };
  if (!std::ranges::all_of(runs, suits)) runs.clear();
  return runs;
}

[[gnu::noinline]] void Sender::announce_large(SendOperation& send, MessageOutline message) {
  const std::vector<ConstView> runs = plan_offer(send);
  send.is_offered = !runs.empty();
  if (send.is_offered) message.flags |= kOffered;
  send_frame(message);
  const std::uint8_t flags = sizes_.closing_stops_reads ? kOfOffer : kOfOffer | kUnconfirmed;
  for (std::uint64_t offset = 0; const ConstView& run : runs)
    send_zero_copy(send, std::exchange(offset, offset + run.size()), {run, nullptr}, flags);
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
  send->route.start(serial, trace::kRendezvous);
  send->route.ways |= trace::kZeroCopy;
  if (!send->is_refused) streaming_.push_back(*send);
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
