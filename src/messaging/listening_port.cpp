#include "messaging/listening_port.hpp"

#include <utility>

#include "messaging/handshake.hpp"
#include "messaging/local_key.hpp"
#include "net/tcp.hpp"

namespace halyard::messaging {
namespace {

ListenOptions checked(ListenOptions options) {
  if (options.backlog == 0 || options.max_handshakes == 0 || options.max_clients == 0 ||
      options.max_pending_calls == 0) {
    throw system_error{
        Error::bad_setting,
        "backlog, max_handshakes, max_clients and max_pending_calls must be at least 1"};
  }
  return options;
}

}  // namespace

ListeningPort::ListeningPort(std::shared_ptr<RuntimeState> runtime, std::string_view address,
                             ListenOptions options)
    : runtime_{std::move(runtime)},
      options_{checked(std::move(options))},
      // The local socket comes first, so that any client that can connect finds it.
      socket_{listen_at(address,
                        [this](const SocketAddress& bound) {
                          local_socket_ = LocalKeyServer::listen_beside(bound);
                        })},
      address_{socket_.local_address()},
      keyring_{runtime_->default_key(), !address_.is_loopback()} {
  // In a burst, real clients are silent for a while too.
  tcp::defer_accept(socket_, std::chrono::duration_cast<std::chrono::seconds>(kTimeToFinish));
  keyring_.set(std::exchange(options_.keys, {}));
}

ListeningPort::Membership ListeningPort::join() {
  const std::scoped_lock lock{mutex_};
  if (!socket_.is_open()) throw system_error{Error::listener_closed, "listen"};
  Membership membership{socket_.duplicate(), local_socket_.duplicate(), std::make_shared<Load>()};
  loads_.push_back(membership.load);
  return membership;
}

void ListeningPort::leave(const Load& load) {
  const std::scoped_lock lock{mutex_};
  std::erase_if(loads_, [&](const auto& other) { return other.get() == &load; });
  if (!loads_.empty()) return;
  socket_ = {};
  local_socket_ = {};
}

auto ListeningPort::lighter_than(const Load& load) const
    -> std::vector<std::shared_ptr<const Load>> {
  const std::scoped_lock lock{mutex_};
  std::vector<std::shared_ptr<const Load>> lighter;
  const std::size_t own = load.clients;
  std::ranges::copy_if(loads_, std::back_inserter(lighter),
                       [&](const auto& other) { return other->clients < own; });
  return lighter;
}

bool ListeningPort::try_count_client() {
  std::size_t count = clients_;
  while (count < options_.max_clients) {
    if (clients_.compare_exchange_weak(count, count + 1)) return true;
  }
  return false;
}

}  // namespace halyard::messaging
