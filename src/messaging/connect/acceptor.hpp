#pragma once

#include <deque>
#include <halyard/messaging/endpoint.hpp>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "messaging/connect/handshake.hpp"
#include "messaging/engine.hpp"

namespace halyard::messaging {

/// Throws, naming the address.
Socket listen_at(std::string_view address);

/// What is behind a `Listener`. It shakes hands ahead of the accepts, as TCP does.
class Acceptor final : public Resource {
 public:
  static std::shared_ptr<Acceptor> start(Engine& engine, Socket socket, ListenOptions options);
  Acceptor(Engine& engine, Socket socket, ListenOptions options);

  void accept(detail::Completion& completion, Timeout timeout);
  /// Lets a cancellation give the client back that an accept takes.
  static void claim(detail::Claim& claim, std::shared_ptr<Acceptor> acceptor);
  void shut_down() override;

  [[nodiscard]] const SocketAddress& address() const { return address_; }

 private:
  class PendingAccept;

  void on_readable();
  bool make_room();
  void greet(Socket socket, const SocketAddress& client);
  [[nodiscard]] bool admits(const SocketAddress& client) const;
  void on_handshake(Handshake& handshake, const Handshake::Outcome& outcome);
  void pause(Timeout at_most);
  void resume();
  void hand_over(Endpoint client, bool is_oldest);

  Engine& engine_;
  ListenOptions options_;
  Socket socket_;
  SocketAddress address_;
  Watch watch_;
  CallbackTimer retry_;
  std::vector<std::shared_ptr<Handshake>> handshakes_;  // Oldest first.
  std::deque<Endpoint> backlog_;
  /// Kept between clients: a new one is slow to make, and needs another TCP port.
  std::map<ucx::Path, std::shared_ptr<Port>> network_ports_;
  List<ListHook<>> accepts_;
};

}  // namespace halyard::messaging
