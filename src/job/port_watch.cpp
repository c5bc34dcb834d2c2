#include "job/port_watch.hpp"

#include <sys/epoll.h>

#include <utility>

#include "net/tcp.hpp"

namespace halyard::job {

// An acceptor that strangers crowd drops the socket each time, so the dials need a pause.
constexpr std::chrono::milliseconds kPauseBeforeDial{100};

PortWatch::PortWatch(Poller& poller, const Settings& settings, Contact rank, Until until,
                     OnEnd on_end)
    : poller_{poller},
      settings_{settings},
      rank_{std::move(rank)},
      until_{until},
      on_end_{std::move(on_end)} {
  dial();
}

void PortWatch::dial() {
  socket_ends_.stop();
  socket_ = {};
  dialer_ = std::make_unique<RankDialer>(
      poller_, settings_.connect_timeout, rank_, kPauseBeforeDial,
      [this](const error_code& error, Socket socket, const SocketAddress& /*address*/) {
        on_dialled(error, std::move(socket));
      });
}

void PortWatch::on_dialled(const error_code& error, Socket socket) {
  if (lacks_descriptors(error)) return dial();
  dialer_ = nullptr;
  has_ended_ = error.failed() || until_ == Until::first_answer;
  if (has_ended_) return std::exchange(on_end_, nullptr)(error);
  socket_ = std::move(socket);
  tcp::keep_alive(socket_, settings_.peer_timeout);
  socket_ends_.start(socket_.number(), EPOLLRDHUP);
}

}  // namespace halyard::job
