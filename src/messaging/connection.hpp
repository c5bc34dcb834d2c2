#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "messaging/engine.hpp"
#include "messaging/net/socket.hpp"
#include "messaging/transfer_order.hpp"
#include "protocol/channel.hpp"
#include "ucx/link.hpp"

namespace halyard::messaging {

struct EndpointState;

/// Joins a channel, the link that carries it, and the handshake's socket, which stays open as a
/// lifeline: its end tells of the peer's death, on any transport and with no help from the peer.
class Connection final : public Resource,
                         public std::enable_shared_from_this<Connection>,
                         private Service,
                         private ucx::Link::Owner {
 public:
  /// What the handshake settled.
  struct Terms {
    std::string peer_address{};
    std::string obstacle{};  // To shared memory.
    std::shared_ptr<Port> port{};
    std::string peer_ucx_address{};
    std::uint64_t our_token = 0;
    std::uint64_t peer_token = 0;
    std::uint64_t peer_credit = 0;
    bool accepted = false;
    /// The peer is a rank of this process's job, and the port is shared with the other ranks.
    bool in_job = false;
  };

  /// Called once: with no error when frames have passed both ways.
  using OnOpen = std::function<void(const error_code&)>;

  /// Throws `transport_failure`. `start` must follow, and gives it to the engine.
  Connection(Engine& engine, Terms terms);
  /// A connection to itself, which has one token, needs no lifeline.
  void start(Socket lifeline, OnOpen on_open);

  // Within a job, a rank's last words go by the lifeline, which no other rank's death can block.
  /// Any other note is the number of a dead rank.
  static constexpr std::uint32_t kGoodbye = UINT32_MAX;
  /// The sender lives, but its device has taken this connection with it.
  static constexpr std::uint32_t kDeviceFault = UINT32_MAX - 1;
  void send_note(std::uint32_t note);
  /// The function may be called in the middle of any of the connection's own work. It gets a note
  /// that came before it at once.
  void hear_notes(std::function<void(std::uint32_t)> on_note) {
    on_note_ = std::move(on_note);
    if (on_note_ && last_note_) on_note_(*last_note_);
  }

  /// The channel, for something that may send.
  protocol::Channel& use() {
    if (port_ != nullptr) port_->touch();
    if (transport() == Transport::tcp) heed_lifeline();
    return channel_;
  }
  protocol::Channel& channel() { return channel_; }

  /// Counts a send that is starting. True once several have started with no step in between and
  /// with handlers still to run: more are likely to follow, and to gain from leaving together.
  bool note_send() {
    if (!engine_.has_ready()) [[likely]] {
      burst_ = 0;
      return false;
    }
    if (std::exchange(burst_step_, engine_.loop().steps()) != engine_.loop().steps()) burst_ = 0;
    ++burst_;
    return in_burst();
  }
  [[nodiscard]] bool in_burst() const { return burst_ >= kSendsBeforeBatching; }

  /// The same for a program that has no handlers, and so shows a burst only by its pace. Only a
  /// system call for each message is worth holding one back for.
  bool note_unawaited_send();
  /// What has been batched then leaves with the next poll, or a moment later if none comes, and not
  /// when the caller returns.
  void hold_back() {
    if (phase_ == Phase::running) engine_.postpone(*this);
  }

  /// See `protocol::Sender::try_send`.
  bool try_send(const protocol::MessageOutline& message, Protocol protocol) {
    if (!channel_.sender().try_send(link_, message, protocol)) return false;
    port_->touch();
    return true;
  }

  /// More than any queue holds; a bound only in case the peer is still writing.
  static constexpr int kPollsToDrain = 65536;

  /// Takes in what has arrived, but for no more than `most_polls` polls.
  void catch_up(int most_polls);

  void start_send(protocol::SendOperation& send) {
    // Credit that is waiting in UCX's queue must not make this message wait for its receiver.
    constexpr int polls = 16;
    if (channel_.sender().low_on_credit()) catch_up(polls);
    use().start_send(send);
  }

  /// What the user's handles share. It calls `leave` when it goes.
  std::weak_ptr<EndpointState>& handle() { return handle_; }
  Engine& engine() { return engine_; }
  /// Null once the connection has let go of UCX.
  [[nodiscard]] const std::shared_ptr<Port>& port() const { return port_; }

  void start_close(protocol::WaitOperation& close);
  void leave();
  /// The worker's end then does not wait for this peer to read its completed sends.
  void give_up_on_peer() { is_given_up_ = true; }
  /// The same, but only until the peer is heard from again.
  void suspect_peer() { suspected_at_ = channel_.signs_of_life(); }

  /// Messages that have not been received then outlast the last handle.
  void keep_messages() { keeps_messages_ = true; }
  void abort();
  /// The same, but a job's connection stays, and only what its users started on it ends.
  void abort_for_user();
  void fail(const error_code& error, const std::string& cause);
  /// For a cancelled transfer that stands still inside UCX, which gives its memory back only if the
  /// connection is closed by force. A job needs its connections, so there the transfer is awaited.
  void end_stall() {
    if (!in_job_)
      fail(Error::outcome_unknown, "a cancelled transfer stood still for the whole grace");
  }
  [[nodiscard]] bool is_in_job() const { return in_job_; }
  TransferOrder& transfers() { return transfers_; }

  /// For transfers through a mapping of the peer's region. Any thread may call it.
  void count_mapped(std::uint64_t bytes, bool is_write) {
    (is_write ? mapped_written_ : mapped_read_).fetch_add(bytes, std::memory_order_relaxed);
  }
  [[nodiscard]] Counters counters() const;
  [[nodiscard]] EndpointId id() const { return id_; }
  [[nodiscard]] const std::string& peer_address() const { return peer_address_; }
  [[nodiscard]] Transport transport() const { return link_.transport(); }
  [[nodiscard]] DevicePath device_path() const {
    return link_.device_obstacle().empty() ? DevicePath::direct : DevicePath::staged;
  }
  [[nodiscard]] const std::string& device_obstacle() const { return link_.device_obstacle(); }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] std::string describe() const;

