#pragma once

#include <functional>
#include <list>
#include <vector>

#include "net/socket.hpp"
#include "progress/poller.hpp"

namespace halyard {

/// Whether a dial's error means that the host is there, and nothing listens at the port.
inline bool is_refusal(const error_code& error) {
  using boost::system::errc::errc_t;
  return error == errc_t::connection_refused || error == errc_t::connection_reset ||
         error == errc_t::broken_pipe;
}

inline bool lacks_descriptors(const error_code& error) {
  using boost::system::errc::errc_t;
  return error == errc_t::too_many_files_open || error == errc_t::too_many_files_open_in_system;
}

/// Connects to whichever of several addresses answers first. It starts them in order, `head_start`
/// apart. It has no time limit: destroy it to give up.
class Dialer {
 public:
  static constexpr std::chrono::milliseconds kHeadStart{100};

  /// Called once, from the poller, and it may destroy the dialer. On an error the socket is closed.
  using OnDone = std::function<void(error_code, Socket, SocketAddress)>;

  Dialer(Poller& poller, std::vector<SocketAddress> addresses, OnDone on_done,
         Clock::duration head_start = kHeadStart);

  [[nodiscard]] bool has_tried_all() const { return started_ == addresses_.size(); }
  /// The addresses that have been dialled and have not answered yet.
  [[nodiscard]] std::vector<SocketAddress> silent_addresses() const;
  /// The error so far: a refusal if any attempt got one, and otherwise the first error.
  [[nodiscard]] const error_code& error() const { return error_; }

 private:
  struct Attempt {
    Attempt(Dialer& dialer, const SocketAddress& its_address);

    SocketAddress address;
    Socket socket;
    Watch watch;
  };

  void try_next();
  void on_result(Attempt& attempt);
  void note_failure(const error_code& error);
  void finish(error_code error, Socket socket, SocketAddress address);

  Poller& poller_;
  std::vector<SocketAddress> addresses_;
  OnDone on_done_;
  Clock::duration head_start_;
  std::list<Attempt> attempts_;
  std::size_t started_ = 0;
  error_code error_;
  CallbackTimer next_{[this] { has_tried_all() ? finish(error_, {}, {}) : try_next(); }};
};

}  // namespace halyard
