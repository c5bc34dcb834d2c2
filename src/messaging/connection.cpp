#include "messaging/connection.hpp"

#include <algorithm>
#include <atomic>
#include <halyard/memory/device.hpp>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "core/metrics.hpp"
#include "messaging/listening_port.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

// How long a payload may stand still before a receive from any peer turns to the others.
constexpr Clock::duration kStallLookInterval = 50ms;

EndpointId new_endpoint_id() {
  static std::atomic<std::uint64_t> last{0};
  return EndpointId{++last};
}

}  // namespace

Connection::Connection(Engine& engine, std::unique_ptr<transport::Link> link, Terms terms)
    : engine_{engine},
      bursts_{link->transport() == Transport::tcp},
      id_{new_endpoint_id()},
      link_{std::move(link)},
      channel_{*link_,
               payloads_,
               engine.matcher(),
               {.id = id_,
                .owner = this,
                .opens_first = terms.accepted,
                .peer_token = terms.peer_token,
                .our_credit = engine.settings().credit_bytes,
                .peer_credit = terms.peer_credit,
                .takes_tagged = terms.in_job,
                .must_stay_open = terms.in_job,
                .starts_open = terms.starts_open,
                .shares_clock = terms.shares_clock,
                .calls = terms.calls}},
      terms_{std::move(terms)} {
  link_->attach(*this, channel_, terms_.our_token);
}

void Connection::start_trial(OnOpen on_probe) {
  engine_.resources().adopt(shared_from_this());
  is_on_trial_ = true;
  on_open_ = std::move(on_probe);
  if (terms_.accepted) channel_.probe();
}

void Connection::start(SecureSocket lifeline, OnOpen on_open) {
  is_on_trial_ = false;
  engine_.resources().adopt(shared_from_this());
  engine_.connections().emplace(id_, this);
  on_open_ = std::move(on_open);
  departure_.lifeline().start(std::move(lifeline));
  use().open();
}

void Connection::catch_up(int most_polls) {
  // Other peers could keep a shared UCX worker busy for ever, so only our frames reset the count.
  // A link that carries its own lifeline polls nothing but this peer.
  const int patience = link_->carries_lifeline() ? most_polls : 256;
  for (int others = 0; others < patience && most_polls > 0; --most_polls) {
    const std::uint64_t before = channel_.receiver().payload_frames();
    if (link_->poll() == 0) break;
    others = channel_.receiver().payload_frames() == before ? others + 1 : 0;
  }
}

void Connection::look_for_end() {
  constexpr int polls = 64;
  if (!is_running()) return;
  catch_up(polls);
  departure_.read_lifeline();
  if (link_->failure() != nullptr) channel_.mute();
}

void Connection::run_deferred() {
  if (!is_running()) return try_release();
  if (channel_.violated()) [[unlikely]]
    return fail(Error::protocol_violation, "it sent a malformed or impossible frame");
  if (lifeline().is_abused()) [[unlikely]]
    return fail(Error::protocol_violation, "it wrote to the lifeline");
  if (link_->failure() != nullptr) [[unlikely]]
    return on_link_failure();
  if (channel_.receiver().minds_a_stall() && !stall_watchdog_) [[unlikely]]
    watch_for_stall();

  use().pump();
  if (on_open_ && (is_on_trial_ ? channel_.is_probed() : channel_.established())) [[unlikely]]
    report_open({});
  departure_.after_pump();
}

void Connection::on_link_failure() {
  channel_.mute();
  catch_up(kPollsToDrain);
  departure_.read_lifeline();  // The peer may have confirmed our close before it went.
  const error_code fault = link_->device_fault();
  if (!fault) {
    return fail(link_->is_violated() ? Error::protocol_violation : Error::peer_lost,
                concat(link_->reporter(), " reports: ", link_->failure()));
  }
  if (is_in_job()) lifeline().send_note(Lifeline::kDeviceFault);
  fail(fault, "a device failed while UCX was using it: " + fault.message());
}

void Connection::watch_for_stall() {
  const auto received = [this] { return channel_.counters().bytes_received; };
  stall_watchdog_.emplace(engine_.poller(), kStallLookInterval, received, [this, received] {
    const std::uint64_t before = received();
    catch_up(kPollsToDrain);
    if (received() == before) use().receiver().on_stall();
    stall_watchdog_.reset();
    on_link_event();
  });
}