  void shut_down() override { leave(); }
  [[nodiscard]] bool wants_to_linger() const override;
  [[nodiscard]] bool has_undelivered_sends() const override;
  void destroy() override;

 private:
  /// `storing`: only messages that have yet to be received are left of it.
  enum class Phase : std::uint8_t { running, releasing, storing, gone };

  static constexpr std::size_t kSendsBeforeBatching = 4;

  void request_service() override {
    if (phase_ != Phase::gone) engine_.loop().request(*this);
  }
  void serve() override;
  [[nodiscard]] bool has_own_port() const {
    return !in_job_ && port_->worker().path().is_shared_memory();
  }
  void say_farewell();
  void read_lifeline();
  void heed_lifeline();
  bool on_lifeline_byte(std::byte byte);
  void on_lifeline();
  void await_last_frames();
  bool may_have_hidden_frames();
  void on_timer();
  bool fail_if_device_has();
  void watch_device();
  void watch_for_stall();
  void tear_down();
  void try_release();
  void report_open(const error_code& error);

  Engine& engine_;
  std::shared_ptr<Port> port_;
  unsigned burst_step_ = 0;
  std::size_t burst_ = 0;
  Clock::time_point last_send_;
  EndpointId id_;
  ucx::Link link_;
  protocol::Channel channel_;
  Phase phase_ = Phase::running;
  bool in_job_;
  bool is_given_up_ = false;
  std::optional<std::uint64_t> suspected_at_;

  bool has_left_ = false;
  bool peer_has_left_ = false;
  bool lifeline_is_abused_ = false;
  bool keeps_messages_ = false;
  bool farewell_sent_ = false;
  bool farewell_received_ = false;
  OnOpen on_open_;
  std::weak_ptr<EndpointState> handle_;
  Socket lifeline_;
  Watch lifeline_watch_;
  error_code lifeline_error_;
  std::vector<std::byte> unfinished_note_;
  std::optional<std::uint32_t> last_note_;
  std::function<void(std::uint32_t)> on_note_;
  std::uint64_t frames_at_last_look_ = 0;
  Clock::time_point last_frames_end_;
  Clock::time_point grace_end_;
  CallbackTimer timer_;
  CallbackTimer device_timer_;
  CallbackTimer stall_timer_;
  CallbackTimer close_timer_{[this] { use().sender().withdraw_answered_requests(); }};
  std::uint64_t bytes_at_last_look_ = 0;
  Clock::time_point last_look_at_lifeline_;
  TransferOrder transfers_;
  std::atomic<std::uint64_t> mapped_written_ = 0;
  std::atomic<std::uint64_t> mapped_read_ = 0;
  std::string peer_address_;
  std::string obstacle_;
  std::string failure_;
  Leftovers::Client leftovers_{{}, channel_.receiver(), peer_address_};
};

}  // namespace halyard::messaging
