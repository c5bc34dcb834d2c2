#include "protocol/stream_sender.hpp"

#include "protocol/call_state.hpp"

namespace halyard::protocol {

error_code StreamSender::failure_of(std::uint64_t call) const {
  const auto found = streams_.find(call);
  return found == streams_.end() ? error_code{} : found->second.failure;
}

void StreamSender::add(SendOperation& reply) {
  streams_[reply.answered_call].held_back.push_back(reply);
  reply.is_held_back = true;
  advance(reply.answered_call);
}

void StreamSender::advance(std::uint64_t call) {
  const auto found = streams_.find(call);
  if (found == streams_.end()) return;
  Stream& stream = found->second;
  while (!stream.held_back.empty()) {
    SendOperation& reply = stream.held_back.front();
    const bool is_part = reply.reply_terms == kReplyPart;
    if (reply.is_held || (is_part && stream.untaken >= kStreamWindow)) return;
    if (is_part)
      stream.untaken += cost_of_part(reply.size, reply.pieces.views().size(), reply.header.size());
    stream.held_back.pop_front();
    reply.is_held_back = false;
    ready_.push_back(reply);
  }
  if (stream.is_released) streams_.erase(found);
}

bool StreamSender::on_credit(std::uint64_t call, std::uint64_t bytes) {
  const auto found = streams_.find(call);
  if (found == streams_.end()) return true;
  if (bytes > found->second.untaken) return false;
  found->second.untaken -= bytes;
  advance(call);
  return true;
}

void StreamSender::fail(std::uint64_t call, const error_code& reason, List<SendOperation>& unsent) {
  const auto found = streams_.find(call);
  if (found == streams_.end()) return;
  if (!found->second.failure) found->second.failure = reason;
  unsent.splice(unsent.end(), found->second.held_back);
  advance(call);
}

void StreamSender::release(std::uint64_t call) {
  streams_[call].is_released = true;
  advance(call);
}

}  // namespace halyard::protocol
