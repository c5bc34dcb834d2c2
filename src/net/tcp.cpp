#include "net/tcp.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace halyard::tcp {
namespace {

int milliseconds_in(std::chrono::nanoseconds time) {
  return static_cast<int>(std::chrono::duration_cast<std::chrono::milliseconds>(time).count());
}

int seconds_between_probes(std::chrono::nanoseconds timeout) {
  constexpr int most_probes = 127;
  const int seconds = milliseconds_in(timeout) / 1000;
  return std::max(std::min(seconds / 10, 60), (seconds / most_probes) + 1);
}

// The descriptors in an epoll set. It reads them all before the caller recurses, so that one free
// descriptor is enough however deeply the sets are nested.
std::optional<std::vector<int>> watched_by(int epoll) {
  std::ifstream description = file_reader(concat("/proc/self/fdinfo/", epoll));
  if (!description) return std::nullopt;
  std::vector<int> watched;
  for (std::string line; std::getline(description, line);) {
    if (!line.starts_with("tfd:")) continue;
    const std::string_view number = trim(std::string_view{line}.substr(4));
    std::from_chars(number.begin(), number.end(), watched.emplace_back(-1));
  }
  return watched;
}

}  // namespace

void keep_alive(const Socket& socket, std::chrono::nanoseconds timeout) {
  const int milliseconds = milliseconds_in(timeout);
  const int seconds = milliseconds / 1000;
  const int interval = seconds_between_probes(timeout);
  socket.set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  socket.set_option(IPPROTO_TCP, TCP_KEEPIDLE, interval);
  socket.set_option(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  socket.set_option(IPPROTO_TCP, TCP_KEEPCNT, std::max(1, (seconds - 1) / interval));
  socket.set_option(IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
}

std::chrono::seconds time_between_probes(std::chrono::nanoseconds timeout) {
  return std::chrono::seconds{seconds_between_probes(timeout)};
}

void pace_keep_alive(const Socket& socket, std::chrono::nanoseconds timeout, std::size_t slowdown) {
  // Some stateful firewalls and NATs forget a connection that has been idle for four minutes.
  constexpr std::size_t longest_rest = 200;
  const auto interval = static_cast<std::size_t>(seconds_between_probes(timeout));
  const auto idle =
      static_cast<int>(std::max(interval, std::min(interval * slowdown, longest_rest)));
  // The kernel counts this limit from the last packet, so after a long rest one lost probe would
  // end the connection. Without it, the kernel counts the probes.
  const int no_limit = 0;
  ::setsockopt(socket.number(), IPPROTO_TCP, TCP_USER_TIMEOUT, &no_limit, sizeof no_limit);
  ::setsockopt(socket.number(), IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle);
}

void restore_time_limit(const Socket& socket, std::chrono::nanoseconds timeout) {
  const int limit = milliseconds_in(timeout);
  ::setsockopt(socket.number(), IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
}

void tolerate_shut_window(const Socket& socket, std::chrono::nanoseconds timeout) {
  socket.set_option(IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  // Probes of a shut window come up to two minutes apart. From Linux 6.15 on, that can be
  // shortened.
  constexpr int rto_max_ms = 44;
  const int interval = std::clamp(milliseconds_in(timeout / 4), 1000, 120'000);
  ::setsockopt(socket.number(), IPPROTO_TCP, rto_max_ms, &interval, sizeof interval);
}

void defer_accept(const Socket& listener, std::chrono::seconds time) {
  const auto seconds = static_cast<int>(time.count());
  ::setsockopt(listener.number(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

void limit_unsent(const Socket& socket, int bytes) {
  ::setsockopt(socket.number(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

// The offsets are those of the kernel's `tcp_info`. glibc's stops short of the later fields, and
// <linux/tcp.h> cannot be included beside it.
State state_of(const Socket& socket) {
  std::array<std::byte, 232> info{};
  socklen_t size = info.size();
  ::getsockopt(socket.number(), IPPROTO_TCP, TCP_INFO, info.data(), &size);
  const auto field = [&](auto value, std::size_t offset) {
    std::memcpy(&value, &info.at(offset), sizeof value);
    return value;
  };
  return {
      .quiet_for = std::chrono::milliseconds{field(0U, offsetof(tcp_info, tcpi_last_data_sent))},
      .bytes_acknowledged = field(std::uint64_t{}, 120),
      .segments_received = field(0U, 140),
      .is_retransmitting = field('\0', offsetof(tcp_info, tcpi_retransmits)) != 0,
      .has_unanswered_probe = field('\0', offsetof(tcp_info, tcpi_probes)) != 0,
      .is_window_open = field(0U, 228) != 0};
}

std::uint64_t unacknowledged_bytes(const Socket& socket) {
  int bytes = 0;
  ::ioctl(socket.number(), SIOCOUTQ, &bytes);
  return static_cast<std::uint64_t>(bytes);
}

std::optional<std::uint64_t> longest_send_queue(int epoll) {
  const auto descriptors = watched_by(epoll);
  if (!descriptors) return std::nullopt;
  std::uint64_t longest = 0;
  for (const int watched : *descriptors) {
    int bytes = 0;
    const auto queued = ::ioctl(watched, SIOCOUTQ, &bytes) == 0 ? static_cast<std::uint64_t>(bytes)
                                                                : longest_send_queue(watched);
    if (!queued) return std::nullopt;
    longest = std::max(longest, *queued);
  }
  return longest;
}

}  // namespace halyard::tcp
