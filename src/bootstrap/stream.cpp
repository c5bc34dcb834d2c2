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

std::size_t LineStream::write_some(Bytes bytes, error_code& error) const {
  if (secure_ != nullptr && !secure_->is_trusted()) {
    error = secure_->write(bytes);
    return bytes.size();
  }
  iovec part = iovec_of(bytes);
  if (secure_ != nullptr) return secure_->write_some({&part, 1}, error);
  return size_or_error(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT),
                       error);
}

std::size_t LineStream::read_some(std::span<std::byte> into, error_code& error) const {
  if (secure_ != nullptr) return secure_->read(into, error);
  const ssize_t size = ::recv(socket_, into.data(), into.size(), MSG_DONTWAIT);
  if (size == 0) error = end_of_stream();
  return size_or_error(size, error);
}

void LineStream::write(std::string_view line, Deadline deadline) const {
  const std::string whole = concat(line, '\n');
  error_code error;
  for (Bytes rest = ConstView{whole}.as_span(); !rest.empty() && !error;) {
    const std::size_t size = write_some(rest, error);
    if (size == 0 && !error) wait(POLLOUT, deadline);
    rest = rest.subspan(size);
  }
  while (!error && secure_ != nullptr && !secure_->flush(error) && !error) wait(POLLOUT, deadline);
  if (error) give_up(concat("cannot write to ", peer_, ": ", error.message()));
}

bool LineStream::has_line() {
  while (unread_.find('\n') == std::string::npos) {
    if (unread_.size() > kLongestLine) give_up(peer_ + " sent a line with no end");
    std::array<std::byte, 4096> part{};
    error_code error;
    const std::size_t size = read_some(part, error);
    if (error == end_of_stream()) give_up(peer_ + " has gone");
    if (error.category() == error_category()) throw system_error{error, peer_};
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
    give_up("another rank's words arrived damaged");
  }
}

}  // namespace halyard::bootstrap
