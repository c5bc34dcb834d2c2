#pragma once

#include <functional>
#include <halyard/core/timeout.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "messaging/connection.hpp"
#include "protocol/greeting.hpp"

namespace halyard::messaging {

// How long a full listener waits for a client's hello, and for its whole handshake, before it drops
// that client for another. A real client needs longer only if it is busy, and then dials again.
inline constexpr Clock::duration kTimeToSpeak = std::chrono::milliseconds{100};
inline constexpr Clock::duration kTimeToFinish = std::chrono::seconds{3};

/// One attempt, from either side, to turn a connected socket into an open connection. A client that
/// is offered shared memory and cannot set it up says hello again, with the reason.
class Handshake final : public Resource, public std::enable_shared_from_this<Handshake> {
 public:
  struct Outcome {
    error_code error{};
    std::string detail{};
    /// If shared memory was chosen and failed, TCP may yet work.
    bool tried_shared_memory = false;
    std::shared_ptr<Connection> connection{};
    std::shared_ptr<ucx::Worker> ucx_worker{};
  };

  /// Called once, from the loop, unless the handshake is shut down first.
  using OnDone = std::function<void(Handshake&, const Outcome&)>;

  Handshake(Engine& engine, ucx::WorkerPool& ucx_workers, Socket socket, const SocketAddress& peer,
            OnDone on_done);

  /// `obstacle`, if not empty, declines shared memory.
  void start_as_client(std::string obstacle);
  void start_as_listener(Timeout timeout);

  void shut_down() override;

  /// Sends a note on the lifeline if there is one yet, since the peer may already count the
  /// connection as open.
  void send_note(std::uint32_t note) {
    if (connection_ != nullptr) connection_->lifeline().send_note(note);
  }

  [[nodiscard]] const SocketAddress& peer() const { return peer_; }
  [[nodiscard]] Clock::time_point started() const { return started_; }
  /// What the handshake is waiting for, as the explanation of a timeout.
  [[nodiscard]] const char* timeout_reason() const;
  /// True once the peer has sent a greeting, which proves that it has accepted the socket.
  [[nodiscard]] bool has_heard() const { return terms_.peer_token != 0; }
  /// True while the client's hello has not arrived.
  [[nodiscard]] bool silent() const { return expected_ == Step::hello; }

 private:
  using Greeting = protocol::Greeting;
  using Step = Greeting::Step;

  void begin(Step expected);
  void on_readable();
  std::optional<Greeting> read();
  void write(const Greeting& greeting);
  [[nodiscard]] bool takes_shared_memory_back(const Greeting& greeting) const;
  void say_hello();
  void on_hello(const Greeting& hello);
  void on_welcome(const Greeting& welcome);
  void join_in_shared_memory(const Greeting& welcome);
  void join_over_network(const Greeting& welcome);
  [[nodiscard]] Greeting join_greeting() const;
  void make_connection(const std::string& ucx_address);
  void start_connection();
  void finish(const error_code& error, std::string detail);

  Engine& engine_;
  ucx::WorkerPool& ucx_workers_;
  Socket socket_;
  Watch watch_;
  CallbackTimer timer_;
  SocketAddress peer_;
  OnDone on_done_;
  Clock::time_point started_ = Clock::now();
  Step expected_ = Step::hello;
  bool tried_shared_memory_ = false;
  std::vector<std::byte> received_;
  Connection::Terms terms_;
  std::shared_ptr<ucx::Worker> ucx_worker_;
  std::shared_ptr<Connection> connection_;
};

/// Tells a client why it is refused. Best effort.
void deny(const Socket& socket, const std::string& reason);

}  // namespace halyard::messaging
