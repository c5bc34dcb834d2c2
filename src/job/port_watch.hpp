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
  /// `first_answer` is for a caller with no descriptor to spare, and holds no socket.
  enum class Until : bool { failure, first_answer };
  /// Called once, with the outcome of the last dial. It may destroy the watch.
  using OnEnd = std::function<void(const error_code&)>;

  PortWatch(Poller& poller, const Settings& settings, Contact rank, Until until, OnEnd on_end);

  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  void dial();
  void on_dialled(const error_code& error, Socket socket);

  Poller& poller_;
  const Settings& settings_;
  Contact rank_;
  Until until_;
  OnEnd on_end_;
  bool has_ended_ = false;
  std::unique_ptr<RankDialer> dialer_;
  Socket socket_;
  Watch socket_ends_{poller_, [this] { dial(); }};
};

}  // namespace halyard::job
