#pragma once

#include <chrono>
#include <halyard/core/settings.hpp>
#include <halyard/core/transport.hpp>
#include <map>
#include <memory>
#include <string>

#include "peer.hpp"
#include "workload.hpp"

namespace bench {

using Clock = std::chrono::steady_clock;

/// One way of moving messages between the two processes. Both make theirs in the same order.
class Contender {
 public:
  Contender() = default;
  Contender(const Contender&) = delete;
  Contender& operator=(const Contender&) = delete;
  virtual ~Contender() = default;

  /// Meets the peer, which runs the same block, and returns the time from then to the end.
  virtual Clock::duration run(const Block& block, halyard::MutableView messages) = 0;

  [[nodiscard]] virtual std::string describe() const = 0;
};

/// Throws unless it gets `transport`, which the twins are set up for.
std::unique_ptr<Contender> make_halyard_contender(Peer& peer, const halyard::Settings& settings,
                                                  halyard::Transport transport);

struct UcxSetup {
  std::map<std::string, std::string> settings;
  /// Peer-error mode and wake-ups, as Halyard uses UCX.
  bool like_halyard;
};

/// Raw `ucp_am_send_nbx`, spinning on `ucp_worker_progress`.
std::unique_ptr<Contender> make_ucx_contender(Peer& peer, const UcxSetup& setup);

}  // namespace bench
