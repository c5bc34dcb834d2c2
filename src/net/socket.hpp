#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <utility>

#include "memory/piece_cursor.hpp"
#include "net/address.hpp"

namespace halyard {

/// A non-blocking TCP socket that no child process keeps open, whether it execs or only forks:
/// a child that did would hide this process's death. Failures throw unless an error is returned.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Socket& operator=(Socket other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Socket();

  static Socket listening_at(const SocketAddress& address);

  /// Whether a program could listen there without asking to reuse the address.
  static bool can_bind(const SocketAddress& address);

  /// Starts to connect. Once the socket is writable, `connect_result` tells how it went.
  static Socket connecting_to(const SocketAddress& address);

  /// Returns a socket that is not open if no client is waiting.
  [[nodiscard]] Socket accept(SocketAddress& client) const;

  [[nodiscard]] error_code connect_result() const;

  /// Makes the kernel fail the socket once the peer's host has been silent for `timeout`.
  void keep_alive(std::chrono::nanoseconds timeout) const;

  /// Never waits: it fails unless all the bytes fit the kernel's buffer at once.
  [[nodiscard]] error_code write(Bytes bytes) const;

  /// Zero with no error when nothing is there yet. The end of the stream is `eof`.
  std::size_t read(std::span<std::byte> into, error_code& error) const;

  [[nodiscard]] SocketAddress local_address() const { return SocketAddress::of_socket(number_); }
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

 private:
  template <class Open>
  static Socket open_with(Open open);
  static Socket open(int family);
  void set_option(int level, int name, int value) const;

  int number_ = -1;
};

}  // namespace halyard
