#include "protocol/stream_receiver.hpp"

#include <utility>

#include "core/explained.hpp"
#include "protocol/receiver.hpp"

namespace halyard::protocol {
namespace {

std::uint64_t cost_of(const Envelope& part) {
  return cost_of_part(part.size, part.info.piece_sizes().size(), part.info.header().size());
}

}  // namespace

void StreamReceiver::open(Envelope& first) {
  const auto entry =
      streams_.emplace(first.call->answered_call, Stream{.deadline = first.call->deadline}).first;
  entry->second.spent = cost_of(first);
  note_taken(entry, first);
}

bool StreamReceiver::expects(std::uint64_t call) const {
  const auto found = streams_.find(call);
  return found != streams_.end() && !found->second.has_last && !found->second.failure;
}

bool StreamReceiver::on_reply(Envelope& reply) {
  const auto entry = streams_.find(reply.call->answered_call);
  Stream& stream = entry->second;
  stream.has_last = !reply.has_more();
  const bool fits = stream.has_last || stream.spent < kStreamWindow;
  stream.spent += cost_of(reply);
  reply.call->deadline = stream.deadline;
  stream.replies.push_back(reply);
  serve(entry);
  return fits;
}

void StreamReceiver::end(std::uint64_t call, const error_code& reason) {
  if (!expects(call)) return;
  const auto entry = streams_.find(call);
  entry->second.failure = reason;
  outbox_.post(FrameKind::stream_closed, call);  // The callee may still be holding parts back.
  serve(entry);
}

void StreamReceiver::end_all(const error_code& reason) {
  for (auto next = streams_.begin(); next != streams_.end();) end((next++)->first, reason);
}

void StreamReceiver::start_next(std::uint64_t call, ReceiveOperation& next) {
  const auto entry = streams_.find(call);
  if (entry == streams_.end() || entry->second.next != nullptr) {
    return next.finish(explained(
        Error::bad_argument, "the stream has ended, or its next reply is already being awaited"));
  }
  // The callee may be waiting for the fetch before it sends more.
  if (Envelope* const latest = entry->second.latest) latest->receiver.skip(*latest);
  entry->second.next = &next;
  serve(entry);
}

void StreamReceiver::cancel_next(std::uint64_t call, const error_code& reason) {
  close(streams_.find(call), reason);
}

void StreamReceiver::on_released(const Envelope& part) {
  const auto entry = streams_.find(part.call->answered_call);
  if (entry == streams_.end() || entry->second.latest != &part) return;
  entry->second.latest = nullptr;
  if (entry->second.next == nullptr) close(entry, {});
}

void StreamReceiver::note_taken(Streams::iterator entry, Envelope& part) {
  Stream& stream = entry->second;
  stream.latest = &part;
  stream.owed += cost_of(part);
  if (stream.owed < kStreamWindow / 4) return;
  stream.spent -= stream.owed;
  outbox_.post(FrameKind::stream_credit, entry->first,
               static_cast<MessageId>(std::exchange(stream.owed, 0)));
}

void StreamReceiver::serve(Streams::iterator entry) {
  Stream& stream = entry->second;
  if (stream.next == nullptr || (stream.replies.empty() && !stream.failure)) return;
  if (stream.replies.empty()) return close(entry, stream.failure);
  ReceiveOperation& next = *std::exchange(stream.next, nullptr);
  Envelope& reply = stream.replies.front();
  stream.replies.pop_front();
  reply.has_more() ? note_taken(entry, reply) : void(streams_.erase(entry));
  next.envelope = &reply;
  next.finish({});
}

// `reason` is a copy, because it may be the stream's own.
void StreamReceiver::close(Streams::iterator entry, error_code reason) {
  if (expects(entry->first)) outbox_.post(FrameKind::stream_closed, entry->first);
  const auto closed = streams_.extract(entry);
  Stream& stream = closed.mapped();
  while (!stream.replies.empty()) {
    Envelope& reply = stream.replies.front();
    stream.replies.pop_front();
    Receiver::release(reply);
  }
  if (stream.next != nullptr) stream.next->finish(reason);
}

}  // namespace halyard::protocol
