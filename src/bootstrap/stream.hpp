#pragma once

#include <poll.h>

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "bootstrap/exchange.hpp"

namespace halyard::bootstrap {

/// Waits for `poll` events. False if the deadline comes first.
bool wait_until_ready(std::span<pollfd> events, Deadline deadline);
bool wait_until_ready(int descriptor, short events, Deadline deadline);

/// Lines of text over a socket that someone else owns.
class LineStream {
 public:
  /// `peer` names the other end in errors.
  LineStream(int socket, std::string peer) : socket_{socket}, peer_{std::move(peer)} {}

  void write(std::string_view line, Deadline deadline) const;
  std::string read(Deadline deadline);

 private:
  void wait(short events, Deadline deadline) const;
  bool has_line();

  int socket_;
  std::string peer_;
  std::string unread_;
};

// Binary data travels as hex, because launchers pass on only printable text with no blanks.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view text);

}  // namespace halyard::bootstrap
