#include "bootstrap/stream.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/hex.hpp>
#include <climits>

#include "core/asio_errors.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

constexpr std::size_t kLongestLine = std::size_t{1} << 20U;

}  // namespace

bool wait_until_ready(int descriptor, short events, Deadline deadline) {
  using std::chrono::milliseconds;
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Deadline::clock::now()).count();
    pollfd event{.fd = descriptor, .events = events, .revents = 0};
    if (::poll(&event, 1, static_cast<int>(std::clamp<long>(left, 0, INT_MAX))) > 0) return true;
    if (left <= 0) return false;
  }
}

void LineStream::wait(short events, Deadline deadline) const {
  if (!wait_until_ready(socket_, events, deadline)) {
    throw system_error{timed_out(), "waiting for all ranks to join, through " + peer_};
  }
}

void LineStream::write(std::string_view line, Deadline deadline) const {
  const std::string whole = concat(line, '\n');
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t written = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (written >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN || errno == EINTR) {
      wait(POLLOUT, deadline);
    } else {
      give_up(concat("cannot write to ", peer_, ": ", last_system_error().message()));
    }
  }
}

bool LineStream::has_line() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > kLongestLine) give_up(peer_ + " sent a line with no end");
    std::array<char, 4096> part{};
    const ssize_t size = ::recv(socket_, part.data(), part.size(), MSG_DONTWAIT);
    if (size == 0) give_up(peer_ + " has gone");
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (size < 0) give_up(concat("cannot read from ", peer_, ": ", last_system_error().message()));
    unread_.append(part.data(), static_cast<std::size_t>(size));
  }
  return true;
}

std::string LineStream::read(Deadline deadline) {
  while (!has_line()) wait(POLLIN, deadline);
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::string to_hex(std::string_view bytes) { return boost::algorithm::hex(std::string{bytes}); }

std::string from_hex(std::string_view text) {
  try {
    return boost::algorithm::unhex(std::string{text});
  } catch (const boost::algorithm::hex_decode_error&) {
    give_up("another rank's words arrived damaged");
  }
}

}  // namespace halyard::bootstrap
