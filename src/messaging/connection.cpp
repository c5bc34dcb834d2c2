#include "messaging/connection.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <atomic>
#include <halyard/memory/device.hpp>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// How often a device that is copying a payload is asked whether it has failed.
constexpr Clock::duration kDeviceLookInterval = 250ms;

// How long a payload may stand still before a receive from any peer turns to the others.
constexpr Clock::duration kStallLookInterval = 50ms;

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
      stall_timer_{[this] { watch_for_stall(); }},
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
  if (lifeline_is_abused_) [[unlikely]]
    return fail(Error::protocol_violation, "it wrote to the lifeline");
  if (link_.failure() != nullptr) [[unlikely]] {
    channel_.mute();
    catch_up(kPollsToDrain);
    if (!lifeline_error_) read_lifeline();  // It may have confirmed our close before it went.
    if (fail_if_device_has()) return;
    return fail(Error::peer_lost, concat("UCX reports: ", link_.failure()));
  }
  if (link_.lands_on_device() && !device_timer_.timer_runs()) [[unlikely]]
    engine_.loop().poller().start_timer(device_timer_, kDeviceLookInterval);
  if (channel_.receiver().holds_up_any_peer() && !stall_timer_.timer_runs()) [[unlikely]] {
    bytes_at_last_look_ = channel_.counters().bytes_received;
    engine_.loop().poller().start_timer(stall_timer_, kStallLookInterval);
  }
  use().pump();
  if (on_open_ && channel_.established()) [[unlikely]]
    report_open({});
  if (channel_.peer_has_closed()) [[unlikely]]
    say_farewell();
  if (has_left_ && (farewell_received_ || peer_has_left_)) [[unlikely]]
    tear_down();
}

void Connection::watch_for_stall() {
  catch_up(kPollsToDrain);
  if (channel_.counters().bytes_received == bytes_at_last_look_)
    use().receiver().free_receives_from_any_peer();
  request_service();
}

bool Connection::fail_if_device_has() {
  const error_code fault = link_.device_fault();
  if (fault && in_job_) send_note(kDeviceFault);
  if (fault) fail(fault, "a device failed while UCX was using it: " + fault.message());
  return fault.failed();
}

void Connection::watch_device() {
  if (phase_ == Phase::running && link_.lands_on_device() && !fail_if_device_has())
    request_service();
}

void Connection::report_open(const error_code& error) {
  if (!error) log(LogLevel::info, "connected to ", describe());
  if (const OnOpen on_open = std::exchange(on_open_, nullptr)) on_open(error);
}

Counters Connection::counters() const {
  Counters all = channel_.counters();
  const std::uint64_t written = mapped_written_;
  const std::uint64_t read = mapped_read_;
  all.bytes_sent += written;
  all.bytes_received += read;
  all.bytes_mapped += written + read;
  return all;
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
