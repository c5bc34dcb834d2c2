#pragma once

#include <deque>
#include <halyard/messaging/endpoint.hpp>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "messaging/engine.hpp"
#include "messaging/handshake.hpp"
#include "messaging/listening_port.hpp"
#include "messaging/local_key.hpp"
#include "net/acceptor.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {

/// The state of a `Listener`. Like TCP, it finishes handshakes before the program accepts them.
class ListenerState final : public Resource, private Acceptor::Owner {
 public:
  static std::shared_ptr<ListenerState> start(Engine& engine,
                                              const std::shared_ptr<ListeningPort>& port);
  ListenerState(Engine& engine, std::shared_ptr<ListeningPort> port,
                ListeningPort::Membership membership);

  void accept(Request& request, Timeout timeout);
  /// Lets a cancelled accept return the client that it has taken to the backlog.
  static void claim(detail::Claim& claim, std::shared_ptr<ListenerState> listener);

  /// Takes no new client. Those that wait for an accept can still be accepted.
  void stop_listening();
  [[nodiscard]] bool is_listening() const { return acceptor_.is_open(); }
  void shut_down() override;

  /// Any thread may call this.
  [[nodiscard]] const std::shared_ptr<ListeningPort>& port() const { return port_; }

 private:
  bool has_room() override;
  bool leaves_client_to_another();
  void on_client(Socket socket, const SocketAddress& client) override;
  [[nodiscard]] bool admits(const SocketAddress& client) const;
  void on_handshake(Handshake& handshake, const Handshake::Outcome& outcome);
  void report_refusal(const SocketAddress& client, const error_code& error,
                      const std::string& detail) const;
  void hand_over(Endpoint client, bool is_oldest);

  Engine& engine_;
  std::shared_ptr<ListeningPort> port_;
  const ListenOptions& options_;
  std::shared_ptr<ListeningPort::Load> load_;
  LocalKeyServer local_key_server_;
  Acceptor acceptor_;
  std::vector<std::shared_ptr<Handshake>> handshakes_;  // Oldest first.
  std::deque<Endpoint> backlog_;
  /// UCX workers are kept between clients: a new one is slow to make.
  std::map<ucx::Path, std::shared_ptr<ucx::Worker>> network_workers_;
  List<QueuedPending> accepts_;

  struct Sighting {
    std::uint64_t looks = 0;
    Clock::time_point since;
  };
  /// When this listener first left a client to each of the others, in their present state.
  std::map<std::shared_ptr<const ListeningPort::Load>, Sighting> left_to_;
  /// Set if this listener took the client at its last look.
  std::optional<Clock::time_point> last_taken_;
};

}  // namespace halyard::messaging
