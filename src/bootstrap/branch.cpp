#include "bootstrap/branch.hpp"

#include <poll.h>

#include <algorithm>

#include "bootstrap/fields.hpp"
#include "bootstrap/stream.hpp"
#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "net/dialer.hpp"
#include "net/tcp.hpp"

namespace halyard::bootstrap {
namespace {

// A word's kind (1), and the size of its body (4).
constexpr std::size_t kWordHead = 5;

// Memory is taken as bytes arrive, and not on the word of a size.
constexpr std::size_t kLargestRead = 65536;

constexpr std::chrono::seconds kLongestSilence{30};

std::string encode_word(const Word& word) {
  return record_of(static_cast<std::uint8_t>(word.kind), word.body);
}

std::size_t missing_from(std::string_view received) {
  if (received.size() < kWordHead) return kWordHead - received.size();
  return kWordHead + FieldReader{received.substr(1)}.number<std::uint32_t>() - received.size();
}

// Before version 3, a rank and rank 0 began with these words.
bool is_before_preambles(const SecureSocket& socket) {
  return socket.opening().starts_with("halyard ") || socket.opening().starts_with("it expects");
}

}  // namespace

std::optional<Word> read_word(SecureSocket& socket, std::string& received,
                              const std::string& peer) {
  while (const std::size_t missing = missing_from(received)) {
    const std::size_t known = received.size();
    received.resize(known + std::min(missing, kLargestRead));
    error_code error;
    const std::size_t size =
        socket.read(std::as_writable_bytes(std::span{received}).subspan(known), error);
    received.resize(known + size);
    if (error && is_before_preambles(socket)) error = Error::version_mismatch;
    if (error == end_of_stream() || is_refusal(error)) give_up(peer + " has gone");
    if (error.category() == error_category()) throw system_error{error, peer};
    if (error) give_up(concat("cannot read from ", peer, ": ", error.message()));
    if (size == 0) return std::nullopt;
  }
  Word word{static_cast<Word::Kind>(received.front()), std::exchange(received, {})};
  word.body.erase(0, kWordHead);
  return word;
}

Branch::Branch(SecureSocket socket, std::string peer)
    : socket_{std::move(socket)}, peer_{std::move(peer)} {
  if (!socket_.is_local()) tcp::keep_alive(socket_.socket(), kLongestSilence);
}

void Branch::tolerate_stopped_peer() const {
  if (!socket_.is_local()) tcp::tolerate_shut_window(socket_.socket(), kLongestSilence);
}

void Branch::time_out() const {
  throw system_error{timed_out(), "waiting for all ranks to join, through " + peer_};
}

void Branch::wait(short events, Deadline deadline) const {
  if (!wait_until_ready(socket_.number(), events, deadline)) time_out();
}

Word Branch::receive(Deadline deadline) {
  for (;; wait(POLLIN, deadline)) {
    if (std::optional<Word> word = try_receive()) return std::move(*word);
  }
}

void Branch::send(const Word& word, Deadline deadline) {
  const std::string whole = encode_word(word);
  error_code error;
  is_cut_short_ = true;
  for (Bytes rest = ConstView{whole}.as_span(); !rest.empty() && !error;) {
    iovec part = iovec_of(rest);
    const std::size_t size = socket_.write_some({&part, 1}, error);
    if (size == 0 && !error) wait(POLLOUT, deadline);
    rest = rest.subspan(size);
  }
  while (!error && !socket_.flush(error) && !error) wait(POLLOUT, deadline);
  is_cut_short_ = false;
}

bool Branch::try_send(const Word& word) {
  is_cut_short_ = is_cut_short_ || socket_.write(ConstView{encode_word(word)}.as_span()).failed();
  return !is_cut_short_;
}

Socket connect_to_any(const std::vector<SocketAddress>& addresses, Deadline deadline,
                      error_code& error) {
  Poller poller;
  std::optional<Socket> socket;
  const Dialer dialer{poller, addresses, [&](error_code failure, Socket made, SocketAddress) {
                        if (failure) error = failure;
                        socket = std::move(made);
                      }};
  CallbackTimer limit{[] {}};
  poller.start_timer(limit, deadline - Clock::now());
  poller.run_until([&] { return socket || !limit.timer_runs(); });
  if (!socket) error = timed_out();
  return std::move(socket).value_or(Socket{});
}

}  // namespace halyard::bootstrap
