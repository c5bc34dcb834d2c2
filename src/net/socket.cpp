#include "net/socket.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include <climits>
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

msghdr message_of(std::span<iovec> parts) {
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return message;
}

}  // namespace

std::size_t size_or_error(ssize_t result, error_code& error) {
  if (result >= 0) return static_cast<std::size_t>(result);
  if (errno != EAGAIN && errno != EINTR) error = last_system_error();
  return 0;
}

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

Socket Socket::open(int family, int type) {
  Socket socket = open_with([&] { return ::socket(family, type | kSocketFlags, 0); });
  if (!socket.is_open()) throw_errno("socket");
  if (family != AF_UNIX && type == SOCK_STREAM)
    socket.set_option(IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
  if (family == AF_INET6) socket.set_option(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return socket;
}

void Socket::set_option(int level, int name, int value) const {
  if (::setsockopt(number_, level, name, &value, sizeof value) != 0) throw_errno("setsockopt");
}

Socket Socket::listening_at(const SocketAddress& address, const OnBound& on_bound) {
  Socket socket = open(address.family());
  socket.set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket.number_, address.data(), address.size()) != 0) throw_errno("bind");
  if (on_bound) on_bound(socket.local_address());
  if (::listen(socket.number_, INT_MAX) != 0) throw_errno("listen");  // The system's limit applies.
  return socket;
}

Socket Socket::bound_to(const SocketAddress& address, int type) {
  Socket socket = open(address.family(), type);
  if (::bind(socket.number_, address.data(), address.size()) != 0) throw_errno("bind");
  return socket;
}

std::array<Socket, 2> Socket::pair() {
  std::array<int, 2> numbers{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, numbers.data()) != 0)
    throw_errno("socketpair");
  return {open_with([&] { return numbers[0]; }), open_with([&] { return numbers[1]; })};
}

bool Socket::can_bind(const SocketAddress& address) {
  return ::bind(open(address.family()).number_, address.data(), address.size()) == 0;
}

Socket Socket::connecting_to(const SocketAddress& address, int type) {
  Socket socket = open(address.family(), type);
  if (::connect(socket.number_, address.data(), address.size()) != 0 && errno != EINPROGRESS) {
    throw_errno("connect");
  }
  return socket;
}

Socket Socket::duplicate() const {
  if (!is_open()) return {};
  Socket socket = open_with([&] { return ::fcntl(number_, F_DUPFD_CLOEXEC, 0); });
  if (!socket.is_open()) throw_errno("fcntl");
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

SocketAddress Socket::local_address() const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (::getsockname(number_, address, &size) != 0) throw_errno("getsockname");
  return SocketAddress{*address};
}

error_code Socket::connect_result() const {
  int result = 0;
  socklen_t size = sizeof result;
  if (::getsockopt(number_, SOL_SOCKET, SO_ERROR, &result, &size) != 0) return last_system_error();
  return {result, boost::system::system_category()};
}

error_code Socket::write(Bytes bytes) const {
  const ssize_t written = ::send(number_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (written < 0) return last_system_error();
  if (std::cmp_less(written, bytes.size())) return {ENOBUFS, boost::system::system_category()};
  return {};
}

// Here and in `read_some`, one part goes by the simpler call, which is a little faster.
std::size_t Socket::write_some(std::span<iovec> parts, error_code& error) const {
  const msghdr message = message_of(parts);
  return size_or_error(parts.size() == 1
                           ? ::send(number_, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL)
                           : ::sendmsg(number_, &message, MSG_NOSIGNAL),
                       error);
}

std::size_t Socket::read(std::span<std::byte> into, error_code& error) const {
  iovec part = iovec_of(into);
  return read_some({&part, 1}, error);
}

std::size_t Socket::read_some(std::span<iovec> parts, error_code& error) const {
  msghdr message = message_of(parts);
  const ssize_t size = parts.size() == 1 ? ::recv(number_, parts[0].iov_base, parts[0].iov_len, 0)
                                         : ::recvmsg(number_, &message, 0);
  if (size == 0) error = end_of_stream();
  return size_or_error(size, error);
}

}  // namespace halyard
