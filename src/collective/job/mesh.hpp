#pragma once

#include <cstdint>
#include <halyard/messaging/endpoint.hpp>
#include <memory>
#include <vector>

#include "collective/job/door.hpp"
#include "messaging/connect/handshake.hpp"

namespace halyard::collective {

using messaging::Connection;

/// A job's connections: at most one to each rank, made when either side first needs it.
class Mesh final : private messaging::Service {
 public:
  enum class Ending : std::uint8_t {
    left,
    died,
    /// It was gone before a connection stood, and so had no way to say which.
    unknown,
    /// It lives, but a device's fault on either side has taken the connection with it.
    severed,
    /// This process cannot make connections.
    own_fault,
  };

  /// Called from the loop.
  class Owner {
   public:
    /// All that the rank sent has arrived. `cause` is what is known beyond its end.
    virtual void on_ended(int rank, Ending ending, const std::string& cause) = 0;
    /// Another rank says so.
    virtual void on_death(int rank) = 0;

   protected:
    ~Owner() = default;
  };

  class Waiter : public ListHook<Waiter> {
   public:
    /// Null if there will be none.
    virtual void on_connection(Connection* connection) = 0;

   protected:
    ~Waiter() = default;
  };

  Mesh(messaging::Engine& engine, Owner& owner, int rank, const std::vector<Card>& cards,
       Socket listener, SidePorts side_ports);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  /// Null unless it is open.
  [[nodiscard]] Connection* connection_to(int rank) const {
    return open_[static_cast<std::size_t>(rank)];
  }

  /// Whether a connection stands or is being made.
  [[nodiscard]] bool is_in_touch(int rank) const;
  [[nodiscard]] bool has_said_goodbye(int rank) const;

  /// So that the rank's end will be noticed.
  void connect(int rank);
  /// Waiters are called in order, perhaps at once.
  void connect(int rank, Waiter& waiter);

  void catch_up() { ports_.catch_up(); }

  /// Tells the others, and makes no more connections. Those that stand fail: the dead rank may have
  /// blocked their queue, and a send that the death cancels must not leave a gap before later ones.
  void spread_death(int rank);
  void say_goodbye();
  /// The worker's end then does not wait for that rank, or for any with `close(false)`.
  void suspect(int rank) const;
  void close(bool patiently);

 private:
  struct Peer;

  Peer& peer(int rank);
  template <class Visitor>
  void for_each_peer(Visitor visit);
  void tell_all(std::uint32_t note);
  void connect_to_self(Peer& self);
  void dial(Peer& other);
  void read_farewells();
  void end_unconnected(Peer& peer, const error_code& error, const std::string& cause);
  void on_dialled(Peer& peer, const error_code& error, Socket socket, const SocketAddress& address);
  void shake_hands(Peer& peer, Socket socket, const SocketAddress& address);
  void on_handshake(Peer& peer, messaging::Handshake& handshake,
                    const messaging::Handshake::Outcome& outcome);
  void on_open(Peer& peer, Connection& connection);
  void end(Peer& peer, Ending ending, const std::string& cause);
  static void call_waiters(Peer& peer, Connection* connection);
  static void stop_connecting(Peer& peer);
  void stop_connecting();
  void serve() override;

  messaging::Engine& engine_;
  Owner& owner_;
  int rank_;
  const std::vector<Card>& cards_;
  messaging::PortPool ports_;
  std::vector<Connection*> open_;
  std::vector<std::unique_ptr<Peer>> peers_;
  std::vector<Peer*> ended_;
  std::optional<int> reported_death_;
  bool connects_ = true;
  bool closed_ = false;
  SidePorts side_ports_;
  messaging::Watch farewells_;
  Door door_;
};

}  // namespace halyard::collective
