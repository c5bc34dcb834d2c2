#include "bootstrap/stream.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/hex.hpp>
#include <climits>

#include "bootstrap/fields.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "net/socket.hpp"

namespace halyard::bootstrap {
namespace {

constexpr std::size_t kLongestLine = std::size_t{1} << 20U;

}  // namespace

bool wait_until_ready(std::span<pollfd> events, Deadline deadline) {
  using std::chrono::milliseconds;
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Deadline::clock::now()).count();
    const auto limit = static_cast<int>(std::clamp<long>(left, 0, INT_MAX));
    if (::poll(events.data(), events.size(), limit) > 0) return true;
    if (left <= 0) return false;
  }
}

bool wait_until_ready(int descriptor, short events, Deadline deadline) {
  pollfd event{.fd = descriptor, .events = events, .revents = 0};
  return wait_until_ready({&event, 1}, deadline);
}

void LineStream::wait(short events, Deadline deadline) const {
  if (!wait_until_ready(socket_, events, deadline)) {
    throw system_error{timed_out(), "waiting for all ranks to join, through " + peer_};
  }
}

void LineStream::write(std::string_view line, Deadline deadline) const {
  const std::string whole = concat(line, '\n');
  error_code error;
  for (Bytes rest = ConstView{whole}.as_span(); !rest.empty() && !error;) {
    const std::size_t size = size_or_error(
        ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT), error);
    if (size == 0 && !error) wait(POLLOUT, deadline);
    rest = rest.subspan(size);
  }
  if (error) give_up(concat("cannot write to ", peer_, ": ", error.message()));
}

bool LineStream::has_line() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > kLongestLine) give_up(peer_ + " sent a line with no end");
    std::array<std::byte, 4096> part{};
    error_code error;
    const ssize_t result = ::recv(socket_, part.data(), part.size(), MSG_DONTWAIT);
    if (result == 0) give_up(peer_ + " has gone");
    const std::size_t size = size_or_error(result, error);
    if (error) give_up(concat("cannot read from ", peer_, ": ", error.message()));
    if (size == 0) return false;
    unread_ += ConstView{part.data(), size}.as_string();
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
    refuse_damage();
  }
}

}  // namespace halyard::bootstrap
