#include "net/dialer.hpp"

#include <sys/epoll.h>

#include <cerrno>

namespace halyard {

Dialer::Dialer(Poller& poller, std::vector<SocketAddress> addresses, OnDone on_done,
               Clock::duration head_start)
    : poller_{poller},
      addresses_{std::move(addresses)},
      on_done_{std::move(on_done)},
      head_start_{head_start} {
  addresses_.empty() ? note_failure({ENETUNREACH, boost::system::system_category()}) : try_next();
}

Dialer::Attempt::Attempt(Dialer& dialer, const SocketAddress& its_address)
    : address{its_address},
      socket{Socket::connecting_to(address)},
      watch{dialer.poller_, [this, &dialer] { dialer.on_result(*this); }} {
  watch.start(socket.number(), EPOLLOUT);
}

std::vector<SocketAddress> Dialer::silent_addresses() const {
  std::vector<SocketAddress> silent;
  for (const Attempt& attempt : attempts_) silent.push_back(attempt.address);
  return silent;
}

void Dialer::try_next() try {
  attempts_.emplace_back(*this, addresses_[started_++]);
  if (!has_tried_all()) poller_.start_timer(next_, head_start_);
} catch (const system_error& error) {
  note_failure(error.code());
}

void Dialer::on_result(Attempt& attempt) {
  attempt.watch.stop();
  error_code error = attempt.socket.connect_result();
  // With no listener, the kernel may pick that very port for this end, and connect it to itself.
  if (!error && !attempt.address.is_local_name() &&
      attempt.socket.local_address().to_string() == attempt.address.to_string())
    error = {ECONNREFUSED, boost::system::system_category()};
  if (!error) return finish({}, std::move(attempt.socket), attempt.address);
  attempts_.remove_if([&](const Attempt& other) { return &other == &attempt; });
  note_failure(error);
}

void Dialer::note_failure(const error_code& error) {
  if (!error_ || is_refusal(error)) error_ = error;
  if (!has_tried_all() || attempts_.empty()) poller_.start_timer(next_, {});
}

void Dialer::finish(error_code error, Socket socket, SocketAddress address) {
  attempts_.clear();
  next_.stop_timer();
  std::exchange(on_done_, nullptr)(error, std::move(socket), address);
}

}  // namespace halyard
