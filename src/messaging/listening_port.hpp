#pragma once

#include <atomic>
#include <halyard/messaging/options.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "messaging/keyring.hpp"
#include "messaging/runtime_state.hpp"
#include "net/socket.hpp"
#include "progress/poller.hpp"

namespace halyard::messaging {

/// What the listeners of one port have in common. They may be on different threads.
class ListeningPort {
 public:
  /// One listener's share of the clients.
  struct Load {
    std::atomic<std::size_t> clients = 0;
    /// Grows whenever the listener looks at the queue, and so shows that its worker is polled.
    std::atomic<std::uint64_t> looks = 0;
  };

  /// A listener's own descriptors of the port's sockets.
  struct Membership {
    Socket socket;
    Socket local_socket;
    std::shared_ptr<Load> load;
  };

  /// Throws as `Worker::listen` does. The port closes when its last member has left.
  ListeningPort(std::shared_ptr<RuntimeState> runtime, std::string_view address,
                ListenOptions options);

  /// Throws `listener_closed` if the port has closed.
  Membership join();
  void leave(const Load& load);

  /// The loads of the members that have fewer clients than this one.
  [[nodiscard]] std::vector<std::shared_ptr<const Load>> lighter_than(const Load& load) const;

  /// Counts a client toward `max_clients`. False, and no count, if there is no room.
  bool try_count_client();
  void uncount_client() { --clients_; }

  [[nodiscard]] const ListenOptions& options() const { return options_; }
  [[nodiscard]] const SocketAddress& address() const { return address_; }
  Keyring& keyring() { return keyring_; }

 private:
  std::shared_ptr<RuntimeState> runtime_;
  ListenOptions options_;
  Socket local_socket_;
  Socket socket_;
  SocketAddress address_;
  Keyring keyring_;
  std::atomic<std::size_t> clients_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Load>> loads_;
};

/// A client's place at a port, from its accept to the end of its connection.
class Admission {
 public:
  Admission(std::shared_ptr<ListeningPort> port, std::shared_ptr<ListeningPort::Load> load)
      : port_{std::move(port)}, load_{std::move(load)} {
    ++load_->clients;
  }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() { end(); }

  /// False if the port has its most clients. Only one that has proved its key may be counted, or
  /// strangers could take the places.
  bool confirm() { return is_counted_ = is_counted_ || port_->try_count_client(); }

  void end() {
    if (std::exchange(is_counted_, false)) port_->uncount_client();
    if (load_ != nullptr) --std::exchange(load_, nullptr)->clients;
  }

 private:
  std::shared_ptr<ListeningPort> port_;
  std::shared_ptr<ListeningPort::Load> load_;
  bool is_counted_ = false;
};

}  // namespace halyard::messaging
