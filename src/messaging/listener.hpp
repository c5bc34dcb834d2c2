#pragma once

#include <deque>
#include <halyard/messaging/endpoint.hpp>
#include <map>
#include <memory>
#include <vector>

#include "messaging/engine.hpp"
#include "messaging/handshake.hpp"
#include "messaging/local_key.hpp"
#include "net/acceptor.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {

/// The state of a `Listener`. Like TCP, it finishes handshakes before the program accepts them.
class ListenerState final : public Resource, private Acceptor::Owner {
 public:
  static std::shared_ptr<ListenerState> start(Engine& engine, std::string_view address,
                                              ListenOptions options);
  ListenerState(Engine& engine, Socket socket, Socket local_socket, ListenOptions options);

  void accept(Request& request, Timeout timeout);
  /// Lets a cancelled accept return the client that it has taken to the backlog.
  static void claim(detail::Claim& claim, std::shared_ptr<ListenerState> listener);
  void set_keys(const std::vector<NamedKey>& keys) { keyring_.set(keys); }

  void shut_down() override;

  [[nodiscard]] const SocketAddress& address() const { return address_; }

 private:
  bool has_room() override;
  void on_client(Socket socket, const SocketAddress& client) override;
  [[nodiscard]] bool admits(const SocketAddress& client) const;
  void on_handshake(Handshake& handshake, const Handshake::Outcome& outcome);
  void report_refusal(const SocketAddress& client, const error_code& error,
                      const std::string& detail) const;
  void hand_over(Endpoint client, bool is_oldest);

  Engine& engine_;
  ListenOptions options_;
  SocketAddress address_;
  Keyring keyring_;
  LocalKeyServer local_key_server_;
  Acceptor acceptor_;
  std::vector<std::shared_ptr<Handshake>> handshakes_;  // Oldest first.
  std::deque<Endpoint> backlog_;
  /// UCX workers are kept between clients: a new one is slow to make.
  std::map<ucx::Path, std::shared_ptr<ucx::Worker>> network_workers_;
  List<QueuedPending> accepts_;
};

}  // namespace halyard::messaging
