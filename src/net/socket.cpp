#include "net/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/asio_errors.hpp"

namespace halyard {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct OpenSockets {
  std::mutex mutex;
  std::set<int> numbers;
};

OpenSockets& open_sockets();

// In a forked child, replaces each socket by /dev/null. The numbers stay taken, in case the child
// runs the destructors of what it inherited. The set is emptied, because the child may close them,
// open files under those numbers, and fork again.
void disown_in_child() {
  const int placeholder = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int number : std::exchange(open_sockets().numbers, {})) {
    if (::dup3(placeholder, number, O_CLOEXEC) < 0) ::close(number);
  }
  ::close(placeholder);
  open_sockets().mutex.unlock();
}

// Never destroyed, because a static worker may close its sockets later.
OpenSockets& open_sockets() {
  static OpenSockets& sockets = *[] {
    ::pthread_atfork([] { open_sockets().mutex.lock(); }, [] { open_sockets().mutex.unlock(); },
                     disown_in_child);
    return new OpenSockets;
  }();
  return sockets;
}

[[noreturn]] void throw_errno(const char* action) {
  throw system_error{last_system_error(), action};
}

}  // namespace

template <class Open>
Socket Socket::open_with(Open open) {
  const std::scoped_lock lock{open_sockets().mutex};
  Socket socket;
  socket.number_ = open();
  if (socket.is_open()) open_sockets().numbers.insert(socket.number_);
  return socket;
}

Socket::~Socket() {
  if (!is_open()) return;
  const std::scoped_lock lock{open_sockets().mutex};
  open_sockets().numbers.erase(number_);
  ::close(number_);
}

Socket Socket::open(int family) {
  Socket socket = open_with([&] { return ::socket(family, SOCK_STREAM | kSocketFlags, 0); });
  if (!socket.is_open()) throw_errno("socket");
  socket.set_option(IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
  return socket;
}

void Socket::set_option(int level, int name, int value) const {
  if (::setsockopt(number_, level, name, &value, sizeof value) != 0) throw_errno("setsockopt");
}

Socket Socket::listening_at(const SocketAddress& address) {
  Socket socket = open(address.family());
  socket.set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.family() == AF_INET6) socket.set_option(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.number_, address.data(), address.size()) != 0) throw_errno("bind");
  if (::listen(socket.number_, SOMAXCONN) != 0) throw_errno("listen");
  return socket;
}

bool Socket::can_bind(const SocketAddress& address) {
  return ::bind(open(address.family()).number_, address.data(), address.size()) == 0;
}

Socket Socket::connecting_to(const SocketAddress& address) {
  Socket socket = open(address.family());
  if (::connect(socket.number_, address.data(), address.size()) != 0 && errno != EINPROGRESS) {
    throw_errno("connect");
  }
  return socket;
}

Socket Socket::accept(SocketAddress& client) const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  Socket socket = open_with([&] { return ::accept4(number_, address, &size, kSocketFlags); });
  if (socket.is_open()) {
    client = SocketAddress{*address};
  } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
    throw_errno("accept");
  }
  return socket;
}

error_code Socket::connect_result() const {
  int result = 0;
  socklen_t size = sizeof result;
  if (::getsockopt(number_, SOL_SOCKET, SO_ERROR, &result, &size) != 0) return last_system_error();
  return {result, boost::system::system_category()};
}

void Socket::keep_alive(std::chrono::nanoseconds timeout) const {
  using std::chrono::duration_cast;
  const auto milliseconds =
      static_cast<int>(duration_cast<std::chrono::milliseconds>(timeout).count());
  const int probe_seconds = std::clamp(milliseconds / 10'000, 1, 60);
  set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(IPPROTO_TCP, TCP_KEEPIDLE, probe_seconds);
  set_option(IPPROTO_TCP, TCP_KEEPINTVL, probe_seconds);
  set_option(IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
}

error_code Socket::write(Bytes bytes) const {
  const ssize_t written = ::send(number_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (written < 0) return last_system_error();
  if (std::cmp_less(written, bytes.size())) return {ENOBUFS, boost::system::system_category()};
  return {};
}

std::size_t Socket::read(std::span<std::byte> into, error_code& error) const {
  const ssize_t size = ::recv(number_, into.data(), into.size(), 0);
  if (size > 0) return static_cast<std::size_t>(size);
  if (size == 0) {
    error = end_of_stream();
  } else if (errno != EAGAIN && errno != EINTR) {
    error = last_system_error();
  }
  return 0;
}

}  // namespace halyard
