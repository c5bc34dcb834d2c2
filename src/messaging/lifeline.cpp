#include "messaging/lifeline.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

#include "protocol/wire.hpp"

namespace halyard::messaging {
namespace {

// Starts a note, and is followed by its number in four bytes.
constexpr std::byte kNote{'!'};
constexpr std::size_t kNoteSize = 5;

}  // namespace

void Lifeline::start(SecureSocket socket) {
  socket_ = std::move(socket);
  if (socket_.is_open()) watch_.start(socket_.number(), EPOLLIN);
}

void Lifeline::close() {
  watch_.stop();
  socket_ = {};
}

const Socket* Lifeline::tcp_socket() const {
  const SecureSocket* const socket = link_.carries_lifeline() ? link_.socket() : &socket_;
  return socket != nullptr && socket->is_open() && !socket->is_local() ? &socket->socket()
                                                                       : nullptr;
}

bool Lifeline::write(Bytes bytes) {
  return link_.carries_lifeline() ? link_.send_on_lifeline(bytes) : !socket_.write(bytes);
}

bool Lifeline::say(Word word) { return write(std::array{static_cast<std::byte>(word)}); }

void Lifeline::send_note(std::uint32_t note) {
  std::array<std::byte, kNoteSize> bytes{kNote};
  protocol::WireWriter{&bytes[1]}.put(note);
  write(bytes);  // It fails only if the peer has gone.
}

void Lifeline::hear_notes(std::function<void(std::uint32_t)> on_note) {
  on_note_ = std::move(on_note);
  for (const std::uint32_t note : std::exchange(early_notes_, {})) {
    if (on_note_) on_note_(note);
  }
}

bool Lifeline::read() {
  bool any = false;
  std::array<std::byte, 1> byte{};
  for (; socket_.is_open() && !is_abused_ && !error_ && socket_.read(byte, error_) != 0; any = true)
    is_abused_ = !on_byte(byte[0]);
  return any;
}

void Lifeline::take(Bytes bytes) {
  for (const std::byte byte : bytes) is_abused_ = is_abused_ || !on_byte(byte);
}

bool Lifeline::on_byte(std::byte byte) {
  if (!unfinished_note_.empty() || (takes_notes_ && byte == kNote)) {
    unfinished_note_.push_back(byte);
    if (unfinished_note_.size() < kNoteSize) return true;
    const auto note =
        protocol::WireReader{Bytes{unfinished_note_}.subspan(1)}.take<std::uint32_t>();
    unfinished_note_.clear();
    heard_goodbye_ |= is_goodbye(note);
    on_note_ ? on_note_(note) : early_notes_.push_back(note);
    return true;
  }
  const auto word = static_cast<Word>(byte);
  if (word == Word::leaving) return !std::exchange(peer_is_leaving_, true);
  return (word == Word::full_farewell || word == Word::partial_farewell) &&
         !std::exchange(farewell_, word);
}

}  // namespace halyard::messaging
