#pragma once

#include <functional>
#include <string>

#include "messaging/keyring.hpp"
#include "net/acceptor.hpp"

// How a user id becomes a key: the kernel vouches for both ends of a local socket, and there a
// listener hands its local key to its own user's processes.

namespace halyard::messaging {

/// Answers at the local socket beside a listener.
class LocalKeyServer final : private Acceptor::Owner {
 public:
  /// Listens beside `address`. The socket is not open if that fails, as when another has the name.
  static Socket listen_beside(const SocketAddress& address);

  LocalKeyServer(Poller& poller, Socket socket, const Keyring& keyring)
      : keyring_{keyring}, acceptor_{poller, std::move(socket), *this} {}

  void close() { acceptor_.close(); }

 private:
  void on_client(Socket socket, const SocketAddress& client) override;

  const Keyring& keyring_;
  Acceptor acceptor_;
};

struct LocalKey {
  /// Empty unless the listener is on this host, and this user's.
  std::string secret;
  /// Whether the listener takes it in place of the default key.
  bool is_enough = false;
  /// Whether a key of the client's own might give it another identity.
  bool has_named_keys = false;
};

/// Asks the listener at an address for its local key. It has no time limit: destroy it to give up.
class LocalKeyRequest {
 public:
  /// `on_done` is called once, from the poller, and may destroy the request.
  LocalKeyRequest(Poller& poller, const SocketAddress& address,
                  std::function<void(LocalKey)> on_done);

 private:
  void dial();
  void read();
  void finish(LocalKey key);

  Poller& poller_;
  SocketAddress address_;
  std::function<void(LocalKey)> on_done_;
  int redials_ = 0;
  bool is_hopeless_ = false;
  Socket socket_;
  Watch watch_{poller_, [this] { read(); }};
  CallbackTimer timer_{[this] { is_hopeless_ ? finish({}) : dial(); }};
};

}  // namespace halyard::messaging
