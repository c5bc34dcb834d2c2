#include "job/rank_dialer.hpp"

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::job {

RankDialer::RankDialer(Poller& poller, Clock::duration patience, Contact peer,
                       Clock::duration pause, Dialer::OnDone on_done)
    : poller_{poller}, patience_{patience}, peer_{std::move(peer)}, on_done_{std::move(on_done)} {
  pause == Clock::duration{} ? dial() : poller_.start_timer(redial_, pause);
}

void RankDialer::dial() {
  probe_.reset();
  dialer_ = std::make_unique<Dialer>(
      poller_, peer_.addresses, [this](error_code error, Socket socket, SocketAddress address) {
        finish(error, std::move(socket), address);
      });
  if (peer_.addresses.empty() || !peer_.addresses.front().is_local_name())
    poller_.start_timer(probe_timer_, Dialer::kHeadStart);
}

// Dials the port at which the rank's host always refuses, to learn whether the host is up. The time
// limit starts only here, because the worker may not have been polled since the dial.
void RankDialer::probe_host() {
  if (!dialer_->has_tried_all()) return poller_.start_timer(probe_timer_, Dialer::kHeadStart);
  std::vector<SocketAddress> addresses = dialer_->silent_addresses();
  for (SocketAddress& address : addresses) address = address.with_port(peer_.ports.refusing);
  probe_ = std::make_unique<Dialer>(
      poller_, std::move(addresses), [](auto&&... /*result*/) {}, Clock::duration{});
  patience_ends_ = Clock::now() + patience_;
  poller_.start_timer(limit_, patience_after_refusal_);
}

// An address that was still silent when the probe began may have refused the dial since.
bool RankDialer::is_busy() const {
  const std::vector<SocketAddress> unanswered = probe_->silent_addresses();
  return is_refusal(probe_->error()) &&
         std::ranges::any_of(dialer_->silent_addresses(), [&](const SocketAddress& address) {
           return std::ranges::count(unanswered, address.host(), &SocketAddress::host) == 0;
         });
}

// A busy rank accepts nobody, and once its queue is full, its kernel ignores further callers. So
// silence is a failure only if the probe got no refusal either.
void RankDialer::on_limit() {
  if (is_busy()) return dial();
  const Clock::duration left = patience_ends_ - Clock::now();
  if (left > Clock::duration{} && !is_refusal(dialer_->error()))
    return poller_.start_timer(limit_, left);
  finish(dialer_->error() ? dialer_->error() : timed_out(), {}, {});
}

void RankDialer::finish(error_code error, Socket socket, SocketAddress address) {
  // A local socket says so when its queue is full.
  if (error == boost::system::errc::resource_unavailable_try_again &&
      peer_.addresses.front().is_local_name())
    return poller_.start_timer(redial_, Dialer::kHeadStart);
  std::exchange(on_done_, nullptr)(error, std::move(socket), address);
}

}  // namespace halyard::job