void Connection::report_open(const error_code& error) {
  if (!error && !is_on_trial_) log(LogLevel::info, "connected to ", describe());
  if (const OnOpen on_open = std::exchange(on_open_, nullptr)) on_open(error);
}

// The peer may fetch a call's payload just after it replies, but may also never fetch it. So
// answered calls are withdrawn only after a grace period.
void Connection::start_close(protocol::WaitOperation& close) {
  if (is_running()) engine_.poller().start_timer(close_timer_, engine_.settings().cancel_grace);
  use().start_close(close);
}

void Connection::on_close_timer() {
  if (channel_.ended() && channel_.sender().has_offered_chunks()) return tear_down();
  use().sender().withdraw_answered_requests();
}

void Connection::end_drain() {
  if (channel_.ended()) return;
  look_for_end();
  channel_.end_drain();
  leave();
}

void Connection::add_to_tally() {
  Counters last = counters();
  last.stored_bytes = last.pending_calls = 0;
  add_counters(engine_.tally().gone[peer_identity()], last);
}

void Connection::leave() {
  on_open_ = nullptr;
  const bool was_running = is_running() && !channel_.ended();
  using Discard = protocol::Receiver::Discard;
  const Discard while_running = keeps_messages_ ? Discard::none : Discard::unwanted;
  channel_.leave(engine_.is_shut_down() ? Discard::all : while_running);
  if (engine_.connections().erase(id_) != 0) add_to_tally();
  if (!was_running) return;
  if (!channel_.established() || channel_.sender().has_pulled_chunks() ||
      channel_.receiver().landing()) {
    return tear_down();
  }
  // A peer that hears the close gives offered memory back. From a stopped one it is taken by force.
  if (channel_.sender().has_offered_chunks())
    engine_.poller().start_timer(close_timer_, engine_.settings().cancel_grace);
  departure_.announce();
  run_deferred();
}

void Connection::abort() {
  on_open_ = nullptr;
  channel_.abort();
  tear_down();
}

void Connection::abort_for_user() {
  transfers_.abort();
  is_in_job() && !channel_.ended() ? use().cancel_untagged(aborted()) : abort();
}

void Connection::fail(const error_code& error, const std::string& cause) {
  const bool was_ended = channel_.ended();
  channel_.fail(error);
  if (!was_ended && !channel_.peer_has_closed()) {
    failure_ = cause;
    log(LogLevel::warn, "lost the connection to ", peer_address(), ": ", cause);
  }
  // An established connection counts as opened, so that what a short-lived client sent can still be
  // accepted and received.
  if (on_open_) report_open(channel_.established() ? error_code{} : error);
  tear_down();
}

void Connection::tear_down() {
  if (!is_running()) return;
  phase_ = Phase::releasing;
  use().fail(Error::endpoint_closed);  // The channel has ended already; this stops its sends.
  departure_.end();
  if (terms_.admission != nullptr && !is_on_trial_) terms_.admission->end();
  if (companion_ != nullptr) std::exchange(companion_, nullptr)->on_connection_end();
  link_->close();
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

void Connection::destroy() {
  tear_down();
  link_->release_now();
  try_release();
}

Counters Connection::counters() const {
  Counters all = channel_.counters();
  const std::uint64_t written = mapped_written_;
  const std::uint64_t read = mapped_read_;
  add_counters(all, own_counters_);
  all.bytes_sent += written;
  all.bytes_received += read;
  all.bytes_mapped += written + read;
  return all;
}

DevicePath Connection::device_path() const {
  if (!device_obstacle().empty()) return DevicePath::staged;
  return link_->may_find_device_obstacle() ? DevicePath::unknown : DevicePath::direct;
}

std::string Connection::describe() const {
  std::string text =
      concat(peer_address(), " over ", to_string(transport()), " (", link_->lanes(), ')');
  if (!terms_.remarks.empty()) text += "; " + terms_.remarks;
  const DevicePath path = device_path();
  if (path == DevicePath::direct) text += "; device memory goes directly";
  if (path == DevicePath::unknown)
    text += "; device memory goes directly if the hardware allows it";
  if (path == DevicePath::staged && Device::count() != 0)
    text += "; device memory is staged through the host because " + device_obstacle();
  if (!failure_.empty()) text += "; broken because " + failure_;
  return text;
}

}  // namespace halyard::messaging
