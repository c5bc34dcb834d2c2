#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "bootstrap/launcher.hpp"
#include "net/secure_socket.hpp"

namespace halyard::bootstrap {

/// Waits for `poll` events on a descriptor. False if the deadline comes first.
bool wait_until_ready(int descriptor, short events, Deadline deadline);

/// Lines of text over a socket that someone else owns.
class LineStream {
 public:
  /// `peer` names the other end in errors.
  LineStream(int socket, std::string peer) : socket_{socket}, peer_{std::move(peer)} {}

  /// `unread` has been received already. A failed proof is thrown with its own code.
  LineStream(SecureSocket& socket, std::string peer, std::string unread = {})
      : socket_{socket.number()},
        secure_{&socket},
        peer_{std::move(peer)},
        unread_{std::move(unread)} {}

  void write(std::string_view line, Deadline deadline) const;
  std::string read(Deadline deadline);

  /// Reads what has arrived, without waiting. True if a whole line is there for `read`.
  bool has_line();
  [[nodiscard]] const std::string& unread() const { return unread_; }

 private:
  void wait(short events, Deadline deadline) const;
  std::size_t write_some(Bytes bytes, error_code& error) const;
  std::size_t read_some(std::span<std::byte> into, error_code& error) const;

  int socket_;
  SecureSocket* secure_ = nullptr;
  std::string peer_;
  std::string unread_;
};

// Binary data travels as hex, because launchers pass on only printable text with no blanks.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view text);

}  // namespace halyard::bootstrap
