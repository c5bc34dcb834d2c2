#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "bootstrap/launcher.hpp"

namespace halyard::bootstrap {

/// False if the deadline comes first.
bool wait_until_ready(int descriptor, short events, Deadline deadline);

/// Lines of text over a socket that someone else owns.
class LineStream {
 public:
  /// `peer` is its name in errors.
  LineStream(int socket, std::string peer) : socket_{socket}, peer_{std::move(peer)} {}

  void write(std::string_view line, Deadline deadline) const;
  std::string read(Deadline deadline);

  /// Takes in what has arrived. True if `read` would now not wait.
  bool has_line();

 private:
  void wait(short events, Deadline deadline) const;

  int socket_;
  std::string peer_;
  std::string unread_;
};

// Launchers pass on only printable text with no blanks.
std::string to_hex(std::string_view bytes);
std::string from_hex(std::string_view text);

}  // namespace halyard::bootstrap
