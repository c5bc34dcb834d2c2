#pragma once

#include <functional>

#include "net/tcp.hpp"
#include "progress/poller.hpp"

namespace halyard {

/// Notices when the peer's host, or the way to it, stops taking a TCP socket's data. The kernel's
/// own timeout would also end the connection to a peer that only computes and does not read.
class HostWatch {
 public:
  /// The socket must outlive the watch. Throws a system error.
  HostWatch(Poller& poller, const Socket& socket, Clock::duration timeout,
            std::function<void()> on_lost);

  /// The watch runs from a write until all is acknowledged. An idle socket has its keep-alive.
  void note_write() {
    if (!timer_.timer_runs()) start();
  }

 private:
  void start();
  void look();

  Poller& poller_;
  const Socket& socket_;
  Clock::duration timeout_;
  std::function<void()> on_lost_;
  tcp::State last_;
  int looks_with_no_answer_ = 0;
  CallbackTimer timer_{[this] { look(); }};
};

}  // namespace halyard
