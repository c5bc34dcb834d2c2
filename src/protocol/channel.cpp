#include "protocol/channel.hpp"

#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::protocol {

Channel::Channel(Link& link, PayloadIo& io, Matcher& matcher, const Config& config)
    : outbox_{link, config.peer_token, config.must_stay_open},
      sender_{outbox_, io, config.peer_credit, config.max_pending, config.shares_clock},
      receiver_{outbox_, matcher, config.id, config.owner, config.our_credit, io, config.calls},
      opens_first_{config.opens_first || config.starts_open},
      takes_tagged_{config.takes_tagged},
      starts_open_{config.starts_open},
      established_{config.starts_open} {}

Counters Channel::counters() const {
  Counters both = receiver_.counters();
  both.stored_bytes = receiver_.stored_bytes();
  both.eager_sent = sender_.counters().eager_sent;
  both.rendezvous_sent = sender_.counters().rendezvous_sent;
  both.bytes_sent = sender_.counters().bytes_sent;
  both.credit_shortages = sender_.counters().credit_shortages;
  both.bytes_direct += sender_.counters().bytes_direct;
  both.bytes_staged += sender_.counters().bytes_staged;
  both.bytes_mapped += sender_.counters().bytes_mapped;
  return both;
}

void Channel::open() {
  if (opens_first_) send_open();
}

void Channel::send_open() {
  const std::uint64_t assumed = starts_open_ ? limits::min_credit_bytes : 0;
  if (starts_open_) sender_.assume_credit(assumed);
  outbox_.post(FrameKind::open, receiver_.window().open(assumed));
}

void Channel::start_send(SendOperation& send) {
  if (sender_.start(send)) pump();
}

void Channel::start_reply(Envelope& call, SendOperation& send) {
  if (!call.is_call) return send.finish(Error::not_a_call);
  if (call.replied) return send.finish(Error::already_replied);
  CallState& state = *call.call;
  const std::uint64_t terms = send.reply_terms;
  const bool is_part = terms == kReplyPart;
  if (is_part && is_open() && (state.is_cancelled || state.has_expired()))
    return send.finish(Error::call_cancelled);
  send.id = call.id;
  send.role = kReply;
  send.answered_call = call.serial;
  const bool is_in_stream = is_part || state.streams != nullptr;
  if (!(is_in_stream ? sender_.start_in_stream(send) : sender_.start(send))) return;
  if (is_part) state.streams = &sender_.streams();
  if (!is_part) receiver_.on_answered(call, is_failure(terms));
  // The caller must get its memory back, since the request may never be fetched.
  receiver_.decline_offer(call);
  pump();
}

Cancellation Channel::cancel(SendOperation& send, const error_code& reason) {
  outbox_.request_pump();  // A flush, a close or a blocked send may have waited for this one.
  return sender_.cancel(send, reason);
}

Cancellation Channel::abandon(SendOperation& send, const error_code& reason) {
  outbox_.request_pump();
  return sender_.abandon(send, reason);
}

void Channel::start_flush(WaitOperation& flush) {
  if (ended()) return flush.finish(delivery_);

  flushes_behind_sends_.push_back(flush);
  pump();
}

void Channel::ping() {
  outbox_.post(FrameKind::credit_request);
  outbox_.post(FrameKind::ack_request);
}

bool Channel::give_up_untaken(const error_code& reason) {
  outbox_.request_pump();
  return sender_.withdraw_untaken(reason);
}

void Channel::end_receives_and_calls(const error_code& reason) {
  receiver_.queues().for_each([&](auto& queues) { finish_all(queues.receives, reason); });
  sender_.abandon_replies(reason);
  receiver_.streams().end_all(reason);
}

void Channel::cancel_untagged(const error_code& reason) {
  sender_.cancel_untagged(reason);
  end_receives_and_calls(reason);
  finish_all(flushes_behind_sends_, reason);
  finish_all(flushes_awaiting_ack_, reason);
  outbox_.request_pump();
}

void Channel::start_close(WaitOperation& close) {
  sender_.stop(Error::endpoint_closed);
  receiver_.stop(Error::endpoint_closed, Error::endpoint_closed);
  receiver_.discard_stored(Receiver::Discard::unwanted);
  if (ended()) return close.finish(delivery_);
  state_ = State::closing;
  sender_.abandon_replies(Error::endpoint_closed);
  closes_.push_back(close);
  pump();
}

void Channel::start_wait_for_end(WaitOperation& wait) {
  if (ended()) return wait.finish(ending_);
  waits_for_end_.push_back(wait);
}

