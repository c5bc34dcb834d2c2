#include "messaging/connection.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <halyard/memory/device.hpp>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// On a lifeline after the handshake: "I have your close frame", and whether all that
// came before it was taken.
constexpr std::array<std::byte, 1> kFullFarewell{std::byte{'.'}};
constexpr std::array<std::byte, 1> kPartialFarewell{std::byte{','}};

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

// How often a device that is copying a payload is asked whether it has failed.
constexpr Clock::duration kDeviceLookInterval = 250ms;

EndpointId new_endpoint_id() {
  static std::atomic<std::uint64_t> last{0};
  return EndpointId{++last};
}

}  // namespace

Connection::Connection(Engine& engine, Terms terms)
    : engine_{engine},
      port_{std::move(terms.port)},
      id_{new_endpoint_id()},
      link_{port_->worker(), *this, terms.peer_ucx_address, engine.settings()},
      channel_{link_,
               engine.matcher(),
               {.id = id_,
                .owner = this,
                .opens_first = terms.accepted,
                .peer_token = terms.peer_token,
                .our_credit = engine.settings().credit_bytes,
                .peer_credit = terms.peer_credit,
                .sizes = link_.sizes(),
                .takes_tagged = terms.in_job}},
      in_job_{terms.in_job},
      lifeline_watch_{engine.loop().poller(), [this] { on_lifeline(); }},
      timer_{[this] { on_timer(); }},
      device_timer_{[this] { watch_device(); }},
      peer_address_{std::move(terms.peer_address)},
      obstacle_{std::move(terms.obstacle)} {
  link_.attach(channel_, terms.our_token);
}

void Connection::start(Socket lifeline, OnOpen on_open) {
  engine_.adopt(shared_from_this());
  engine_.connections().emplace(id_, this);
  on_open_ = std::move(on_open);
  lifeline_ = std::move(lifeline);
  use().open();
  if (lifeline_.is_open()) lifeline_watch_.start(lifeline_.number(), EPOLLIN);
}

void Connection::send_note(std::uint32_t note) {
  std::array<std::byte, kNoteSize> bytes{kNote};
  protocol::WireWriter{&bytes[1]}.put(note);
  // If that fails, nobody is there to hear it.
  [[maybe_unused]] const error_code error = lifeline_.write(bytes);
}

bool Connection::note_unawaited_send() {
  if (transport() != Transport::tcp) return false;
  constexpr auto longest_pause = std::chrono::microseconds{50};
  const Clock::time_point now = Clock::now();
  const bool is_quick = now - std::exchange(last_send_, now) < longest_pause;
  const unsigned step = engine_.loop().steps();
  burst_ = std::exchange(burst_step_, step) == step && is_quick ? burst_ + 1 : 1;
  return in_burst();
}

void Connection::catch_up(int most_polls) {
  // Other peers of a shared port could keep it busy for ever, so only our own frames buy time.
  constexpr int patience = 64;
  for (int others = 0; others < patience && most_polls > 0 && port_ != nullptr; --most_polls) {
    const std::uint64_t before = channel_.receiver().payload_frames();
    if (port_->progress() == 0) break;
    port_->touch();
    others = channel_.receiver().payload_frames() == before ? others + 1 : 0;
  }
}

void Connection::serve() {
  if (phase_ != Phase::running) return try_release();
  if (channel_.violated()) [[unlikely]] {
    return fail(Error::protocol_violation, "it sent a malformed or impossible frame");
  }
  if (link_.failure() != nullptr) [[unlikely]] {
    if (!lifeline_error_) read_lifeline();  // It may have confirmed our close before it went.
    if (fail_if_device_has()) return;
    return fail(Error::peer_lost, concat("UCX reports: ", link_.failure()));
  }
  if (link_.lands_on_device() && !device_timer_.timer_runs()) [[unlikely]]
    engine_.loop().poller().start_timer(device_timer_, kDeviceLookInterval);
  use().pump();
  if (on_open_ && channel_.established()) [[unlikely]]
    report_open({});
  if (channel_.peer_has_closed()) [[unlikely]]
    say_farewell();
}

bool Connection::fail_if_device_has() {
  const error_code fault = link_.device_fault();
  if (fault) fail(fault, "a device failed while UCX was using it: " + fault.message());
  return fault.failed();
}

void Connection::watch_device() {
  if (phase_ == Phase::running && link_.lands_on_device() && !fail_if_device_has())
    request_service();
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

void Connection::report_open(const error_code& error) {
  if (!error) log(LogLevel::info, "connected to ", describe());
  if (const OnOpen on_open = std::exchange(on_open_, nullptr)) on_open(error);
}

bool Connection::read_lifeline() {
  std::array<std::byte, 1> byte{};
  while (lifeline_.read(byte, lifeline_error_) != 0) {
    if (!on_lifeline_byte(byte[0])) return false;
  }
  return true;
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
  if (byte == kFullFarewell[0]) channel_.on_close_confirmed();
  request_service();
  return (byte == kFullFarewell[0] || byte == kPartialFarewell[0]) &&
         !std::exchange(farewell_received_, true);
}

void Connection::on_lifeline() {
  if (!read_lifeline()) return fail(Error::protocol_violation, "it wrote to the lifeline");
  if (!lifeline_error_) return;
  lifeline_watch_.stop();
  channel_.sender().halt_streams();
  frames_at_last_look_ = UINT64_MAX;
  last_frames_end_ = Clock::now() + engine_.settings().peer_timeout;
  await_last_frames();
}

// The ranks of a job write to one queue, where an entry that is begun hides all later ones. UCX
// then refuses to arm, but also while a send waits for room, which one to this peer does for ever.
bool Connection::may_have_hidden_frames() {
  if (transport() != Transport::shared_memory || last_note_ != kGoodbye) return false;
  if (!channel_.all_handed_over()) return false;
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
  if (phase_ == Phase::releasing) {
    log(has_own_port() ? LogLevel::debug : LogLevel::error, "UCX did not close the endpoint to ",
        peer_address_, "; ending its worker");
    destroy();
  } else if (lifeline_error_) {
    await_last_frames();
  } else {
    fail(timed_out(), "it did not confirm the close");
  }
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
  if (!lifeline_error_)
    engine_.loop().poller().start_timer(timer_, engine_.settings().peer_timeout);
  serve();
}

void Connection::abort() {
  on_open_ = nullptr;
  channel_.abort();
  tear_down();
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
  }
  if (phase_ != Phase::storing) return;
  if (channel_.receiver().stores_messages() && !engine_.is_shut_down()) return;
  phase_ = Phase::gone;
  leave_list<Service>(*this);
  engine_.retire(*this);
}

bool Connection::wants_to_linger(bool for_long) const {
  if (for_long && !patient_) return false;
  // A frame is in the peer's memory once shared memory has taken it. TCP may still hold it.
  return phase_ == Phase::running && !channel_.all_acknowledged() && !channel_.peer_has_closed() &&
         (!channel_.all_handed_over() || transport() != Transport::shared_memory);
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

std::string Connection::describe() const {
  std::string text =
      concat(peer_address_, " over ", to_string(transport()), " (", link_.lanes(), ')');
  if (!obstacle_.empty()) text += "; no shared memory because " + obstacle_;
  if (Device::count() != 0) {
    text += device_path() == DevicePath::direct
                ? "; device memory goes directly"
                : "; device memory is staged through the host because " + link_.device_obstacle();
  }
  if (!failure_.empty()) text += "; broken because " + failure_;
  return text;
}

}  // namespace halyard::messaging
