// The part of a connection that reads its lifeline, and ends it.
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "messaging/connection.hpp"
#include "messaging/kernel_queues.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// On a lifeline after the handshake: "I have your close frame", and whether all that
// came before it was taken.
constexpr std::array<std::byte, 1> kFullFarewell{std::byte{'.'}};
constexpr std::array<std::byte, 1> kPartialFarewell{std::byte{','}};

// "I read no more frames, and may exit once your kernel has all of mine."
constexpr std::array<std::byte, 1> kLeaving{std::byte{';'}};
// Followed by a number of four bytes.
constexpr std::byte kNote{'!'};
constexpr std::size_t kNoteSize = 5;

// Over a network, a peer's last frames may trail the end of its lifeline.
constexpr Clock::duration kLastFramesWait = 20ms;

// UCX sometimes never gives back a rendezvous receive whose sender died. Ending its worker does,
// and that need not wait if no other peer uses the worker.
constexpr Clock::duration kOwnPortCloseWait = 5ms;

// Far longer than a device takes for the largest chunk. It must end, because UCX reports the copy
// only when it has also told a peer that may be dead.
constexpr Clock::duration kLeastDeviceGrace = 1s;

}  // namespace

void Connection::send_note(std::uint32_t note) {
  std::array<std::byte, kNoteSize> bytes{kNote};
  protocol::WireWriter{&bytes[1]}.put(note);
  // If that fails, nobody is there to hear it.
  [[maybe_unused]] const error_code error = lifeline_.write(bytes);
}

// A forced close may drop what is in flight, so each side waits until the other has its close.
void Connection::say_farewell() {
  if (!std::exchange(farewell_sent_, true)) {
    log(LogLevel::info, "closed the connection to ", peer_address_);
    if (lifeline_.write(channel_.took_everything() ? kFullFarewell : kPartialFarewell)) {
      farewell_received_ = true;  // Nobody is left to wait for.
    }
    engine_.loop().poller().start_timer(timer_, engine_.settings().peer_timeout);
  }
  if (farewell_received_ || lifeline_error_) tear_down();
}

void Connection::read_lifeline() {
  std::array<std::byte, 1> byte{};
  while (!lifeline_is_abused_ && lifeline_.read(byte, lifeline_error_) != 0) {
    lifeline_is_abused_ = !on_lifeline_byte(byte[0]);
    request_service();
  }
  if (lifeline_error_) channel_.mute();
}

// A write to a process that has exited resets the socket, and UCX then drops what it has not read.
// The peer says that it leaves at least half a second before it exits.
[[gnu::noinline]] void Connection::heed_lifeline() {
  constexpr Clock::duration interval = 100ms;
  const Clock::time_point now = Clock::now();
  if (now - last_look_at_lifeline_ < interval || !lifeline_.is_open() || lifeline_error_) return;
  last_look_at_lifeline_ = now;
  read_lifeline();
}

bool Connection::on_lifeline_byte(std::byte byte) {
  if (!unfinished_note_.empty() || (in_job_ && byte == kNote)) {
    unfinished_note_.push_back(byte);
    if (unfinished_note_.size() < kNoteSize) return true;
    last_note_ = protocol::WireReader{Bytes{unfinished_note_}.subspan(1)}.take<std::uint32_t>();
    unfinished_note_.clear();
    if (on_note_) on_note_(*last_note_);
    return true;
  }
  if (byte == kLeaving[0]) {
    // Its close frame may still be behind the open that this side must answer.
    if (channel_.established()) channel_.mute();
    return !std::exchange(peer_has_left_, true);
  }
  if (byte == kFullFarewell[0]) channel_.on_close_confirmed();
  return (byte == kFullFarewell[0] || byte == kPartialFarewell[0]) &&
         !std::exchange(farewell_received_, true);
}

void Connection::on_lifeline() {
  read_lifeline();
  if (!lifeline_error_) return;
  lifeline_watch_.stop();
  frames_at_last_look_ = UINT64_MAX;
  last_frames_end_ = Clock::now() + engine_.settings().peer_timeout;
  await_last_frames();
}

// The ranks of a job write to one queue, where an entry that is begun hides all later ones. UCX
// then refuses to arm, but also while a send waits for room, which one to this peer does for ever.
bool Connection::may_have_hidden_frames() {
  if (transport() != Transport::shared_memory || last_note_ != kGoodbye) return false;
  if (channel_.has_frame_in_link()) return false;
  port_->touch();
  return Clock::now() < last_frames_end_ && !port_->worker().arm();
}

void Connection::await_last_frames() {
  catch_up(kPollsToDrain);
  serve();
  if (phase_ != Phase::running) return;
  if (may_have_hidden_frames()) return engine_.loop().poller().start_timer(timer_, kLastFramesWait);
  const bool more_may_come = transport() != Transport::shared_memory &&
                             frames_at_last_look_ != channel_.receiver().payload_frames();
  if (!more_may_come)
    return fail(Error::peer_lost, "its socket reports: " + lifeline_error_.message());
  frames_at_last_look_ = channel_.receiver().payload_frames();
  // A rank that has said goodbye is not dead, and its frames come as slowly as its link is.
  engine_.loop().poller().start_timer(
      timer_, last_note_ == kGoodbye ? engine_.settings().peer_timeout : kLastFramesWait);
}

