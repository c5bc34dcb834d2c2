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

/// Whether this process, and not the other, is what keeps the two from connecting.
inline bool is_own_shortage(const error_code& error) {
  using boost::system::errc::errc_t;
  return error == errc_t::too_many_files_open || error == errc_t::too_many_files_open_in_system;
}

/// Tries a rank's addresses until one connects. Each gets a head start on the next. It keeps trying
/// for as long as the rank's host answers.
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
    using OnResult = void (Dial::*)(Attempt&);
    Attempt(Dial& dial, const SocketAddress& its_address, OnResult on_result);

    SocketAddress address;
    Socket socket;
    messaging::Watch watch;
  };

  void try_next();
  void on_timer();
  void on_result(Attempt& attempt);
  void probe_hosts();
  void on_probe(Attempt& probe);
  void on_limit();
  void note_failure(const error_code& error);
  void finish(const error_code& error, Socket socket, const SocketAddress& address);

  messaging::Engine& engine_;
  Card card_;
  int own_rank_;
  OnDone on_done_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
  std::vector<std::unique_ptr<Attempt>> probes_;
  bool host_answers_ = false;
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
  /// A caller has waited for `connect_timeout`, and still cannot be accepted.
  using OnStuck = std::function<void(const error_code&)>;

  Door(messaging::Engine& engine, Socket listener, std::uint64_t secret, int ranks,
       OnKnock on_knock, OnStuck on_stuck);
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
  OnStuck on_stuck_;
  /// Accepts that have failed in a row.
  int failures_ = 0;
  messaging::Watch watch_;
  messaging::CallbackTimer retry_;
  std::vector<Caller*> callers_;  // Oldest first.
};

}  // namespace halyard::collective
