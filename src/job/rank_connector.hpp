#pragma once

#include <map>
#include <memory>
#include <vector>

#include "job/membership.hpp"
#include "job/rank_dialer.hpp"
#include "job/wire_up.hpp"
#include "messaging/handshake.hpp"
#include "net/acceptor.hpp"

namespace halyard::job {

using messaging::Connection;

/// Makes the connections to other ranks that begin with a socket. It dials, accepts and shakes
/// hands, and keeps one socket if both ranks have dialled.
class RankConnector {
 public:
  class Owner {
   public:
    /// There is a socket to `rank`. Returns false to drop it.
    virtual bool on_socket(int rank) = 0;
    virtual void on_open(int rank, Connection& connection) = 0;
    virtual void on_unconnected(int rank, Ending ending, const std::string& cause) = 0;

   protected:
    ~Owner() = default;
  };

  /// Takes the listeners and the secret out of `wire_up`.
  RankConnector(messaging::Engine& engine, ucx::WorkerPool& ucx_workers, Owner& owner,
                const AddressBook& address_book, std::size_t ranks, WireUp& wire_up);

  void dial(int rank, Clock::duration pause = {});
  /// Sends a lifeline's note to each rank with which a handshake is under way.
  void tell_all(std::uint32_t note);

  /// Whether a handshake has got so far that the rank may count the connection as open.
  [[nodiscard]] bool has_heard(int rank) const;

  /// Takes no more calls from other nodes. See `Acceptor::close`.
  Socket stop_accepting() { return acceptor_.close(); }

  // Neither of these tells the owner.
  void stop(int rank);
  void close();

 private:
  using Handshake = messaging::Handshake;

  struct Attempt {
    std::unique_ptr<RankDialer> dialer;
    std::vector<std::shared_ptr<Handshake>> handshakes;
    SecureSocket spare;
    SocketAddress spares_address;
    int unacknowledged_dials = 0;
    int quick_redials = 0;
    bool has_redialled_after_greeting = false;
    Clock::duration time_in_quick_drops{};
  };

  const Psk& job_key();
  HelloAcceptor accept_at(Socket listener);
  bool read_hello(HelloAcceptor::Caller& caller);
  void on_dialled(int rank, Socket socket, const SocketAddress& address);
  void shake_hands(int rank, SecureSocket socket, const SocketAddress& address);
  void on_handshake(int rank, Handshake& handshake, const Handshake::Outcome& outcome);
  bool should_redial(Attempt& attempt, const Handshake& handshake,
                     const Handshake::Outcome& outcome) const;
  void fail(int rank, const error_code& error, const std::string& cause);

  messaging::Engine& engine_;
  ucx::WorkerPool& ucx_workers_;
  Owner& owner_;
  int rank_;
  const AddressBook& address_book_;
  std::size_t ranks_;
  std::map<int, Attempt> attempts_;
  std::string secret_;
  std::optional<Psk> job_key_;
  HelloAcceptor local_acceptor_;
  HelloAcceptor acceptor_;
};

}  // namespace halyard::job
