#include "messaging/connect/acceptor.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/connection.hpp"
#include "messaging/handles.hpp"
#include "messaging/pending.hpp"

namespace halyard::messaging {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kRetryAfterFailure = 100ms;

std::vector<SocketAddress> local_addresses(const HostAndPort& address) {
  if (!address.host.empty()) return resolve(address, Lookup::may_block);
  // IPv6's wildcard takes IPv4 too, where the system has IPv6.
  auto addresses = resolve({.host = "::", .port = address.port}, Lookup::numeric_only);
  const auto ipv4 = resolve({.host = "0.0.0.0", .port = address.port}, Lookup::numeric_only);
  addresses.insert(addresses.end(), ipv4.begin(), ipv4.end());
  return addresses;
}

/// Holds a client's endpoint in the user's place, until its connection ends.
class KeptClient final : public Resource, protocol::WaitOperation {
 public:
  explicit KeptClient(Connection& connection)
      : engine_{connection.engine()}, endpoint_{detail::Access::endpoint_for(connection)} {}

  static void keep(Connection& connection) {
    const auto client = std::make_shared<KeptClient>(connection);
    connection.engine().adopt(client);
    connection.keep_messages();
    connection.channel().start_wait_for_end(*client);
  }

  void shut_down() override {}

 private:
  void finish(const error_code& /*error*/) override { engine_.retire(*this); }

  Engine& engine_;
  Endpoint endpoint_;
};

}  // namespace

Socket listen_at(std::string_view address) {
  const std::optional<HostAndPort> parsed = parse_address(address);
  if (!parsed) throw system_error{Error::bad_address, concat("listen at '", address, "'")};
  error_code failure = host_not_found();
  for (const SocketAddress& local : local_addresses(*parsed)) {
    try {
      Socket socket = Socket::listening_at(local);
      if (local.host() == "127.0.1.1") {
        log(LogLevel::warn, "'", address, "' is a loopback address here, which other hosts cannot ",
            "reach; listen at '*:", parsed->port, "' for them");
      }
      return socket;
    } catch (const system_error& error) {
      failure = error.code();
      // Another family's address would succeed, and clients would still reach the other program.
      if (failure == boost::system::errc::address_in_use) break;
    }
  }
  throw system_error{failure, concat("listen at '", address, "'")};
}

class Acceptor::PendingAccept final : public Pending, public ListHook<> {
 public:
  PendingAccept(Engine& engine, detail::Completion& completion, Timeout timeout)
      : Pending{engine, completion, timeout} {}

  static PendingAccept& first_of(List<ListHook<>>& accepts) {
    return static_cast<PendingAccept&>(accepts.front());
  }

  void cancel(const error_code& reason) override { complete(reason); }

  void succeed(Endpoint endpoint) {
    result<Endpoint>() = std::move(endpoint);
    complete({});
  }
};

std::shared_ptr<Acceptor> Acceptor::start(Engine& engine, Socket socket, ListenOptions options) {
  if (engine.is_shut_down()) throw system_error{Error::worker_closed, "listen"};
  if (options.backlog == 0 || options.max_handshakes == 0) {
    throw system_error{Error::bad_setting, "backlog and max_handshakes must be at least 1"};
  }
  auto acceptor = std::make_shared<Acceptor>(engine, std::move(socket), std::move(options));
  acceptor->resume();
  engine.adopt(acceptor);
  log(LogLevel::info, "listening at ", acceptor->address().to_string());
  return acceptor;
}

Acceptor::Acceptor(Engine& engine, Socket socket, ListenOptions options)
    : engine_{engine},
      options_{std::move(options)},
      socket_{std::move(socket)},
      address_{socket_.local_address()},
      watch_{engine.loop().poller(), [this] { on_readable(); }},
      retry_{[this] { resume(); }} {}

void Acceptor::accept(detail::Completion& completion, Timeout timeout) {
  auto* pending = new PendingAccept{engine_, completion, timeout};
  if (!socket_.is_open()) return pending->cancel(Error::listener_closed);
  if (options_.keeps_clients) {
    return pending->cancel(
        explained(Error::bad_argument, "a listener that keeps its clients has none to accept"));
  }
  if (backlog_.empty()) return accepts_.push_back(*pending);
  pending->succeed(std::move(backlog_.front()));
  backlog_.pop_front();
  resume();
}

void Acceptor::resume() {
  retry_.stop_timer();
  watch_.start(socket_.number(), EPOLLIN);
}

