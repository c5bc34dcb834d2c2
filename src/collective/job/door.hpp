#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collective/job/muster.hpp"
#include "messaging/engine.hpp"

// How a rank gets a socket to another: it dials and knocks, with the other's secret and its own
// rank, and the other's door hears that.
namespace halyard::collective {

using messaging::Socket;
using messaging::SocketAddress;

/// Whether a dial's error means that the rank's door is closed.
inline bool is_refusal(const error_code& error) {
  using boost::system::errc::errc_t;
  return error == errc_t::connection_refused || error == errc_t::connection_reset ||
         error == errc_t::broken_pipe;
}

/// Tries a rank's addresses until one connects. Each gets a head start on the next.
class Dial final : public messaging::Resource {
 public:
  /// Called once, from the loop, unless the dial is shut down first. On an error the socket is
  /// closed.
  using OnDone = std::function<void(const error_code&, Socket, const SocketAddress&)>;

  static std::shared_ptr<Dial> start(messaging::Engine& engine, const Card& card, int own_rank,
                                     OnDone on_done);
  Dial(messaging::Engine& engine, Card card, int own_rank, OnDone on_done);

  void shut_down() override;

 private:
  struct Attempt {
    Attempt(Dial& dial, const SocketAddress& its_address);

    SocketAddress address;
    Socket socket;
    messaging::Watch watch;
  };

  void try_next();
  void on_timer();
  void on_result(Attempt& attempt);
  void note_failure(const error_code& error);
  void finish(const error_code& error, Socket socket, const SocketAddress& address);

  messaging::Engine& engine_;
  Card card_;
  int own_rank_;
  OnDone on_done_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
  std::size_t started_ = 0;
  std::size_t failed_ = 0;
  error_code error_;
  messaging::CallbackTimer next_;
  messaging::CallbackTimer limit_;
};

/// Accepts sockets, and passes on those that knock rightly.
class Door {
 public:
  using OnKnock = std::function<void(int rank, Socket, const SocketAddress&)>;

  Door(messaging::Engine& engine, Socket listener, std::uint64_t secret, int ranks,
       OnKnock on_knock);
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door() = default;

  void close();

 private:
  class Caller;

  void accept();

  messaging::Engine& engine_;
  Socket listener_;
  std::uint64_t secret_;
  int ranks_;
  OnKnock on_knock_;
  messaging::Watch watch_;
  messaging::CallbackTimer retry_;
  std::vector<Caller*> callers_;  // Oldest first.
};

}  // namespace halyard::collective
