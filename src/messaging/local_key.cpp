#include "messaging/local_key.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

#include "core/explained.hpp"
#include "core/log.hpp"
#include "net/same_user.hpp"

namespace halyard::messaging {
namespace {

constexpr std::string_view kLocalKeyPurpose = "key";

// The answer is one of these, and then the key.
constexpr char kOnlyDefault = '+';
constexpr char kDefaultAndNamed = '=';
constexpr char kOnlyNamed = '-';

}  // namespace

Socket LocalKeyServer::listen_beside(const SocketAddress& address) try {
  if (!user_id_is_proof()) return {};
  return Socket::listening_at(name_beside(address, kLocalKeyPurpose));
} catch (const system_error& error) {
  log(LogLevel::warn, "clients on this host will need the key and get no shared memory, because ",
      "the local socket beside ", address.to_string(), " cannot be made: ", error.code().message());
  return {};
}

void LocalKeyServer::on_client(Socket socket, const SocketAddress& /*client*/) {
  if (!leads_to_own_user(socket.number())) return;
  const auto [takes_local_key, has_named_keys] = keyring_.kinds();
  const char with_default = has_named_keys ? kDefaultAndNamed : kOnlyDefault;
  const std::string answer = (takes_local_key ? with_default : kOnlyNamed) + keyring_.local_key();
  std::ignore = socket.write(ConstView{answer}.as_span());
}

LocalKeyRequest::LocalKeyRequest(Poller& poller, const SocketAddress& address,
                                 std::function<void(LocalKey)> on_done)
    : poller_{poller}, address_{address}, on_done_{std::move(on_done)} {
  dial();
}

// A full queue is waited for only so long, because it may be another user's, and never empty.
void LocalKeyRequest::dial() {
  constexpr int most_redials = 100;
  constexpr std::chrono::milliseconds pause{20};
  bool is_busy = false;
  socket_ = dial_beside(address_, kLocalKeyPurpose, is_busy);
  if (socket_.is_open() && !attempt([&] { watch_.start(socket_.number(), EPOLLIN); })) return;
  is_hopeless_ = !is_busy || ++redials_ > most_redials;
  poller_.start_timer(timer_, is_hopeless_ ? Clock::duration{} : pause);
}

// A local socket delivers so short a write whole.
void LocalKeyRequest::read() {
  std::array<char, 1 + kRandomSecretSize> answer{};
  error_code error;
  const std::size_t size = socket_.read(std::as_writable_bytes(std::span{answer}), error);
  if (size == answer.size())
    return finish(
        {{answer.begin() + 1, answer.end()}, answer[0] != kOnlyNamed, answer[0] != kOnlyDefault});
  if (size != 0 || error) finish({});
}

void LocalKeyRequest::finish(LocalKey key) {
  watch_.stop();
  socket_ = {};
  std::exchange(on_done_, nullptr)(std::move(key));
}

}  // namespace halyard::messaging
