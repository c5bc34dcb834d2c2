#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "messaging/burst_detector.hpp"
#include "messaging/engine.hpp"
#include "messaging/lifeline.hpp"
#include "messaging/transfer_order.hpp"
#include "progress/stall_watchdog.hpp"
#include "protocol/channel.hpp"
#include "transport/link.hpp"
#include "transport/payloads.hpp"

namespace halyard::messaging {

struct EndpointHandle;

/// Joins a channel, the link that carries it and a lifeline, from the end of the handshake until
/// the last stored message has gone. departure.cpp has the ways in which it ends.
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
  };

  /// Called once: with no error when frames have passed both ways.
  using OnOpen = std::function<void(const error_code&)>;

  /// `start` must follow, which hands the connection to the engine.
  Connection(Engine& engine, std::unique_ptr<transport::Link> link, Terms terms);

  /// `lifeline` is not open if the link carries it, or for a rank's connection to itself.
  void start(SecureSocket lifeline, OnOpen on_open);

  /// Returns the channel for a caller that may send. On UCX's TCP it first checks the lifeline.
  protocol::Channel& use() {
    if (heeds_lifeline_) heed_lifeline();
    return channel_;
  }
  protocol::Channel& channel() { return channel_; }
  Lifeline& lifeline() { return lifeline_; }
  BurstDetector& bursts() { return bursts_; }

  /// Delays the open batch until the next poll, or a few milliseconds if none comes. Otherwise it
  /// would leave when the caller returns.
  void hold_back() {
    if (phase_ == Phase::running) engine_.postpone(*this);
  }

  /// More polls than any queue needs to drain. It matters only if the peer is still writing.
  static constexpr int kPollsToDrain = 65536;

  /// Processes the frames that have arrived, in at most `most_polls` polls.
  void catch_up(int most_polls);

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
  /// Keeps the worker's shutdown from waiting for this peer to read the completed sends.
  void give_up_on_peer() { is_given_up_ = true; }
  /// Like `give_up_on_peer`, but only until the peer is heard from again.
  void suspect_peer() { suspected_at_ = channel_.signs_of_life(); }

  /// Makes unreceived messages outlast the last handle.
  void keep_messages() { keeps_messages_ = true; }
  void abort();
  /// Like `abort`, but a job's connection stays open, and only its untagged operations end.
  void abort_for_user();
  void fail(const error_code& error, const std::string& cause);
  /// Closes by force, which alone makes UCX release the memory of a cancelled transfer that has
  /// stalled. A job needs its connections, so there only an abort gets here, and waits.
  void end_stall() {
    if (!in_job_)
      fail(Error::outcome_unknown, "a cancelled transfer stood still for the whole grace");
  }
  [[nodiscard]] bool is_in_job() const { return in_job_; }
  TransferOrder& transfers() { return transfers_; }

  /// Counts a transfer through a mapping of the peer's region. Any thread may call it.
  void count_mapped(std::uint64_t bytes, bool is_write) {
    (is_write ? mapped_written_ : mapped_read_).fetch_add(bytes, std::memory_order_relaxed);
  }
  [[nodiscard]] Counters counters() const;
  [[nodiscard]] EndpointId id() const { return id_; }
  [[nodiscard]] const std::string& peer_address() const { return peer_address_; }
  [[nodiscard]] const std::string& peer_identity() const { return identity_; }
  /// Whether the lifeline's bytes might be lost behind others, if this process exited now.
  [[nodiscard]] bool is_lifeline_congested() const {
    return link_->carries_lifeline() && link_->has_unsafe_bytes(0);
  }
  [[nodiscard]] Transport transport() const { return link_->transport(); }
  [[nodiscard]] DevicePath device_path() const {
    return link_->device_obstacle().empty() ? DevicePath::direct : DevicePath::staged;
  }
  [[nodiscard]] const std::string& device_obstacle() const { return link_->device_obstacle(); }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] std::string describe() const;

  void shut_down() override { leave(); }
  [[nodiscard]] bool wants_to_linger() const override;
  [[nodiscard]] bool has_undelivered_sends() const override;
  void destroy() override;

 private:
  /// `storing`: the link is gone, and only unreceived messages remain.
  enum class Phase : std::uint8_t { running, releasing, storing, gone };

  void on_link_event() override {
    if (phase_ != Phase::gone) engine_.loop().defer(*this);
  }
  void on_lifeline_bytes(Bytes bytes) override;
  void run_deferred() override;
  void say_farewell();
  void read_lifeline();
  void on_lifeline_news();
  void heed_lifeline();

  void on_lifeline();
  void await_last_frames();

  void on_timer();
  void on_link_failure();
  void watch_for_stall();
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
  bool in_job_;
  bool is_indirect_;
  bool heeds_lifeline_ = transport() == Transport::tcp && !link_->carries_lifeline();
  bool is_given_up_ = false;
  std::optional<std::uint64_t> suspected_at_;

  bool has_left_ = false;

  bool keeps_messages_ = false;
  bool farewell_sent_ = false;

  OnOpen on_open_;
  std::weak_ptr<EndpointHandle> handle_;
  Lifeline lifeline_{engine_.poller(), *link_, in_job_, [this] { on_lifeline(); }};
  std::uint64_t frames_at_last_look_ = 0;
  Clock::time_point last_frames_end_;
  CallbackTimer timer_{[this] { on_timer(); }};
  std::optional<StallWatchdog> stall_watchdog_;
  CallbackTimer close_timer_{[this] { use().sender().withdraw_answered_requests(); }};

  Clock::time_point last_look_at_lifeline_;
  TransferOrder transfers_;
  std::atomic<std::uint64_t> mapped_written_ = 0;
  std::atomic<std::uint64_t> mapped_read_ = 0;
  std::string peer_address_;
  std::string identity_;
  std::string remarks_;
  std::string failure_;
  Leftovers::Client leftovers_{{}, channel_.receiver(), peer_address_};
};

}  // namespace halyard::messaging
