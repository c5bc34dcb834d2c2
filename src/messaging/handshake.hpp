#pragma once

#include <functional>
#include <halyard/core/timeout.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "messaging/connection.hpp"
#include "protocol/greeting.hpp"

namespace halyard::messaging {

// How long a full listener waits for a client to name a key, and to finish its handshake, before it
// drops that client for another. See `Handshake::place_held_until`.
inline constexpr Clock::duration kTimeToSpeak = std::chrono::milliseconds{100};
inline constexpr Clock::duration kTimeToFinish = std::chrono::seconds{3};

/// One attempt, from either side, to turn a connected socket into an open connection. The client
/// offers links, and the listener picks one. A client that cannot set that one up says hello again
/// without it. rdma_trial.cpp has the steps by which it finds that out for RDMA.
class Handshake final : public Resource, public std::enable_shared_from_this<Handshake> {
 public:
  struct Outcome {
    error_code error{};
    std::string detail{};
    /// Whether the peer has proved its key or user id.
    bool is_trusted = false;
    /// The kernel gave up, because what it sent was not acknowledged.
    bool is_unacknowledged = false;
    /// The link that was chosen, if any. If it failed, another may yet work.
    std::optional<protocol::LinkKind> link{};
    std::shared_ptr<Connection> connection{};
    std::shared_ptr<ucx::Worker> ucx_worker{};
  };

  /// Called once, unless the handshake is shut down first.
  using OnDone = std::function<void(Handshake&, const Outcome&)>;

  Handshake(Engine& engine, ucx::WorkerPool& ucx_workers, SecureSocket socket,
            const SocketAddress& peer, OnDone on_done);

  /// May come before `start_as_listener`.
  void admit_as(std::shared_ptr<Admission> admission, const protocol::CallPolicy& calls) {
    terms_.admission = std::move(admission);
    terms_.calls = calls;
  }

  // Outside a job, only a client that shows the listener's `local_key` gets shared memory: a peer
  // could lie about its user, and what is mapped there would be at its mercy.
  void start_as_client(protocol::LinkOffer offer, std::string local_key);
  void start_as_listener(Timeout timeout, std::string local_key);

  /// Goes on with what has arrived. It may end the handshake.
  void on_readable();

  void shut_down() override;

  /// Sends a note on the lifeline if there is one yet, since the peer may already count the
  /// connection as open.
  void send_note(std::uint32_t note) {
    if (connection_ != nullptr) connection_->lifeline().send_note(note);
  }

  [[nodiscard]] const SocketAddress& peer() const { return peer_; }
  [[nodiscard]] Clock::time_point started() const { return started_; }

  /// Until when a full listener keeps this client, rather than drop it for a new one.
  [[nodiscard]] Clock::time_point place_held_until() const;

  /// What the handshake is waiting for, as the explanation of a timeout.
  [[nodiscard]] const char* timeout_reason() const;

  /// True once the peer has sent a greeting, which proves that it has accepted the socket.
  [[nodiscard]] bool has_heard() const { return terms_.peer_token != 0; }
  /// True while the client's hello has not arrived.
  [[nodiscard]] bool silent() const { return expected_ == Step::hello; }

 private:
  using Greeting = protocol::Greeting;
  using LinkKind = protocol::LinkKind;
  using Step = Greeting::Step;

  void begin(Step expected);
  std::optional<Greeting> read();
  void write(const Greeting& greeting);
  void on_greeting(const Greeting& greeting);
  void on_timer();
  /// Ends the handshake if `step` throws.
  void guarded(const std::function<void()>& step);

  [[nodiscard]] protocol::LinkOffer own_offer() const;
  void say_hello();
  void on_hello(const Greeting& hello);
  LinkKind choose_link();
  void on_welcome(const Greeting& welcome);
  void join(const Greeting& welcome);
  void prepare(LinkKind kind, std::optional<std::uint64_t> listeners_worker);

  void start_trial_as_client();
  void start_trial_as_listener(const Greeting& join);
  void send_wait();
  void on_wait(const Greeting& wait);
  void continue_trial();
  void on_ready();

  [[nodiscard]] std::string remarks() const;
  void make_connection(const std::string& ucx_address);
  void start_connection();
  void drop_connection();
  void finish(const error_code& error, std::string detail);

  Engine& engine_;
  ucx::WorkerPool& ucx_workers_;
  SecureSocket socket_;
  Watch watch_;
  CallbackTimer timer_;
  SocketAddress peer_;
  OnDone on_done_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point connected_ = started_;
  Clock::time_point hello_sent_;
  Step expected_ = Step::hello;
  std::vector<std::byte> received_;
  std::string local_key_;
  protocol::LinkOffer offer_;
  std::optional<LinkKind> link_;
  bool encrypts_ = true;
  bool is_unacknowledged_ = false;
  Connection::Terms terms_;
  std::shared_ptr<ucx::Worker> ucx_worker_;
  std::shared_ptr<sockets::LinkSet> socket_links_;
  std::shared_ptr<Connection> connection_;
  std::uint64_t listeners_worker_ = 0;
  bool has_tried_rdma_ = false;
  bool awaits_echo_ = false;
  int echoes_ = 0;
  CallbackTimer wait_timer_{[this] { guarded([this] { send_wait(); }); }};
};

}  // namespace halyard::messaging
