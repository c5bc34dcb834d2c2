#include "net/acceptor.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "core/asio_errors.hpp"
#include "core/log.hpp"
#include "net/same_user.hpp"

namespace halyard {
namespace {

std::vector<SocketAddress> local_addresses(const HostAndPort& address) {
  if (!address.host.empty()) return resolve(address, Lookup::may_block);
  // IPv6's wildcard takes IPv4 too, where the system has IPv6.
  auto addresses = resolve({.host = "::", .port = address.port}, Lookup::numeric_only);
  const auto ipv4 = resolve({.host = "0.0.0.0", .port = address.port}, Lookup::numeric_only);
  addresses.insert(addresses.end(), ipv4.begin(), ipv4.end());
  return addresses;
}

bool is_stranger(const HelloAcceptor::Caller& caller) {
  return !caller.socket.is_local() && !caller.socket.has_named_key();
}

}  // namespace

Socket listen_at(std::string_view address, const Socket::OnBound& on_bound) {
  const std::optional<HostAndPort> parsed = parse_address(address);
  if (!parsed) throw system_error{Error::bad_address, concat("listen at '", address, "'")};
  error_code failure = host_not_found();
  for (const SocketAddress& local : local_addresses(*parsed)) {
    try {
      Socket socket = Socket::listening_at(local, on_bound);
      if (local.host() == "127.0.1.1") {
        log(LogLevel::warn, "'", address, "' is a loopback address here, which other hosts cannot ",
            "reach; listen at '*:", parsed->port, "' for them");
      }
      return socket;
    } catch (const system_error& error) {
      failure = error.code();
      // Binding the other family's address would succeed, but clients would still reach the program
      // that holds this one.
      if (failure == boost::system::errc::address_in_use) break;
    }
  }
  throw system_error{failure, concat("listen at '", address, "'")};
}

Acceptor::Acceptor(Poller& poller, Socket socket, Owner& owner)
    : poller_{poller}, owner_{owner}, socket_{std::move(socket)} {
  resume();
}

void Acceptor::resume() {
  retry_.stop_timer();
  if (is_open()) watch_.start(socket_.number(), EPOLLIN);
}

void Acceptor::pause(Clock::duration at_most) {
  watch_.start(socket_.number(), 0);
  if (at_most != Clock::duration::max()) poller_.start_timer(retry_, at_most);
}

Socket Acceptor::close() {
  watch_.stop();
  retry_.stop_timer();
  return std::exchange(socket_, {});
}

void Acceptor::accept() try {
  if (!owner_.has_room()) return;
  SocketAddress client;
  if (Socket socket = socket_.accept(client); socket.is_open())
    owner_.on_client(std::move(socket), client);
  failures_ = 0;
} catch (const system_error& error) {
  // Pauses, because the client stays in the queue and would make the loop spin.
  constexpr std::chrono::milliseconds retry_after{100};
  log(LogLevel::error, "cannot accept at ", socket_.local_address().to_string(), ": ",
      error.code().message());
  pause(retry_after);
  owner_.on_failure(error.code(), ++failures_ * retry_after);
}

HelloAcceptor::Held::Held(HelloAcceptor& acceptor, Caller caller)
    : Caller{std::move(caller)},
      watch{acceptor.poller_, [this, &acceptor] { acceptor.read(*this); }} {}

HelloAcceptor::HelloAcceptor(Poller& poller, Socket listener, FindPsk find_key,
                             std::size_t most_callers, OnReadable on_readable, OnFailure on_failure)
    : poller_{poller},
      find_key_{std::move(find_key)},
      most_callers_{most_callers},
      on_readable_{std::move(on_readable)},
      on_failure_{std::move(on_failure)},
      acceptor_{poller, std::move(listener), *this} {}

bool HelloAcceptor::has_room() {
  constexpr std::chrono::seconds time_for_hello{3};
  if (callers_.size() < most_callers_ || std::ranges::any_of(callers_, is_stranger)) return true;
  const Clock::duration left = callers_.front().accepted + time_for_hello - Clock::now();
  is_full_ = left > Clock::duration{};
  if (is_full_) acceptor_.pause(left);
  return !is_full_;
}

void HelloAcceptor::on_client(Socket socket, const SocketAddress& client) {
  if (client.is_local_name() && !leads_to_own_user(socket.number())) return;
  if (callers_.size() >= most_callers_ && !drop_stranger()) callers_.pop_front();
  read(callers_.emplace_back(
      *this, Caller{client.is_local_name() ? SecureSocket::local_server(std::move(socket))
                                           : SecureSocket::server(std::move(socket), find_key_),
                    client}));
}

void HelloAcceptor::on_failure(const error_code& error, Clock::duration since) {
  bool has_freed_descriptors = false;
  while (drop_stranger()) has_freed_descriptors = true;
  if (!has_freed_descriptors) on_failure_(error, since);
}

bool HelloAcceptor::drop_stranger() {
  const auto stranger = std::ranges::find_if(callers_, is_stranger);
  if (stranger == callers_.end()) return false;
  callers_.erase(stranger);
  return true;
}

void HelloAcceptor::read(Held& caller) {
  caller.watch.stop();  // The owner may close the socket, or watch it on the same poller.
  if (!on_readable_(caller)) return caller.watch.start(caller.socket.number(), EPOLLIN);
  callers_.remove_if([&](const Held& other) { return &other == &caller; });
  if (std::exchange(is_full_, false)) acceptor_.resume();
}

Socket HelloAcceptor::close() {
  callers_.clear();
  return acceptor_.close();
}

}  // namespace halyard