void Connection::on_timer() {
  if (phase_ == Phase::releasing && !has_own_port() && link_.lands_on_device() &&
      link_.device_fault()) {
    // Ending the worker would cut off the other peers, and a failed device writes no more.
    link_.forget_landings();
  } else if (phase_ == Phase::releasing) {
    log(has_own_port() ? LogLevel::debug : LogLevel::error, "UCX did not close the endpoint to ",
        peer_address_, "; ending its worker");
    destroy();
  } else if (lifeline_error_) {
    await_last_frames();
  } else if (has_undelivered_sends()) {
    engine_.loop().poller().start_timer(timer_, engine_.settings().peer_timeout);
  } else {
    fail(timed_out(), "it did not confirm the close");
  }
}

// A callee may fetch a request just after its reply, but may also hold it unfetched until the end.
void Connection::start_close(protocol::WaitOperation& close) {
  if (phase_ == Phase::running)
    engine_.loop().poller().start_timer(close_timer_, engine_.settings().cancel_grace);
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
  if (!channel_.established() || channel_.sender().memory_is_lent() ||
      channel_.receiver().landing()) {
    return tear_down();
  }
  has_left_ = true;
  // If that fails, nobody is there to hear it.
  if (!lifeline_error_ && !lifeline_.write(kLeaving))
    engine_.loop().poller().start_timer(timer_, engine_.settings().peer_timeout);
  serve();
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
  // What a short-lived client sent before it went is still to be accepted and received.
  if (on_open_) report_open(channel_.established() ? error_code{} : error);
  tear_down();
}

void Connection::tear_down() {
  if (phase_ != Phase::running) return;
  phase_ = Phase::releasing;
  use().fail(Error::endpoint_closed);  // It has ended already; this only silences it.
  lifeline_watch_.stop();
  lifeline_ = Socket{};
  link_.close();
  timer_.stop_timer();
  device_timer_.stop_timer();
  stall_timer_.stop_timer();
  close_timer_.stop_timer();
  if (!link_.draining()) {
    Clock::duration grace = engine_.settings().cancel_grace;
    if (link_.lands_on_device()) {
      grace = std::max(grace, kLeastDeviceGrace);
    } else if (has_own_port()) {
      grace = kOwnPortCloseWait;
    }
    grace_end_ = Clock::now() + grace;
    engine_.loop().poller().start_timer(timer_, grace);
  }
  request_service();
}

void Connection::try_release() {
  if (phase_ == Phase::releasing) port_->touch();
  if (phase_ == Phase::releasing && link_.try_release()) {
    phase_ = Phase::storing;
    timer_.stop_timer();
    port_ = nullptr;
    if (keeps_messages_) engine_.leftovers().add(leftovers_);
  }
  if (phase_ != Phase::storing) return;
  if (channel_.receiver().stores_messages() && !engine_.is_shut_down()) return;
  phase_ = Phase::gone;
  engine_.leftovers().remove(leftovers_);
  leave_list<Service>(*this);
  engine_.retire(*this);
}

bool Connection::wants_to_linger() const {
  // A frame is in the peer's memory once shared memory has taken it. TCP may still hold it.
  return phase_ == Phase::running && !channel_.all_acknowledged() && !channel_.peer_has_closed() &&
         (!channel_.all_handed_over() || transport() != Transport::shared_memory);
}

bool Connection::has_undelivered_sends() const {
  if (phase_ != Phase::running || is_given_up_ || lifeline_error_ || channel_.peer_has_closed() ||
      channel_.peer_has_completed_sends() || suspected_at_ == channel_.signs_of_life()) {
    return false;
  }
  const protocol::Sender& sender = channel_.sender();
  if (sender.owes_a_frame()) return true;
  // Shared memory and a network card need no help from the peer for what they have taken.
  if (transport() != Transport::tcp) return false;
  // The end of the queue may be of sends that were aborted, and of those one chunk may be in UCX.
  const std::uint64_t tail = sender.tail().bytes;
  const std::uint64_t aborted_bytes =
      tail - std::min<std::uint64_t>(tail, link_.sizes().copied_chunk);
  return longest_send_queue(port_->worker().descriptor()).value_or(UINT64_MAX) > aborted_bytes;
}

void Connection::destroy() {
  tear_down();
  for (int patience = 1000; phase_ == Phase::releasing && patience > 0;) {
    if (!link_.copies_by_ipc() || Clock::now() >= grace_end_) --patience;
    port_->progress();
    try_release();
  }
  if (phase_ == Phase::releasing) port_->destroy();
  try_release();
}

}  // namespace halyard::messaging