// Until a handshake ends or a connection is accepted, or else for the time given.
void Acceptor::pause(Timeout at_most) {
  watch_.start(socket_.number(), 0);
  if (at_most.limited()) engine_.loop().poller().start_timer(retry_, at_most.duration());
}

bool Acceptor::make_room() {
  if (backlog_.size() >= options_.backlog) {
    pause({});
    return false;
  }
  if (handshakes_.size() < options_.max_handshakes) return true;

  const auto place_held_until = [&](const std::shared_ptr<Handshake>& handshake) {
    return handshake->started() + (handshake->silent() ? kTimeToSpeak : kTimeToFinish);
  };
  const auto first = std::ranges::min_element(handshakes_, {}, place_held_until);
  if (const auto left = place_held_until(*first) - Clock::now(); left > 0s) {
    pause(left);
    return false;
  }
  log(LogLevel::warn, "dropped ", (*first)->peer().to_string(),
      ": its handshake has stalled, and another client needs its place");
  (*first)->shut_down();
  handshakes_.erase(first);
  return true;
}

void Acceptor::on_readable() {
  if (!make_room()) return;
  try {
    SocketAddress client;
    if (Socket socket = socket_.accept(client); socket.is_open()) greet(std::move(socket), client);
  } catch (const system_error& error) {
    // Out of descriptors, most likely. The client is still waiting, and would make us spin.
    log(LogLevel::error, "cannot accept at ", address_.to_string(), ": ", error.code().message());
    pause(kRetryAfterFailure);
  }
}

bool Acceptor::admits(const SocketAddress& client) const {
  try {
    return !options_.admit || options_.admit(client.host());
  } catch (const std::exception& error) {
    log(LogLevel::error, "the listener's admit function threw: ", error.what());
  } catch (...) {
    log(LogLevel::error, "the listener's admit function threw");
  }
  return false;
}

void Acceptor::greet(Socket socket, const SocketAddress& client) {
  if (!admits(client)) {
    log(LogLevel::warn, "dropped ", client.to_string(), ": it is not admitted");
    return deny(socket, client.host() + " is not admitted");
  }
  const auto handshake = std::make_shared<Handshake>(
      engine_, engine_.ports(), std::move(socket), client,
      [this](Handshake& done, const auto& outcome) { on_handshake(done, outcome); });
  handshake->start_as_listener(options_.handshake_timeout);
  handshakes_.push_back(handshake);
}

void Acceptor::on_handshake(Handshake& handshake, const Handshake::Outcome& outcome) {
  std::erase_if(handshakes_, [&](const auto& other) { return other.get() == &handshake; });
  resume();
  if (outcome.error) {
    return log(LogLevel::warn, "dropped ", handshake.peer().to_string(), ": ",
               outcome.error.message(), "; ", outcome.detail);
  }
  if (const auto& port = outcome.connection->port();
      port && !port->worker().path().is_shared_memory()) {
    network_ports_[port->worker().path()] = port;
  }
  if (options_.keeps_clients) return KeptClient::keep(*outcome.connection);
  hand_over(detail::Access::endpoint_for(*outcome.connection), false);
}

void Acceptor::hand_over(Endpoint client, bool is_oldest) {
  if (!accepts_.empty()) return PendingAccept::first_of(accepts_).succeed(std::move(client));
  if (socket_.is_open())
    backlog_.insert(is_oldest ? backlog_.begin() : backlog_.end(), std::move(client));
}

void Acceptor::claim(detail::Claim& claim, std::shared_ptr<Acceptor> acceptor) {
  claim.owner = std::move(acceptor);
  claim.give_back = [](detail::Claim& cancelled, void* result) {
    const auto self = std::static_pointer_cast<Acceptor>(cancelled.owner);
    self->engine_.run([self, client = std::move(*static_cast<Endpoint*>(result))]() mutable {
      self->hand_over(std::move(client), true);
    });
    return true;
  };
}

void Acceptor::shut_down() {
  watch_.stop();
  retry_.stop_timer();
  socket_ = Socket{};
  for (const auto& handshake : std::exchange(handshakes_, {})) handshake->shut_down();
  while (!accepts_.empty()) PendingAccept::first_of(accepts_).cancel(aborted());
  backlog_.clear();
  network_ports_.clear();
  engine_.retire(*this);
}

}  // namespace halyard::messaging
