#include "net/secure_socket.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/wire_version.hpp"
#include "net/same_user.hpp"

namespace halyard {
namespace {

// Each side starts with a preamble in clear, so that any two versions can refuse each other by
// name: the magic, the version, and a verdict.
constexpr std::string_view kPreambleMagic = "HALYARD\n";
constexpr std::size_t kPreambleSize = 16;
constexpr std::size_t kVerdictOffset = kPreambleMagic.size() + sizeof kWireVersion;

enum class Verdict : char { go_on, denied, no_key };

std::string preamble(Verdict verdict) {
  std::string text{kPreambleMagic};
  text += {static_cast<char>(kWireVersion & 0xffU), static_cast<char>(kWireVersion >> 8U),
           static_cast<char>(verdict)};
  text.resize(kPreambleSize);
  return text;
}

error_code check_preamble(const std::string& start, bool is_from_server) {
  if (!kPreambleMagic.starts_with(start.substr(0, kPreambleMagic.size())))
    return Error::protocol_violation;
  const std::string expected = preamble(Verdict::go_on);
  if (start.size() < kPreambleSize || start == expected) return {};
  if (!start.starts_with(expected.substr(0, kVerdictOffset))) return Error::version_mismatch;
  if (!is_from_server && start == preamble(Verdict::no_key)) return Error::wrong_key;
  const bool is_denial = is_from_server && start == preamble(Verdict::denied);
  return is_denial ? Error::connection_denied : Error::protocol_violation;
}

// Closing with unread bytes resets the connection, and the client might not see the last answer.
void discard_unread(const Socket& socket) {
  std::array<std::byte, 4096> unread{};
  error_code ignored;
  socket.read(unread, ignored);
}

// Takes the parts as one run of bytes, and returns the `room.size()` bytes from `offset` on. They
// are gathered in `room` unless one part has them all.
Bytes bytes_at(std::span<const iovec> parts, std::size_t offset, std::span<std::byte> room) {
  std::size_t filled = 0;
  for (const iovec& part : parts) {
    const std::size_t skipped = std::min(offset, part.iov_len);
    offset -= skipped;
    const std::size_t size = std::min(part.iov_len - skipped, room.size() - filled);
    if (size == 0) continue;
    const std::byte* const start = static_cast<const std::byte*>(part.iov_base) + skipped;
    if (size == room.size()) return {start, size};
    copy_bytes(room.data() + filled, start, size);
    filled += size;
  }
  return room;
}

}  // namespace

SecureSocket::SecureSocket(Socket socket, std::unique_ptr<Tls> tls, bool is_client)
    : socket_{std::move(socket)},
      tls_{std::move(tls)},
      is_client_{is_client},
      is_local_{tls_ == nullptr} {
  if (is_local_ && !leads_to_own_user(number()))
    throw system_error{ECONNREFUSED, boost::system::system_category(), "it is another user's"};
  if (!is_client) return;
  std::string first = preamble(Verdict::go_on);
  if (error_code error; tls_ != nullptr) {
    tls_->shake_hands(error);
    if (error) throw system_error{Error::transport_failure, "OpenSSL cannot start a handshake"};
    first += ConstView{tls_->output()}.as_string();
    tls_->take_output(tls_->output().size());
  }
  std::ignore = socket_.write(ConstView{first}.as_span());  // A read will report the failure.
}

SecureSocket SecureSocket::client(Socket socket, Psk psk) {
  return {std::move(socket), std::make_unique<Tls>(std::move(psk)), true};
}

SecureSocket SecureSocket::server(Socket socket, FindPsk find) {
  return {std::move(socket), std::make_unique<Tls>(std::move(find)), false};
}

SecureSocket SecureSocket::local_client(Socket socket) {
  return {std::move(socket), nullptr, true};
}

SecureSocket SecureSocket::local_server(Socket socket) {
  return {std::move(socket), nullptr, false};
}

SecureSocket SecureSocket::to_itself() {
  auto [near, far] = Socket::pair();
  SecureSocket both;
  both.socket_ = std::move(near);
  both.far_end_ = std::move(far);
  both.is_trusted_ = true;
  return both;
}

void SecureSocket::deny(const Socket& socket) {
  if (!socket.write(ConstView{preamble(Verdict::denied)}.as_span())) discard_unread(socket);
}

void SecureSocket::report_no_key(const Socket& socket) {
  std::ignore = socket.write(ConstView{preamble(Verdict::no_key)}.as_span());
}

bool SecureSocket::read_preamble(error_code& error) {
  const std::size_t known = preamble_.size();
  if (known == kPreambleSize) return true;
  std::array<std::byte, kPreambleSize> part{};
  const std::size_t size = socket_.read(std::span{part}.first(kPreambleSize - known), error);
  if (size == 0) return false;
  preamble_ += ConstView{part.data(), size}.as_string();
  if (!is_client_ && known == 0)
    std::ignore = socket_.write(ConstView{preamble(Verdict::go_on)}.as_span());
  error = check_preamble(preamble_, is_client_);
  if (error) discard_unread(socket_);
  return !error && preamble_.size() == kPreambleSize;
}

bool SecureSocket::establish(error_code& error) {
  if (!read_preamble(error)) return false;
  for (bool is_done = tls_ == nullptr; !is_done;) {
    is_done = tls_->shake_hands(error);
    error_code ignored;  // A read will report it, after any alert that explains it.
    flush_ciphertext(ignored);
    if (error || (!is_done && !fetch_ciphertext(tls_->wanted(), error))) return false;
  }
  is_trusted_ = true;
  if (tls_ != nullptr) {
    proof_ = tls_->psk();
    proof_.key = {};
  }
  for (const std::string& message : std::exchange(waiting_, {})) {
    if (!error) error = write(ConstView{message}.as_span());
  }
  return !error;
}

error_code SecureSocket::write(Bytes bytes) {
  if (tls_ == nullptr) return writer().write(bytes);
  if (!is_trusted_) {
    waiting_.emplace_back(ConstView{bytes}.as_string());
    return {};
  }
  error_code error;
  for (std::size_t size = 1; !bytes.empty() && size != 0; bytes = bytes.subspan(size)) {
    iovec part = iovec_of(bytes);
    size = write_some({&part, 1}, error);
  }
  if (error || (bytes.empty() && unflushed() == 0)) return error;
  return {ENOBUFS, boost::system::system_category()};
}

std::size_t SecureSocket::read(std::span<std::byte> into, error_code& error) {
  if (!is_trusted_ && !establish(error)) return 0;
  if (tls_ == nullptr) return socket_.read(into, error);
  for (;;) {
    const std::size_t size = tls_->decrypt(into, error);
    if (size != 0 || error || !fetch_ciphertext(tls_->wanted(), error)) return size;
  }
}

bool SecureSocket::fetch_ciphertext(std::size_t most, error_code& error) {
  return tls_->add_input(most, [&](auto room) { return socket_.read(room, error); }) != 0;
}

bool SecureSocket::flush_ciphertext(error_code& error) {
  if (tls_->output().empty()) return true;
  iovec part = iovec_of(tls_->output());
  tls_->take_output(socket_.write_some({&part, 1}, error));
  return tls_->output().empty();
}

std::size_t SecureSocket::write_some(std::span<iovec> parts, error_code& error) {
  if (tls_ == nullptr) return writer().write_some(parts, error);
  if (!flush_ciphertext(error)) return 0;
  std::size_t size = 0;
  for (const iovec& part : parts) size += part.iov_len;
  // Equal parts, so that the peer can decrypt one while the next is encrypted, and none is a runt.
  const std::size_t writes = (size / Tls::kMostToEncrypt) + 1;
  const std::size_t taken = (size + writes - 1) / writes;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): written first
  std::array<std::byte, Tls::kLargestRecord> room;
  for (std::size_t done = 0; done < taken && !error; done += room.size()) {
    const std::size_t in_record = std::min(taken - done, room.size());
    error = tls_->encrypt(bytes_at(parts, done, std::span{room}.first(in_record)));
  }
  if (!error) flush_ciphertext(error);
  return error ? 0 : taken;
}

std::size_t SecureSocket::decrypt_some(std::span<iovec> parts, error_code& error) {
  if (!tls_->has_input() && !fetch_ciphertext(Tls::kBufferSize, error)) return 0;
  std::size_t total = 0;
  for (const iovec& part : parts) {
    for (std::span into{static_cast<std::byte*>(part.iov_base), part.iov_len}; !into.empty();) {
      const std::size_t size = tls_->has_input() ? tls_->decrypt(into, error) : 0;
      if (size == 0) return total;
      total += size;
      into = into.subspan(size);
    }
  }
  return total;
}

}  // namespace halyard
