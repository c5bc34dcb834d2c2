#include "job/rank_dialer.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "job/hello.hpp"

namespace halyard::job {

RankDialer::RankDialer(Poller& poller, Clock::duration patience, const PeerInfo& peer, int own_rank,
                       Dialer::OnDone on_done)
    : poller_{poller},
      patience_{patience},
      peer_{peer},
      own_rank_{own_rank},
      on_done_{std::move(on_done)} {
  dial();
}

void RankDialer::dial() {
  probe_.reset();
  dialer_ = std::make_unique<Dialer>(
      poller_, peer_.addresses, [this](error_code error, Socket socket, SocketAddress address) {
        finish(error, std::move(socket), address);
      });
  poller_.start_timer(probe_timer_, Dialer::kHeadStart);
}

// Dials the port at which the rank's host always refuses, to learn whether the host is up. The time
// limit starts only here, because the worker may not have been polled since the dial.
void RankDialer::probe_host() {
  if (!dialer_->has_tried_all()) return poller_.start_timer(probe_timer_, Dialer::kHeadStart);
  std::vector<SocketAddress> addresses = dialer_->silent_addresses();
  for (SocketAddress& address : addresses) address = address.with_port(peer_.side_ports.refusing);
  probe_ = std::make_unique<Dialer>(
      poller_, std::move(addresses), [](auto&&... /*result*/) {}, Clock::duration{});
  poller_.start_timer(limit_, patience_);
}

// A busy rank accepts nobody, and once its queue is full, its kernel ignores further callers. So
// silence is a failure only if the probe got no refusal either.
void RankDialer::on_limit() {
  if (is_refusal(probe_->error())) return dial();
  finish(dialer_->error() ? dialer_->error() : timed_out(), {}, {});
}

void RankDialer::finish(error_code error, Socket socket, SocketAddress address) {
  if (!error) error = socket.write(encode_hello(peer_.secret, own_rank_));
  std::exchange(on_done_, nullptr)(error, std::move(socket), address);
}

}  // namespace halyard::job
