#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "memory/piece_cursor.hpp"
#include "net/address.hpp"

namespace halyard {

inline iovec iovec_of(Bytes bytes) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the kernel has one type for both ways
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// Takes the result of a non-blocking read or write. Zero with no error if it has to be tried
/// again.
std::size_t size_or_error(ssize_t result, error_code& error);

/// A non-blocking socket that no child process keeps open, whether it execs or only forks:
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

  /// Gets the bound address, with its real port, before any client can connect to it.
  using OnBound = std::function<void(const SocketAddress&)>;

  static Socket listening_at(const SocketAddress& address, const OnBound& on_bound = {});

  /// A socket of a `type` such as SOCK_DGRAM that only holds its address.
  static Socket bound_to(const SocketAddress& address, int type);

  /// Two local sockets that are connected to each other.
  static std::array<Socket, 2> pair();

  /// Whether a program could listen there without asking to reuse the address.
  static bool can_bind(const SocketAddress& address);

  /// Starts to connect. Once the socket is writable, `connect_result` tells how it went.
  static Socket connecting_to(const SocketAddress& address, int type = SOCK_STREAM);

  /// Another descriptor of the same socket. It is not open if this one is not.
  [[nodiscard]] Socket duplicate() const;

  /// Returns a socket that is not open if no client is waiting.
  [[nodiscard]] Socket accept(SocketAddress& client) const;

  [[nodiscard]] error_code connect_result() const;

  /// Never waits: it fails unless all the bytes fit the kernel's buffer at once.
  [[nodiscard]] error_code write(Bytes bytes) const;

  /// Returns how many bytes the kernel took. Zero with no error when its buffer is full.
  std::size_t write_some(std::span<iovec> parts, error_code& error) const;

  /// Zero with no error when nothing is there yet. The end of the stream is `eof`.
  std::size_t read(std::span<std::byte> into, error_code& error) const;
  std::size_t read_some(std::span<iovec> parts, error_code& error) const;

  void set_option(int level, int name, int value) const;

  [[nodiscard]] SocketAddress local_address() const;
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

 private:
  template <class Open>
  static Socket open_with(Open open);
  static Socket open(int family, int type = SOCK_STREAM);

  int number_ = -1;
};

}  // namespace halyard
