#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "bootstrap/launcher.hpp"

namespace halyard::bootstrap {

/// Waits for `poll` events on a descriptor. False if the deadline comes first.
bool wait_until_ready(int descriptor, short events, Deadline deadline);

/// Lines of text over a socket that someone else owns.
class LineStream {
 public:
  /// `peer` names the other end in errors. `unread` has been received from it already.
  LineStream(int socket, std::string peer, std::string unread = {})
      : socket_{socket}, peer_{std::move(peer)}, unread_{std::move(unread)} {}

  void write(std::string_view line, Deadline deadline) const;
  std::string read(Deadline deadline);

  /// Reads what has arrived, without waiting. True if a whole line is there for `read`.
  bool has_line();
  [[nodiscard]] const std::string& unread() const { return unread_; }

 private:
  void wait(short events, Deadline deadline) const;

  int socket_;
  std::string peer_;
  std::string unread_;
};

// Binary data travels as hex, because launchers pass on only printable text with no blanks.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view text);

}  // namespace halyard::bootstrap
