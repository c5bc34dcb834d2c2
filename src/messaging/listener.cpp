#include "messaging/listener.hpp"

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"
#include "messaging/connection.hpp"
#include "net/tcp.hpp"
#include "progress/pending.hpp"

namespace halyard::messaging {
namespace {

/// Holds a client's endpoint in the user's place, until its connection ends.
class KeptClient final : public Resource, protocol::WaitOperation {
 public:
  explicit KeptClient(Connection& connection)
      : resources_{connection.engine().resources()},
        endpoint_{detail::HandleAccess::endpoint_for(connection)} {}

  static void keep(Connection& connection) {
    const auto client = std::make_shared<KeptClient>(connection);
    connection.engine().resources().adopt(client);
    connection.keep_messages();
    connection.channel().start_wait_for_end(*client);
  }

  void shut_down() override {}

 private:
  void finish(const error_code& /*error*/) override { resources_.retire(*this); }

  Resources& resources_;
  Endpoint endpoint_;
};

template <class Call>
void call_users(const char* function, Call call) try {
  call();
} catch (const std::exception& error) {
  log(LogLevel::error, "the listener's ", function, " function threw: ", error.what());
} catch (...) {
  log(LogLevel::error, "the listener's ", function, " function threw");
}

}  // namespace

std::shared_ptr<ListenerState> ListenerState::start(Engine& engine, std::string_view address,
                                                    ListenOptions options) {
  if (engine.is_shut_down()) throw system_error{Error::worker_closed, "listen"};
  if (options.backlog == 0 || options.max_handshakes == 0) {
    throw system_error{Error::bad_setting, "backlog and max_handshakes must be at least 1"};
  }
  // The local socket comes first, so that any client that can connect finds it.
  Socket local_socket;
  Socket socket = listen_at(address, [&](const SocketAddress& bound) {
    local_socket = LocalKeyServer::listen_beside(bound);
  });
  // In a burst, real clients are silent for a while too.
  tcp::defer_accept(socket, std::chrono::duration_cast<std::chrono::seconds>(kTimeToFinish));
  auto listener = std::make_shared<ListenerState>(engine, std::move(socket),
                                                  std::move(local_socket), std::move(options));
  engine.resources().adopt(listener);
  log(LogLevel::info, "listening at ", listener->address().to_string());
  return listener;
}

ListenerState::ListenerState(Engine& engine, Socket socket, Socket local_socket,
                             ListenOptions options)
    : engine_{engine},
      options_{std::move(options)},
      address_{socket.local_address()},
      keyring_{engine.runtime().default_key(), !address_.is_loopback()},
      local_key_server_{engine.poller(), std::move(local_socket), keyring_},
      acceptor_{engine.poller(), std::move(socket), *this} {
  keyring_.set(std::exchange(options_.keys, {}));
}

void ListenerState::accept(Request& request, Timeout timeout) {
  auto* pending = new QueuedPending{engine_, request, timeout};
  if (!acceptor_.is_open()) return pending->cancel(Error::listener_closed);
  if (options_.keeps_clients) {
    return pending->cancel(
        explained(Error::bad_argument, "a listener that keeps its clients has none to accept"));
  }
  if (backlog_.empty()) return accepts_.push_back(*pending);
  pending->result<Endpoint>() = std::move(backlog_.front());
  pending->complete({});
  backlog_.pop_front();
  acceptor_.resume();
}

bool ListenerState::has_room() {
  if (backlog_.size() >= options_.backlog) {
    acceptor_.pause();
    return false;
  }
  if (handshakes_.size() < options_.max_handshakes) return true;

  const auto first = std::ranges::min_element(handshakes_, {}, &Handshake::place_held_until);
  if (const auto left = (*first)->place_held_until() - Clock::now(); left.count() > 0) {
    acceptor_.pause(left);
    return false;
  }
  report_refusal((*first)->peer(), timed_out(),
                 "its handshake has stalled, and another client needs its place");
  (*first)->shut_down();
  handshakes_.erase(first);
  return true;
}

bool ListenerState::admits(const SocketAddress& client) const {
  bool is_admitted = !options_.admit;
  if (options_.admit) call_users("admit", [&] { is_admitted = options_.admit(client.host()); });
  return is_admitted;
}

void ListenerState::on_client(Socket socket, const SocketAddress& client) {
  if (!admits(client)) {
    SecureSocket::deny(socket);
    return report_refusal(client, Error::connection_denied, "its address is not admitted");
  }
  const auto handshake = std::make_shared<Handshake>(
      engine_, engine_.ucx_workers(),
      SecureSocket::server(std::move(socket), [this](auto id) { return keyring_.find(id); }),
      client, [this](Handshake& done, const auto& outcome) { on_handshake(done, outcome); });
  handshake->start_as_listener(options_.handshake_timeout, keyring_.local_key());
  handshakes_.push_back(handshake);
  // A client that has waited in the kernel's queue must not be taken for silent.
  handshake->on_readable();
}

void ListenerState::on_handshake(Handshake& handshake, const Handshake::Outcome& outcome) {
  std::erase_if(handshakes_, [&](const auto& other) { return other.get() == &handshake; });
  acceptor_.resume();
  if (outcome.error == Error::wrong_key && !keyring_.trouble().empty())
    return report_refusal(handshake.peer(), explained(Error::bad_key, keyring_.trouble()), {});
  if (outcome.error) return report_refusal(handshake.peer(), outcome.error, outcome.detail);
  if (outcome.ucx_worker != nullptr && !outcome.ucx_worker->path().is_shared_memory())
    network_workers_[outcome.ucx_worker->path()] = outcome.ucx_worker;
  if (options_.keeps_clients) return KeptClient::keep(*outcome.connection);
  hand_over(detail::HandleAccess::endpoint_for(*outcome.connection), false);
}

void ListenerState::report_refusal(const SocketAddress& client, const error_code& error,
                                   const std::string& detail) const {
  log(LogLevel::warn, "dropped ", client.to_string(), ": ", error.message(),
      detail.empty() ? "" : "; ", detail);
  if (options_.on_refusal)
    call_users("on_refusal", [&] { options_.on_refusal(client.to_string(), error); });
}

void ListenerState::hand_over(Endpoint client, bool is_oldest) {
  if (!accepts_.empty()) {
    accepts_.front().result<Endpoint>() = std::move(client);
    return accepts_.front().complete({});
  }
  if (acceptor_.is_open())
    backlog_.insert(is_oldest ? backlog_.begin() : backlog_.end(), std::move(client));
}

void ListenerState::claim(detail::Claim& claim, std::shared_ptr<ListenerState> listener) {
  claim.owner = std::move(listener);
  claim.give_back = [](detail::Claim& cancelled, void* result) {
    const auto self = std::static_pointer_cast<ListenerState>(cancelled.owner);
    self->engine_.run([self, client = std::move(*static_cast<Endpoint*>(result))]() mutable {
      self->hand_over(std::move(client), true);
    });
    return true;
  };
}

void ListenerState::shut_down() {
  acceptor_.close();
  local_key_server_.close();
  for (const auto& handshake : std::exchange(handshakes_, {})) handshake->shut_down();
  while (!accepts_.empty()) accepts_.front().cancel(aborted());
  backlog_.clear();
  network_workers_.clear();
  engine_.resources().retire(*this);
}

}  // namespace halyard::messaging

namespace halyard::detail {

void submit(AcceptDescriptor& descriptor, Request& request) {
  const auto& listener = static_cast<messaging::ListenerHandle*>(descriptor.target)->listener;
  if (request.claim != nullptr) messaging::ListenerState::claim(*request.claim, listener);
  listener->accept(request, descriptor.options.timeout);
}

std::string describe(const AcceptDescriptor& /*descriptor*/) { return "accept"; }

HALYARD_INSTANTIATE(AcceptDescriptor);

}  // namespace halyard::detail