void Channel::start_drain(WaitOperation& drain) {
  if (ended()) return drain.finish({});
  if (state_ == State::open) state_ = State::draining;
  receiver_.begin_drain();
  drains_.push_back(drain);
  pump();
}

void Channel::end_drain() {
  has_drained_ = true;
  finish_all(waits_for_end_, {});
  receiver_.stop(end_of_stream(), end_of_stream());
}

void Channel::pump() {
  sender_.pump();
  receiver_.pump();
  if (!established_ || ack_wanted_ || peer_closed_ || state_ >= State::draining ||
      !flushes_behind_sends_.empty()) [[unlikely]] {
    advance();
  }
}

// Takes the steps of opening, flushing and closing that had to wait for something.
void Channel::advance() {
  while (!flushes_behind_sends_.empty() &&
         sender_.sent_all_before(flushes_behind_sends_.front().mark)) {
    WaitOperation& flush = flushes_behind_sends_.front();
    flushes_behind_sends_.pop_front();
    flush.mark = sender_.payload_frames();
    if (flush.mark <= acknowledged_) {
      flush.finish({});
    } else if (peer_closing_) {
      flush.finish(Error::peer_closed);
    } else {
      flushes_awaiting_ack_.push_back(flush);
      outbox_.post(FrameKind::ack_request);
    }
  }

  if (!drains_.empty() && sender_.is_idle() && receiver_.is_drained()) finish_all(drains_, {});

  // Waits while the link is still writing chunks, because only complete ones may be acknowledged.
  if (!ended() && !(peer_closed_ ? receiver_.landing() : receiver_.has_overdue_landings())) {
    if (peer_closed_) {
      send_close();
      end(Error::peer_closed, end_of_stream(), false);
    } else if (state_ == State::closing && sender_.sent_all_before(sender_.next_serial()) &&
               !receiver_.pulling() && !sender_.offers_answered_requests()) {
      send_close();
    }
    // Our close may be waiting for the peer, so tell the peer not to wait for the messages we drop.
    if (receiver_.dropped_payload() && !close_sent_ && !std::exchange(closing_sent_, true)) {
      outbox_.post(FrameKind::closing, receiver_.payload_frames());
    }
    if (!outbox_.busy() && std::exchange(ack_wanted_, false) && !close_sent_) {
      outbox_.post(FrameKind::ack, receiver_.payload_frames());
    }
  }
  outbox_.send_controls();
  established_ |= peer_opened_ && (opens_first_ || outbox_.empty());
}

void Channel::send_close() {
  if (!std::exchange(close_sent_, true)) outbox_.post(FrameKind::close, receiver_.payload_frames());
}

void Channel::leave(Receiver::Discard which) {
  // Stops the receiver first, so that the peer learns the outcome of each call before the close.
  receiver_.stop(aborted(), Error::endpoint_closed);
  receiver_.discard_stored(which);
  if (!ended() && !receiver_.landing()) send_close();
  end(aborted(), aborted(), true);
}

void Channel::abort() {
  receiver_.drop_messages_behind_losses();
  end(aborted(), aborted(), true);
  receiver_.discard_stored(Receiver::Discard::all);
  outbox_.shut();
}

void Channel::fail(const error_code& error) {
  // If the peer's close has arrived and only awaits a pump, the end is orderly after all.
  if (peer_closed_ && !receiver_.landing()) end(Error::peer_closed, end_of_stream(), false);
  if (!ended()) receiver_.drop_messages_behind_losses();
  end(error, error, false);
  outbox_.shut();
}

void Channel::end(const error_code& for_sends, const error_code& for_receives, bool by_user) {
  if (ended()) return;
  state_ = State::ended;
  ignores_frames_ = true;
  const bool orderly = for_sends == Error::peer_closed;
  const bool delivered = all_acknowledged() && sender_.has_nothing_unsent();
  const error_code later = by_user ? Error::endpoint_closed : for_sends;
  delivery_ = orderly && delivered ? error_code{} : later;
  ending_ = orderly || has_drained_ ? error_code{} : later;

  sender_.stop(later);
  sender_.fail(for_sends, acknowledged_);
  receiver_.stop(for_receives, by_user ? later : for_receives);
  receiver_.cut_off_pulls(for_sends);
  finish_all(flushes_awaiting_ack_, for_sends);
  finish_all(flushes_behind_sends_, orderly ? delivery_ : for_sends);
  finish_all(closes_, orderly ? delivery_ : for_sends);
  finish_all(drains_, {});
  finish_all(waits_for_end_, orderly ? ending_ : for_sends);
}

void Channel::on_link_ready() {
  outbox_.on_link_ready();
  sender_.on_link_ready();
  outbox_.request_pump();
}

}  // namespace halyard::protocol
