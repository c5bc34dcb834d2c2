#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "net/socket.hpp"

// What the kernel knows of a TCP connection, and how it is tuned.

namespace halyard::tcp {

/// Makes the kernel fail the socket once the peer's host has been silent for `timeout`, or has
/// left the window shut for that long. Throws a system error.
void keep_alive(const Socket& socket, std::chrono::nanoseconds timeout);

/// How long a socket is idle before it probes, after `keep_alive`.
std::chrono::seconds time_between_probes(std::chrono::nanoseconds timeout);

/// After `keep_alive`: makes an idle socket wait `slowdown` times as long before it probes, but not
/// so long that a firewall would forget it. Once it probes, the host has the same time to answer.
/// Data that is not acknowledged has no time limit afterwards. It does nothing to a closed socket.
void pace_keep_alive(const Socket& socket, std::chrono::nanoseconds timeout, std::size_t slowdown);

/// After `pace_keep_alive`: limits again how long data may stay unacknowledged.
void restore_time_limit(const Socket& socket, std::chrono::nanoseconds timeout);

/// After `keep_alive`: lets the window stay shut for any time, as a peer that computes does. The
/// kernel then notices a silent host only while nothing waits to be sent; `State` tells the rest.
void tolerate_shut_window(const Socket& socket, std::chrono::nanoseconds timeout);

/// Has the kernel keep a listener's silent clients to itself for that long, at no cost in
/// descriptors.
void defer_accept(const Socket& listener, std::chrono::seconds time);

/// Makes the socket count as full while that many bytes have yet to be sent. Zero lifts the limit.
void limit_unsent(const Socket& socket, int bytes);

struct State {
  /// How long ago this side last sent data, or else the connection was made.
  std::chrono::milliseconds quiet_for{};
  std::uint64_t bytes_acknowledged = 0;
  std::uint32_t segments_received = 0;
  bool is_retransmitting = false;
  bool has_unanswered_probe = false;
  /// False also on a kernel before 5.4, which does not tell.
  bool is_window_open = false;
};

State state_of(const Socket& socket);

/// The bytes that have been written, and that the peer's kernel has not acknowledged.
std::uint64_t unacknowledged_bytes(const Socket& socket);

/// The most `unacknowledged_bytes` among the sockets in an epoll set. UCX exposes its sockets in no
/// other way. Empty without /proc or a free descriptor.
std::optional<std::uint64_t> longest_send_queue(int epoll);

}  // namespace halyard::tcp
