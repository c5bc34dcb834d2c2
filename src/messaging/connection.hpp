#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "messaging/burst_detector.hpp"
#include "messaging/departure.hpp"
#include "messaging/engine.hpp"
#include "messaging/transfer_order.hpp"
#include "progress/stall_watchdog.hpp"
#include "protocol/channel.hpp"
#include "transport/link.hpp"
#include "transport/payloads.hpp"

namespace halyard::messaging {

class Admission;
struct EndpointHandle;

/// Runs a channel over a link, from the end of the handshake until the last stored message has
/// gone.
class Connection final : public Resource,
                         public std::enable_shared_from_this<Connection>,
                         private DeferredTask,
                         private transport::Link::Owner {
 public:
  /// What the handshake settled.
  struct Terms {
    std::string peer_address{};
    std::string identity{};
    /// For `describe`: what is authenticated and encrypted, and why no faster link is used.
    std::string remarks{};

    std::uint64_t our_token = 0;
    std::uint64_t peer_token = 0;
    std::uint64_t peer_credit = 0;
    bool accepted = false;
    /// The peer is a rank of this process's job.
    bool in_job = false;
    /// The socket leads through a proxy or an address translation.
    bool is_indirect = false;
    /// See `Channel::Config`.
    bool starts_open = false;
    bool shares_clock = false;
    protocol::CallPolicy calls{};
    /// Set for a listener's client.
    std::shared_ptr<Admission> admission{};
  };

  /// Has endpoints of its own to the same peer, for put and get.
  class Companion {
   public:
    virtual void on_connection_end() = 0;

   protected:
    ~Companion() = default;
  };

  /// Called once: with no error when frames have passed both ways.
  using OnOpen = std::function<void(const error_code&)>;

  /// `start` must follow, which hands the connection to the engine.
  Connection(Engine& engine, std::unique_ptr<transport::Link> link, Terms terms);

  /// May come before `start`, to try a link that might not reach the peer. `on_probe` is called
  /// once if the peer's probe comes, or the link fails.
  void start_trial(OnOpen on_probe);
  /// `lifeline` is not open if the link carries it, or for a rank's connection to itself.
  void start(SecureSocket lifeline, OnOpen on_open);

  /// Returns the channel for a caller that may send. On UCX's TCP it first checks the lifeline.
  protocol::Channel& use() {
    departure_.before_send();
    return channel_;
  }
  protocol::Channel& channel() { return channel_; }
  Departure& departure() { return departure_; }
  Lifeline& lifeline() { return departure_.lifeline(); }
  BurstDetector& bursts() { return bursts_; }

  /// Delays the open batch until the next poll, or a few milliseconds if none comes. Otherwise it
  /// would leave when the caller returns.
  void hold_back() {
    if (is_running()) engine_.postpone(*this);
  }

  /// More polls than any queue needs to drain. It matters only if the peer is still writing.
  static constexpr int kPollsToDrain = 65536;

  /// Processes the frames that have arrived, in at most `most_polls` polls.
  void catch_up(int most_polls);

  /// Reads what has arrived, and mutes the channel if the peer has gone.
  void look_for_end();
  /// False once the connection is known to be ending.
  [[nodiscard]] bool can_send() const { return channel_.is_open() && !channel_.is_muted(); }
  [[nodiscard]] bool takes_calls() const {
    const protocol::Sender& sender = channel_.sender();
    return can_send() && !sender.is_peer_draining() && !sender.has_peer_stopped();
  }

  void start_send(protocol::SendOperation& send) {
    // Read any credit that is queued in UCX first, or this message might wait for its receiver.
    constexpr int polls = 64;
    if (channel_.sender().low_on_credit()) catch_up(polls);
    use().start_send(send);
  }

  /// The state that the user's `Endpoint`s share. Its destructor calls `leave`.
  std::weak_ptr<EndpointHandle>& handle() { return handle_; }
  Engine& engine() { return engine_; }
  void start_close(protocol::WaitOperation& close);
  void leave();
  /// Like `leave`, while the user may still hold handles. It waits for no answer, because an idle
  /// client may not be polling.
  void end_drain();
  /// Whether the link has taken every frame that the peer could still read.
  [[nodiscard]] bool has_said_all() const {
    return !is_running() || channel_.is_muted() || channel_.all_handed_over();
  }
  /// Makes unreceived messages outlast the last handle.
  void keep_messages() { keeps_messages_ = true; }
  void abort();
  /// Like `abort`, but a job's connection stays open, and only its untagged operations end.
  void abort_for_user();
  void fail(const error_code& error, const std::string& cause);
  /// Closes by force, which alone makes UCX release the memory of a cancelled transfer that has
  /// stalled. A job needs its connections, so there only an abort gets here, and waits.
  void end_stall() {
    if (!is_in_job())
      fail(Error::outcome_unknown, "a cancelled transfer stood still for the whole grace");
  }
  [[nodiscard]] bool is_in_job() const { return terms_.in_job; }
  [[nodiscard]] bool is_of_client() const { return terms_.admission != nullptr; }
  TransferOrder& transfers() { return transfers_; }

  /// Counts a transfer through a mapping of the peer's region. Any thread may call it.
  void count_mapped(std::uint64_t bytes, bool is_write) {
    (is_write ? mapped_written_ : mapped_read_).fetch_add(bytes, std::memory_order_relaxed);
  }
  /// Null unless one has been set, and again once the connection has ended.
  Companion*& companion() { return companion_; }
  /// What the channel does not count: calls that have ended, and the companion's bytes.
  Counters& own_counters() { return own_counters_; }
  [[nodiscard]] Counters counters() const;
  [[nodiscard]] const std::string& lanes() const { return link_->lanes(); }
  [[nodiscard]] EndpointId id() const { return id_; }
  /// Names one direction in a trace, alike at both ends.
  [[nodiscard]] std::uint64_t stream(bool is_outward) const {
    const std::uint64_t from = is_outward ? terms_.our_token : terms_.peer_token;
    const std::uint64_t to = is_outward ? terms_.peer_token : terms_.our_token;
    return trace::combine(from, to);
  }
  [[nodiscard]] const std::string& peer_address() const { return terms_.peer_address; }
  [[nodiscard]] const std::string& peer_identity() const { return terms_.identity; }
  [[nodiscard]] Transport transport() const { return link_->transport(); }
  [[nodiscard]] DevicePath device_path() const;
  [[nodiscard]] const std::string& device_obstacle() const { return link_->device_obstacle(); }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] std::string describe() const;

