// The linker sends the product's calls here (--wrap), so the product counts nothing itself.

#include "scale/counting.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <bitset>

namespace simulation {
namespace {

Counts* own_counts = nullptr;
int uncounted_socket = -1;
std::bitset<kDescriptorLimit> is_speaking;

// Datagrams only ask for rank 0's port. They are repeated until it answers, so their number would
// measure time.
bool is_counted(int socket) {
  int type = 0;
  socklen_t size = sizeof type;
  ::getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size);
  return own_counts != nullptr && socket != uncounted_socket && type == SOCK_STREAM;
}

// `poll` marks the numbers that are not open.
void note_descriptors() {
  std::array<pollfd, kDescriptorLimit> numbers{};
  for (int number = 0; pollfd& entry : numbers) entry.fd = number++;
  ::poll(numbers.data(), numbers.size(), 0);
  const auto open = kDescriptorLimit - std::ranges::count(numbers, POLLNVAL, &pollfd::revents);
  own_counts->descriptors = std::max<std::int64_t>(own_counts->descriptors, open);
}

int note_socket(int socket) {
  if (own_counts == nullptr || socket < 0) return socket;
  note_descriptors();
  is_speaking.reset(static_cast<std::size_t>(socket));
  return socket;
}

ssize_t note_transfer(int socket, ssize_t size, bool is_send) {
  if (size <= 0 || !is_counted(socket)) return size;
  (is_send ? own_counts->sent : own_counts->received) += size;
  if (is_send && !is_speaking.test(static_cast<std::size_t>(socket))) {
    ++own_counts->messages;
    note_descriptors();
  }
  is_speaking.set(static_cast<std::size_t>(socket), is_send);
  return size;
}

void note_connection(int socket) {
  if (is_counted(socket)) ++own_counts->connections;
}

}  // namespace

void start_counting(Counts& counts, int launcher_socket) {
  own_counts = &counts;
  uncounted_socket = launcher_socket;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage):
// the linker's names
extern "C" {

decltype(::socket) __real_socket;
decltype(::connect) __real_connect;
decltype(::accept4) __real_accept4;
decltype(::send) __real_send;
decltype(::recv) __real_recv;
decltype(::sendmsg) __real_sendmsg;

int __wrap_socket(int family, int type, int protocol) {
  return note_socket(__real_socket(family, type, protocol));
}

int __wrap_connect(int socket, const sockaddr* address, socklen_t size) {
  const int result = __real_connect(socket, address, size);
  if (result == 0 || errno == EINPROGRESS) note_connection(socket);
  return result;
}

int __wrap_accept4(int listener, sockaddr* address, socklen_t* size, int flags) {
  const int socket = note_socket(__real_accept4(listener, address, size, flags));
  if (socket >= 0) note_connection(socket);
  return socket;
}

ssize_t __wrap_send(int socket, const void* data, std::size_t size, int flags) {
  return note_transfer(socket, __real_send(socket, data, size, flags), true);
}

ssize_t __wrap_recv(int socket, void* data, std::size_t size, int flags) {
  return note_transfer(socket, __real_recv(socket, data, size, flags), false);
}

ssize_t __wrap_sendmsg(int socket, const msghdr* message, int flags) {
  return note_transfer(socket, __real_sendmsg(socket, message, flags), true);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)

}  // namespace simulation
