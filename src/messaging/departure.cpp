// The part of a connection that reads its lifeline, and ends it.

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "messaging/connection.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// Over a network, a peer's last frames may trail the end of its lifeline.
constexpr Clock::duration kLastFramesWait = 20ms;

}  // namespace

// Confirms the peer's close frame. A forced close may drop what is in flight, so each side waits
// for this confirmation from the other before it closes the link.
void Connection::say_farewell() {
  using enum Lifeline::Word;
  if (!std::exchange(farewell_sent_, true)) {
    log(LogLevel::info, "closed the connection to ", peer_address_);
    if (!lifeline_.say(channel_.took_everything() ? full_farewell : partial_farewell))
      return tear_down();
    engine_.poller().start_timer(timer_, engine_.settings().peer_timeout);
  }
  if (lifeline_.farewell() || lifeline_.error()) tear_down();
}

void Connection::read_lifeline() {
  if (lifeline_.read()) on_lifeline_news();
  if (lifeline_.error()) channel_.mute();
}

void Connection::on_lifeline_bytes(Bytes bytes) {
  lifeline_.take(bytes);
  on_lifeline_news();
}

void Connection::on_lifeline_news() {
  // Not until the channel is established: the peer's close frame may still be behind its open
  // frame, which this side must answer.
  if (lifeline_.peer_is_leaving() && channel_.established()) channel_.mute();
  if (lifeline_.farewell() == Lifeline::Word::full_farewell) channel_.on_close_confirmed();
  on_link_event();
}

// Reads the lifeline now and then before a send, because a write to a process that has exited
// resets the socket, and UCX then drops what it has not read. A peer announces that it leaves at
// least half a second before it exits.
[[gnu::noinline]] void Connection::heed_lifeline() {
  constexpr Clock::duration interval = 100ms;
  const Clock::time_point now = Clock::now();
  if (now - last_look_at_lifeline_ < interval) return;
  last_look_at_lifeline_ = now;
  read_lifeline();
}

// Not for a link that carries the lifeline, whose end comes as the link's failure.
void Connection::on_lifeline() {
  read_lifeline();
  if (!lifeline_.error()) return;
  lifeline_.stop_watching();
  frames_at_last_look_ = UINT64_MAX;
  last_frames_end_ = Clock::now() + engine_.settings().peer_timeout;
  await_last_frames();
}

void Connection::await_last_frames() {
  catch_up(kPollsToDrain);
  run_deferred();
  if (phase_ != Phase::running) return;
  // While a frame of ours is stuck in the link, the link cannot tell whether it still holds any of
  // the peer's.
  if (lifeline_.heard_goodbye() && !channel_.has_frame_in_link() &&
      Clock::now() < last_frames_end_ && link_->may_hide_frames())
    return engine_.poller().start_timer(timer_, kLastFramesWait);
  const bool more_may_come = transport() != Transport::shared_memory &&
                             frames_at_last_look_ != channel_.receiver().payload_frames();
  if (!more_may_come)
    return fail(Error::peer_lost, "its socket reports: " + lifeline_.error().message());
  frames_at_last_look_ = channel_.receiver().payload_frames();
  // A rank that has said goodbye is not dead, and its frames come as slowly as its link is.
  engine_.poller().start_timer(
      timer_, lifeline_.heard_goodbye() ? engine_.settings().peer_timeout : kLastFramesWait);
}

void Connection::on_timer() {
  if (lifeline_.error()) {
    await_last_frames();
  } else if (has_undelivered_sends()) {
    engine_.poller().start_timer(timer_, engine_.settings().peer_timeout);
  } else {
    fail(timed_out(), "it did not confirm the close");
  }
}

// The peer may fetch a call's payload just after it replies, but may also never fetch it. So
// answered calls are withdrawn only after a grace period.
void Connection::start_close(protocol::WaitOperation& close) {
  if (phase_ == Phase::running)
    engine_.poller().start_timer(close_timer_, engine_.settings().cancel_grace);
  use().start_close(close);
}

void Connection::leave() {
  engine_.connections().erase(id_);
  on_open_ = nullptr;
  const bool was_running = phase_ == Phase::running && !channel_.ended();
  using Discard = protocol::Receiver::Discard;
  const Discard while_running = keeps_messages_ ? Discard::none : Discard::unwanted;
  channel_.leave(engine_.is_shut_down() ? Discard::all : while_running);
  if (!was_running) return;
  if (!channel_.established() || channel_.sender().link_reads_payload() ||
      channel_.receiver().landing()) {
    return tear_down();
  }
  has_left_ = true;
  if (!lifeline_.error() && lifeline_.say(Lifeline::Word::leaving))
    engine_.poller().start_timer(timer_, engine_.settings().peer_timeout);
  run_deferred();
}

void Connection::abort() {
  on_open_ = nullptr;
  channel_.abort();
  tear_down();
}

void Connection::abort_for_user() {
  in_job_ && !channel_.ended() ? use().cancel_untagged(aborted()) : abort();
}

void Connection::fail(const error_code& error, const std::string& cause) {
  const bool was_ended = channel_.ended();
  channel_.fail(error);
  if (!was_ended && !channel_.peer_has_closed()) {
    failure_ = cause;
    log(LogLevel::warn, "lost the connection to ", peer_address_, ": ", cause);
  }
  // An established connection counts as opened, so that what a short-lived client sent can still be
  // accepted and received.
  if (on_open_) report_open(channel_.established() ? error_code{} : error);
  tear_down();
}

void Connection::tear_down() {
  if (phase_ != Phase::running) return;
  phase_ = Phase::releasing;
  use().fail(Error::endpoint_closed);  // The channel has ended already; this stops its sends.
  lifeline_.close();
  link_->close();
  timer_.stop_timer();
  close_timer_.stop_timer();
  stall_watchdog_.reset();
  on_link_event();
}

void Connection::try_release() {
  if (phase_ == Phase::releasing && link_->try_release()) {
    phase_ = Phase::storing;
    if (keeps_messages_) engine_.leftovers().add(leftovers_);
  }
  if (phase_ != Phase::storing) return;
  if (channel_.receiver().stores_messages() && !engine_.is_shut_down()) return;
  phase_ = Phase::gone;
  engine_.leftovers().remove(leftovers_);
  leave_list<DeferredTask>(*this);
  engine_.resources().retire(*this);
}

bool Connection::wants_to_linger() const {
  if (phase_ == Phase::running && farewell_sent_) return is_lifeline_congested();
  // A frame sent through shared memory is already with the peer, but TCP may still hold one.
  return phase_ == Phase::running && !channel_.all_acknowledged() && !channel_.peer_has_closed() &&
         (!channel_.all_handed_over() || transport() != Transport::shared_memory);
}

bool Connection::has_undelivered_sends() const {
  if (phase_ != Phase::running || is_given_up_ || lifeline_.error() || channel_.peer_has_closed() ||
      channel_.peer_has_completed_sends() || suspected_at_ == channel_.signs_of_life()) {
    return false;
  }
  const protocol::Sender& sender = channel_.sender();
  if (sender.owes_a_frame()) return true;
  // What the next kernel has acknowledged may still be in a proxy, which drops it when we close.
  if (is_indirect_ && link_->carries_lifeline()) return true;
  // The last bytes in the kernel's queue may belong to aborted sends, which need no delivery.
  return link_->has_unsafe_bytes(sender.tail().bytes);
}

void Connection::destroy() {
  tear_down();
  link_->release_now();
  try_release();
}

}  // namespace halyard::messaging
