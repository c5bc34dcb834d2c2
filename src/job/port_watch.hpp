#pragma once

#include <functional>
#include <halyard/core/settings.hpp>
#include <memory>

#include "job/rank_dialer.hpp"

namespace halyard::job {

/// Notices the end of a rank of another node with which there can be no connection. It holds a
/// silent socket to the rank's acceptor, and dials again whenever that socket ends.
class PortWatch {
 public:
  /// Called once, with the error of the dial that failed. It may destroy the watch.
  using OnEnd = std::function<void(const error_code&)>;

  PortWatch(Poller& poller, const Settings& settings, Contact rank, OnEnd on_end);

  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  void dial();
  void on_dialled(const error_code& error, Socket socket);

  Poller& poller_;
  const Settings& settings_;
  Contact rank_;
  OnEnd on_end_;
  bool has_ended_ = false;
  std::unique_ptr<RankDialer> dialer_;
  Socket socket_;
  Watch socket_ends_{poller_, [this] { dial(); }};
};

}  // namespace halyard::job
