#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>

#include "net/secure_socket.hpp"
#include "progress/poller.hpp"

namespace halyard {

/// Listens at an address such as "host:port" or "*:port". Throws, naming the address.
Socket listen_at(std::string_view address, const Socket::OnBound& on_bound = {});

/// Accepts the clients of a listening socket as they arrive.
class Acceptor {
 public:
  class Owner {
   public:
    /// If false, the client stays in the kernel's queue, and the owner must `pause`.
    virtual bool has_room() { return true; }
    /// What it throws counts as a failed accept.
    virtual void on_client(Socket socket, const SocketAddress& client) = 0;
    /// Accepts have been failing for that long, most likely for want of descriptors.
    virtual void on_failure(const error_code& /*error*/, Clock::duration /*since*/) {}

   protected:
    ~Owner() = default;
  };

  /// With a socket that is not open, the acceptor does nothing.
  Acceptor(Poller& poller, Socket socket, Owner& owner);

  /// Stops accepting until `resume`, or for the time given.
  void pause(Clock::duration at_most = Clock::duration::max());
  void resume();
  /// Returns the socket, whose kernel goes on taking clients for as long as it is kept.
  Socket close();
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }

 private:
  void accept();

  Poller& poller_;
  Owner& owner_;
  Socket socket_;
  int failures_ = 0;  // In a row.
  Watch watch_{poller_, [this] { accept(); }};
  CallbackTimer retry_{[this] { resume(); }};
};

/// Accepts clients, and holds each one until its owner has read its hello, the first bytes after
/// the proof of its key or user id. At `most_callers` it drops the oldest that has named no key, so
/// that strangers can neither use up the descriptors nor push others out. If all have named one,
/// further clients wait in the kernel's queue for a few seconds, and then replace the oldest.
class HelloAcceptor final : private Acceptor::Owner {
 public:
  struct Caller {
    SecureSocket socket;
    SocketAddress address;
    /// The part of the hello that the owner has read so far.
    std::string received{};
  };

  /// Returns false to wait for more bytes, or true to end the hold. It may then have taken the
  /// socket. It must not close the acceptor.
  using OnReadable = std::function<bool(Caller&)>;
  /// See `Acceptor::Owner::on_failure`.
  using OnFailure = std::function<void(const error_code&, Clock::duration since)>;

  /// `find_key` is not used for a local socket.
  HelloAcceptor(Poller& poller, Socket listener, FindPsk find_key, std::size_t most_callers,
                OnReadable on_readable, OnFailure on_failure);

  /// See `Acceptor::close`.
  Socket close();

 private:
  struct Held : Caller {
    Held(HelloAcceptor& acceptor, Caller caller);

    Watch watch;
    Clock::time_point accepted = Clock::now();
  };

  bool has_room() override;
  void on_client(Socket socket, const SocketAddress& client) override;
  void on_failure(const error_code& error, Clock::duration since) override;
  bool drop_stranger();
  void read(Held& caller);

  Poller& poller_;
  FindPsk find_key_;
  std::size_t most_callers_;
  OnReadable on_readable_;
  OnFailure on_failure_;
  std::list<Held> callers_;  // Oldest first.
  bool is_full_ = false;
  Acceptor acceptor_;
};

}  // namespace halyard
