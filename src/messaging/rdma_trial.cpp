// The part of the handshake that finds out whether RDMA reaches the peer. UCX cannot tell: it takes
// two separate fabrics for one if their addresses look alike.
//
// The listener sends a probe through the link. While that has not come, the client has the listener
// echo a greeting now and then. Only time in which both were polling counts, so that a peer which
// computes does not lose its RDMA.

#include <algorithm>

#include "core/explained.hpp"
#include "messaging/handshake.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kEchoInterval = 100ms;

// How long RDMA may stay silent. The rest of `connect_timeout` is left for TCP. Behind a proxy or
// an address translation, the peer's card is likely to be out of reach.
Clock::duration time_for_rdma(const Settings& settings, bool is_indirect) {
  return std::min<Clock::duration>(settings.connect_timeout / 3, is_indirect ? 2s : 5s);
}

}  // namespace

void Handshake::start_trial_as_client() {
  expected_ = Step::wait;
  connection_->start_trial([this](const error_code& error) {
    if (error)
      offer_.withdraw(LinkKind::rdma, "it failed on the client's side: " + connection_->failure());
    if (!awaits_echo_) guarded([this] { continue_trial(); });
  });
  continue_trial();
}

// A failure on this side goes to the client with the next echo.
void Handshake::start_trial_as_listener(const Greeting& join) {
  expected_ = Step::ready;
  const auto give_up = [this](const std::string& cause) {
    offer_.withdraw(LinkKind::rdma, "it failed on the listener's side: " + cause);
  };
  try {
    make_connection(join.ucx_address);
  } catch (const system_error& error) {
    return give_up(detail_of(error));
  }
  connection_->start_trial([this, give_up](const error_code& error) {
    if (error) give_up(connection_->failure());
  });
}

void Handshake::send_wait() {
  awaits_echo_ = true;
  write({.step = Step::wait});
}

void Handshake::on_wait(const Greeting& wait) {
  if (terms_.accepted) return write({.step = Step::wait, .offer = offer_});
  awaits_echo_ = false;
  if (!wait.offer.has(LinkKind::rdma)) offer_.withdraw(LinkKind::rdma, wait.offer.no_rdma);
  if (++echoes_ * kEchoInterval >= time_for_rdma(engine_.settings(), terms_.is_indirect) &&
      offer_.has(LinkKind::socket) && !connection_->channel().is_probed())
    offer_.withdraw(LinkKind::rdma, "nothing came through it, as between separate fabrics");
  continue_trial();
}

// The client's next step, when no echo is due.
void Handshake::continue_trial() {
  wait_timer_.stop_timer();
  if (!offer_.has(LinkKind::rdma)) {
    drop_connection();
    expected_ = Step::welcome;
    return say_hello();
  }
  if (!connection_->channel().is_probed())
    return engine_.poller().start_timer(wait_timer_, kEchoInterval);
  write({.step = Step::ready});
  start_connection();
}

void Handshake::on_ready() {
  if (!offer_.has(LinkKind::rdma)) return finish(Error::transport_failure, offer_.no_rdma);
  start_connection();
}

}  // namespace halyard::messaging
