// The part of the channel that decodes incoming frames, and hands each to its sender or receiver.
#include <array>
#include <utility>

#include "core/asio_errors.hpp"
#include "protocol/channel.hpp"

namespace halyard::protocol {
namespace {

Receiver::Chunk read_chunk_head(const Prefix& prefix, WireReader& in) {
  return {.serial = in.take<std::uint64_t>(),
          .offset = in.take<std::uint64_t>(),
          .confirmed = (prefix.flags & kUnconfirmed) == 0,
          .is_offered = (prefix.flags & kOfOffer) != 0};
}

// For a head that came apart from its payload, of which `done` bytes have been taken.
std::optional<Receiver::Chunk> read_separate_head(Bytes head, std::size_t done = 0) {
  WireReader in{head};
  const Prefix prefix = Prefix::read(in);
  Receiver::Chunk chunk = read_chunk_head(prefix, in);
  in.take_bytes(kChunkPadding);
  if (prefix.kind != FrameKind::chunk || !in.read_exactly()) return std::nullopt;
  chunk.offset += done;
  return chunk;
}

}  // namespace

// Flattened, because this is the whole receive path of a small message.
[[gnu::flatten]] void Channel::on_frame(Bytes frame) {
  WireReader in{frame};
  const Prefix prefix = Prefix::read(in);
  if (in.ok() && peer_opened_ && !ignores_frames_) [[likely]] {
    if (prefix.is_plain_message()) {
      if (receiver_.try_take_plain(prefix.id, in.rest())) return;
    } else if (prefix.is_plain_tagged() && takes_tagged_) {
      const Label label = prefix.read_short_label(in);
      if (in.ok() && label && receiver_.try_take_plain(prefix.id, in.rest(), label)) return;
    }
  }
  on_any_frame(frame);
}

[[gnu::noinline]] void Channel::on_any_frame(Bytes frame) {
  WireReader in{frame};
  const Prefix prefix = Prefix::read(in);
  if (ignores_frames_ && prefix.kind != FrameKind::close) [[unlikely]]
    return;
  const bool valid =
      in.ok() && (prefix.kind == FrameKind::message ? on_message(prefix, in, frame.size())
                                                    : on_other_frame(prefix, in));
  if (!valid) [[unlikely]]
    note_violation();
}

bool Channel::on_message(const Prefix& prefix, WireReader body, std::size_t frame_size) {
  MessageFrame frame;
  if (!peer_opened_ || !frame.read(prefix, body) || (frame.has(kTagged) && !takes_tagged_))
      [[unlikely]]
    return false;
  return frame.has(kReply) ? on_reply(frame) : receiver_.on_message(frame, frame_size);
}

bool Channel::on_reply(const MessageFrame& frame) {
  if (receiver_.streams().expects(frame.call)) return receiver_.on_further_reply(frame);
  SendOperation* call = sender_.find_call(frame.call);
  if (call == nullptr) {
    receiver_.on_unwanted_reply(frame);
    sender_.on_no_reply(frame.call);
    return true;
  }
  if (call->is_internal && frame.terms != kLastReply) return false;
  Envelope* reply = receiver_.on_reply(frame, call->deadline);
  if (reply != nullptr) sender_.on_reply(*call, *reply);
  return reply != nullptr;
}

bool Channel::on_batch(const Prefix& prefix, WireReader body) {
  if (prefix.flags == 0) return peer_opened_ && receiver_.on_batch(body, {});
  const Label label = prefix.read_short_label(body);
  return prefix.flags == kPlainTagged && peer_opened_ && takes_tagged_ && body.ok() && label &&
         receiver_.on_batch(body, label);
}

bool Channel::on_other_frame(const Prefix& prefix, WireReader body) {
  if (prefix.kind == FrameKind::chunk) {
    const Receiver::Chunk chunk = read_chunk_head(prefix, body);
    body.take_bytes(kChunkPadding);
    return body.ok() && receiver_.on_chunk(chunk, body.rest());
  }
  if (prefix.kind == FrameKind::batch) return on_batch(prefix, body);
  if (prefix.kind == FrameKind::push) {
    MessageFrame frame;
    const std::size_t frame_size = Prefix::kSize + body.rest().size();
    return peer_opened_ && takes_tagged_ && frame.read(prefix, body) &&
           receiver_.on_push(frame, frame_size);
  }
  if (prefix.kind == FrameKind::single_copy || prefix.kind == FrameKind::help) {
    const Receiver::Chunk chunk = read_chunk_head(prefix, body);
    const ArenaKey key = read_arena_key(body);
    if (!body.read_exactly()) return false;
    return prefix.kind == FrameKind::single_copy
               ? receiver_.on_single_copy(chunk, {key, prefix.id, prefix.flags == kByKernel})
               : sender_.on_help(chunk.serial, chunk.offset, key);
  }
  outbox_.request_pump();
  const auto value = body.take<std::uint64_t>();
  if (prefix.kind == FrameKind::pull_into) {
    std::vector<Target> targets;
    if (!body.ok() || !read_targets(body, targets)) return false;
    sender_.on_pull(value, &targets, prefix.flags & kKeepsMappings);
    return true;
  }
  if (!body.read_exactly()) return false;
  if (prefix.kind == FrameKind::pull) return on_pull(prefix, value);
  if (prefix.kind == FrameKind::refused) return on_refused(value, prefix.id);
  if (prefix.kind == FrameKind::stream_credit) return sender_.streams().on_credit(value, prefix.id);
  if (prefix.kind != FrameKind::withdraw) return on_control(prefix.kind, value);
  on_caller_gone(value);
  prefix.flags == kOfOffer ? receiver_.on_offer_withdrawn(value) : receiver_.on_withdraw(value);
  return true;
}

bool Channel::on_refused(std::uint64_t serial, MessageId refusal) {
  // In the order of `Refusal`.
  const std::array<error_code, 4> errors{timed_out(), Error::not_served, Error::overloaded,
                                         Error::draining};
  if (refusal == 0 || refusal > errors.size()) return false;
  sender_.on_unseen(serial, errors.at(refusal - 1));
  return true;
}

void Channel::on_caller_gone(std::uint64_t serial) {
  receiver_.on_caller_gone(serial);
  sender_.fail_stream(serial, Error::call_cancelled);
}

bool Channel::on_pull(const Prefix& prefix, std::uint64_t serial) {
  if (prefix.flags == kOfOffer) return sender_.on_offer_accepted(serial);
  const std::uint64_t sent = sender_.payload_frames();
  if (prefix.id != 0)
    seen_ = sent - std::min<std::uint64_t>(sent, static_cast<MessageId>(sent - prefix.id));
  sender_.on_pull(serial, nullptr, prefix.flags & kByKernel);
  return true;
}

std::optional<PieceCursor<MutableView>> Channel::place_of(const ChunkRest& chunk) {
  const auto head = read_separate_head(chunk.head, chunk.done);
  return head && !ignores_frames_ ? receiver_.place_of(*head, chunk.left) : std::nullopt;
}

void Channel::on_chunk_part(const ChunkRest& chunk, const std::byte* bytes, std::size_t size) {
  if (ignores_frames_) return;
  const auto head = read_separate_head(chunk.head, chunk.done);
  if (!head || !receiver_.on_chunk_part(*head, chunk.left, bytes, size)) note_violation();
}

bool Channel::on_zero_copy_chunk(Bytes head, std::uint64_t size, void* chunk) {
  using Fate = Receiver::Fate;
  if (ignores_frames_) return false;
  const auto decoded = read_separate_head(head);
  const Fate fate = decoded ? receiver_.on_zero_copy_chunk(*decoded, size, chunk) : Fate::invalid;
  if (fate == Fate::invalid) note_violation();
  return fate == Fate::taken;
}

bool Channel::on_control(FrameKind kind, std::uint64_t value) {
  switch (kind) {
    case FrameKind::open:
      if (std::exchange(peer_opened_, true) || !sender_.on_credit(value)) return false;
      if (!opens_first_) send_open();
      established_ = opens_first_;
      return true;
    case FrameKind::probe:
      return !std::exchange(is_probed_, true);
    case FrameKind::keys_void:
      if (on_keys_void) on_keys_void(value);
      return true;
    case FrameKind::tentative_pull:
      sender_.on_tentative_pull(value);
      return true;
    case FrameKind::received:
      sender_.on_received(value);
      return true;
    case FrameKind::rewind:
      sender_.on_rewind(value);
      return true;
    case FrameKind::rewound:
      return receiver_.on_rewound(value);
    case FrameKind::taken:
    case FrameKind::declined:
      sender_.on_single_copy_ended(value, kind == FrameKind::taken);
      return true;
    case FrameKind::helped:
    case FrameKind::not_helped:
      return receiver_.on_helped(value, kind == FrameKind::helped);
    case FrameKind::reject:
      sender_.on_reject(value);
      return true;
    case FrameKind::released:
      sender_.on_released(value);
      return true;
    case FrameKind::unseen:
      sender_.on_unseen(value, Error::peer_closed);
      return true;
    case FrameKind::stream_closed:
      on_caller_gone(value);
      return true;
    case FrameKind::draining:
      return sender_.on_draining(value);
    case FrameKind::no_reply:
      sender_.on_no_reply(value);
      receiver_.streams().end(value, Error::no_reply);
      return true;
    case FrameKind::recall:
      receiver_.on_recall(value);
      return true;
    case FrameKind::ack_request:
      ack_wanted_ = true;
      return true;
    case FrameKind::ack:
      ++acks_;
      return on_ack(value);
    case FrameKind::closing:
      if (!on_ack(value)) return false;
      on_peer_closing();
      return true;
    case FrameKind::close:
      if (violated_ || !on_ack(value)) return false;
      took_everything_ = !ignores_frames_ && !receiver_.dropped_payload();
      peer_closed_ = ignores_frames_ = true;
      return true;
    default:
      return peer_opened_ && on_flow_control(kind, value);
  }
}

bool Channel::on_flow_control(FrameKind kind, std::uint64_t value) {
  switch (kind) {
    case FrameKind::credit:
      return sender_.on_credit(value);
    case FrameKind::relinquish:
      return receiver_.window().on_relinquish(value);
    case FrameKind::waiting:
      return receiver_.on_waiting(value);
    case FrameKind::credit_request:
      receiver_.window().on_credit_request();
      return true;
    case FrameKind::reclaim:
      sender_.on_reclaim(value);
      return true;
    case FrameKind::none_waiting:
      receiver_.on_none_waiting();
      return true;
    case FrameKind::list_waiting:
      sender_.backlog().on_list_request();
      return true;
    case FrameKind::want:
      sender_.backlog().on_want(value);
      return true;
    default:
      return false;
  }
}

void Channel::on_close_confirmed() {
  if (!close_sent_ || peer_closed_) return;
  on_ack(sender_.payload_frames());
  peer_closed_ = ignores_frames_ = true;
}

void Channel::on_peer_closing() {
  peer_closing_ = true;
  sender_.stop(Error::peer_closed);
  sender_.fail_waiting(Error::peer_closed);
  finish_all(flushes_awaiting_ack_, Error::peer_closed);
}

bool Channel::on_ack(std::uint64_t count) {
  if (count < acknowledged_ || count > sender_.payload_frames()) return false;
  acknowledged_ = count;
  while (!flushes_awaiting_ack_.empty() && flushes_awaiting_ack_.front().mark <= count) {
    WaitOperation& flush = flushes_awaiting_ack_.front();
    flushes_awaiting_ack_.pop_front();
    flush.finish({});
  }
  return true;
}

void Channel::note_violation() {
  violated_ = ignores_frames_ = true;
  outbox_.request_pump();
}

}  // namespace halyard::protocol
