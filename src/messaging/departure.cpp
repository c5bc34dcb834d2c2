#include "messaging/departure.hpp"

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

Departure::Departure(Connection& connection, transport::Link& link, bool is_indirect)
    : connection_{connection},
      link_{link},
      channel_{connection.channel()},
      peer_timeout_{connection.engine().settings().peer_timeout},
      is_indirect_{is_indirect},
      lifeline_{connection.engine().poller(), link, connection.is_in_job(),
                [this] { on_lifeline(); }} {}

void Departure::wait(Clock::duration time) {
  connection_.engine().poller().start_timer(timer_, time);
}

void Departure::announce() {
  has_left_ = true;
  if (!lifeline_.error() && lifeline_.say(Lifeline::Word::leaving)) wait(peer_timeout_);
}

[[gnu::noinline]] void Departure::take_next_step() {
  if (channel_.peer_has_closed()) say_farewell();
  if (has_left_ && (lifeline_.farewell() || lifeline_.peer_is_leaving())) connection_.tear_down();
}

void Departure::end() {
  lifeline_.close();
  timer_.stop_timer();
}

// Confirms the peer's close frame. A forced close may drop what is in flight, so each side waits
// for this confirmation from the other before it closes the link.
void Departure::say_farewell() {
  using enum Lifeline::Word;
  if (!std::exchange(farewell_sent_, true)) {
    log(LogLevel::info, "closed the connection to ", connection_.peer_address());
    if (!lifeline_.say(channel_.took_everything() ? full_farewell : partial_farewell)) {
      lifeline_.read();  // A rank's goodbye may still be in the socket.
      return connection_.tear_down();
    }
    wait(peer_timeout_);
  }
  if (lifeline_.farewell() || lifeline_.error()) connection_.tear_down();
}

void Departure::read_lifeline() {
  if (lifeline_.read()) on_lifeline_news();
  if (lifeline_.error()) channel_.mute();
}

void Departure::on_lifeline_bytes(Bytes bytes) {
  lifeline_.take(bytes);
  on_lifeline_news();
}

void Departure::on_lifeline_news() {
  // Not until the channel is established: the peer's close frame may still be behind its open
  // frame, which this side must answer.
  if (lifeline_.peer_is_leaving() && channel_.established()) channel_.mute();
  if (lifeline_.farewell() == Lifeline::Word::full_farewell) channel_.on_close_confirmed();
  connection_.on_link_event();
}

// Reads the lifeline now and then before a send, because a write to a process that has exited
// resets the socket, and UCX then drops what it has not read. A peer announces that it leaves at
// least half a second before it exits.
[[gnu::noinline]] void Departure::look_at_lifeline() {
  constexpr Clock::duration interval = 100ms;
  const Clock::time_point now = Clock::now();
  if (now - last_look_at_lifeline_ < interval) return;
  last_look_at_lifeline_ = now;
  read_lifeline();
}

// Not for a link that carries the lifeline, whose end comes as the link's failure.
void Departure::on_lifeline() {
  read_lifeline();
  if (!lifeline_.error()) return;
  lifeline_.stop_watching();
  frames_at_last_look_ = UINT64_MAX;
  await_last_frames();
}

void Departure::await_last_frames() {
  connection_.catch_up(Connection::kPollsToDrain);
  connection_.run_deferred();
  if (!connection_.is_running()) return;
  const bool more_may_come = link_.transport() != Transport::shared_memory &&
                             frames_at_last_look_ != channel_.receiver().payload_frames();
  if (!more_may_come)
    return connection_.fail(Error::peer_lost, "its socket reports: " + lifeline_.error().message());
  frames_at_last_look_ = channel_.receiver().payload_frames();
  // A rank that has said goodbye is not dead, and its frames come as slowly as its link is.
  wait(lifeline_.heard_goodbye() ? peer_timeout_ : kLastFramesWait);
}

void Departure::on_timer() {
  if (lifeline_.error()) {
    await_last_frames();
  } else if (has_undelivered_sends()) {
    wait(peer_timeout_);
  } else {
    connection_.fail(timed_out(), "it did not confirm the close");
  }
}

bool Departure::wants_to_linger() const {
  if (connection_.is_running() && farewell_sent_) return is_lifeline_congested();
  // A frame sent through shared memory is already with the peer, but TCP may still hold one.
  return connection_.is_running() && !channel_.all_acknowledged() && !channel_.peer_has_closed() &&
         (!channel_.all_handed_over() || link_.transport() != Transport::shared_memory);
}

bool Departure::has_undelivered_sends() const {
  if (!connection_.is_running() || is_given_up_ || lifeline_.error() ||
      channel_.peer_has_closed() || channel_.peer_has_completed_sends() ||
      suspected_at_ == channel_.signs_of_life()) {
    return false;
  }
  const protocol::Sender& sender = channel_.sender();
  if (sender.owes_a_frame()) return true;
  // What the next kernel has acknowledged may still be in a proxy, which drops it when we close.
  if (is_indirect_ && link_.carries_lifeline()) return true;
  // The last bytes in the kernel's queue may belong to aborted sends, which need no delivery.
  return link_.has_unsafe_bytes(sender.tail().bytes);
}

}  // namespace halyard::messaging