  void shut_down() override { leave(); }
  [[nodiscard]] bool wants_to_linger() const override { return departure_.wants_to_linger(); }
  [[nodiscard]] bool has_undelivered_sends() const override {
    return departure_.has_undelivered_sends();
  }
  void destroy() override;

 private:
  friend Departure;

  /// `storing`: the link is gone, and only unreceived messages remain.
  enum class Phase : std::uint8_t { running, releasing, storing, gone };

  void on_link_event() override {
    if (phase_ != Phase::gone) engine_.loop().defer(*this);
  }
  void on_lifeline_bytes(Bytes bytes) override { departure_.on_lifeline_bytes(bytes); }
  void run_deferred() override;
  [[nodiscard]] bool is_running() const { return phase_ == Phase::running; }
  void on_link_failure();
  void watch_for_stall();
  void on_close_timer();
  void add_to_tally();
  void tear_down();
  void try_release();
  void report_open(const error_code& error);

  Engine& engine_;
  BurstDetector bursts_;
  EndpointId id_;
  std::unique_ptr<transport::Link> link_;
  transport::Payloads payloads_;
  protocol::Channel channel_;
  Phase phase_ = Phase::running;
  bool keeps_messages_ = false;
  bool is_on_trial_ = false;
  Terms terms_;
  Departure departure_{*this, *link_, terms_.is_indirect};
  OnOpen on_open_;
  std::weak_ptr<EndpointHandle> handle_;
  std::optional<StallWatchdog> stall_watchdog_;
  CallbackTimer close_timer_{[this] { on_close_timer(); }};
  TransferOrder transfers_;
  Companion* companion_ = nullptr;
  Counters own_counters_;
  std::atomic<std::uint64_t> mapped_written_ = 0;
  std::atomic<std::uint64_t> mapped_read_ = 0;
  std::string failure_;
  Leftovers::Client leftovers_{{}, channel_.receiver(), terms_.peer_address};
};

}  // namespace halyard::messaging
