#include "messaging/listener.hpp"

#include <algorithm>
#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/log.hpp"
#include "messaging/adapters.hpp"
#include "messaging/connection.hpp"
#include "messaging/subscription.hpp"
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

std::shared_ptr<ListenerState> ListenerState::start(Engine& engine,
                                                    const std::shared_ptr<ListeningPort>& port) {
  ListeningPort::Membership membership = port->join();
  const auto load = membership.load;
  std::shared_ptr<ListenerState> listener;
  try {
    listener = std::make_shared<ListenerState>(engine, port, std::move(membership));
  } catch (...) {
    port->leave(*load);
    throw;
  }
  engine.resources().adopt(listener);
  set_drained(engine, false);
  log(LogLevel::info, "listening at ", port->address().to_string());
  return listener;
}

ListenerState::ListenerState(Engine& engine, std::shared_ptr<ListeningPort> port,
                             ListeningPort::Membership membership)
    : engine_{engine},
      port_{std::move(port)},
      options_{port_->options()},
      load_{std::move(membership.load)},
      local_key_server_{engine.poller(), std::move(membership.local_socket), port_->keyring()},
      acceptor_{engine.poller(), std::move(membership.socket), *this} {}

void ListenerState::accept(Request& request, Timeout timeout) {
  auto* pending = new QueuedPending{engine_, request, timeout};
  if (!acceptor_.is_open() && backlog_.empty()) return pending->cancel(Error::listener_closed);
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
  if (handshakes_.size() < options_.max_handshakes) {
    ++load_->looks;
    if (!leaves_client_to_another()) return true;
    acceptor_.pause(std::chrono::milliseconds{1});
    return false;
  }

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

// All listeners of a port see a waiting client, and one with the fewest takes it. One that has not
// looked for a while is passed over until it does, because its worker may be computing.
bool ListenerState::leaves_client_to_another() {
  constexpr std::chrono::milliseconds patience{50};
  const Clock::time_point now = Clock::now();
  auto earlier = std::exchange(left_to_, {});
  // A worker that sleeps has had no reason to look since the last client, so it gets time to wake.
  constexpr std::chrono::milliseconds time_to_wake{5};
  if (last_taken_ && now - *last_taken_ > time_to_wake) {
    for (auto& [other, sighting] : earlier) sighting.since = now - patience + time_to_wake;
  }
  for (auto& other : port_->lighter_than(*load_)) {
    const auto known = earlier.find(other);
    const Sighting present{other->looks, now};
    const bool is_unchanged = known != earlier.end() && known->second.looks == present.looks;
    left_to_.emplace(std::move(other), is_unchanged ? known->second : present);
  }
  const bool leaves = std::ranges::any_of(
      left_to_, [&](const auto& other) { return now - other.second.since < patience; });
  last_taken_ = leaves ? std::nullopt : std::optional{now};
  return leaves;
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
      SecureSocket::server(std::move(socket),
                           [port = port_](auto id) { return port->keyring().find(id); }),
      client, [this](Handshake& done, const auto& outcome) { on_handshake(done, outcome); });
  handshake->admit_as(std::make_shared<Admission>(port_, load_),
                      {options_.max_pending_calls, options_.refuses_unserved_calls});
  handshake->start_as_listener(options_.handshake_timeout, port_->keyring().local_key());
  handshakes_.push_back(handshake);
  // A client that has waited in the kernel's queue must not be taken for silent.
  handshake->on_readable();
}

void ListenerState::on_handshake(Handshake& handshake, const Handshake::Outcome& outcome) {
  std::erase_if(handshakes_, [&](const auto& other) { return other.get() == &handshake; });
  acceptor_.resume();
  if (const std::string trouble = port_->keyring().trouble();
      outcome.error == Error::wrong_key && !trouble.empty())
    return report_refusal(handshake.peer(), explained(Error::bad_key, trouble), {});
  if (outcome.error) return report_refusal(handshake.peer(), outcome.error, outcome.detail);
  if (outcome.ucx_worker != nullptr && !outcome.ucx_worker->path().is_shared_memory())
    network_workers_[outcome.ucx_worker->path()] = outcome.ucx_worker;
  if (options_.keeps_clients) return KeptClient::keep(*outcome.connection);
  hand_over(detail::HandleAccess::endpoint_for(*outcome.connection), false);
}

void ListenerState::report_refusal(const SocketAddress& client, const error_code& error,
                                   const std::string& detail) const {
  ++engine_.tally().refused_clients;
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

void ListenerState::stop_listening() {
  acceptor_.close();
  local_key_server_.close();
  port_->leave(*load_);
  for (const auto& handshake : std::exchange(handshakes_, {})) handshake->shut_down();
  while (!accepts_.empty()) accepts_.front().cancel(aborted());
}

void ListenerState::shut_down() {
  stop_listening();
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
