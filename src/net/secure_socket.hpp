#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/socket.hpp"
#include "net/tls.hpp"

namespace halyard {

/// A connected socket that passes no byte until the peer has proved who it is: by a key over TCP,
/// and by its user id over a local socket. Nothing blocks; `read` moves the proof along, and gives
/// `wrong_key`, `version_mismatch`, `protocol_violation` or `connection_denied` if it fails.
class SecureSocket {
 public:
  SecureSocket() = default;

  // These throw a system error, or `transport_failure`.
  static SecureSocket client(Socket socket, Psk psk);
  static SecureSocket server(Socket socket, FindPsk find);
  static SecureSocket local_client(Socket socket);
  static SecureSocket local_server(Socket socket);
  /// Reads what it writes.
  static SecureSocket to_itself();

  // In place of a proof, these tell a client that it is not admitted, or a server that its client
  // has no key. Best effort.
  static void deny(const Socket& socket);
  static void report_no_key(const Socket& socket);

  /// For a few short messages, which wait here until the peer is trusted. After that it fails
  /// unless all the bytes fit the kernel's buffer at once.
  [[nodiscard]] error_code write(Bytes bytes);

  /// Zero with no error when nothing is there yet. It takes no more from the kernel than the peer's
  /// current `write`, so the socket is readable for as long as later ones are unread.
  std::size_t read(std::span<std::byte> into, error_code& error);

  // For bulk data, once the peer is trusted.

  /// Returns how many bytes it took, of which it may hold some until `flush`.
  std::size_t write_some(std::span<iovec> parts, error_code& error);
  /// True if the kernel has all that was written.
  bool flush(error_code& error) { return tls_ == nullptr || flush_ciphertext(error); }
  [[nodiscard]] std::size_t unflushed() const {
    return tls_ == nullptr ? 0 : tls_->output().size();
  }

  /// May read ahead, and must be called again for as long as `has_read_ahead`.
  std::size_t read_some(std::span<iovec> parts, error_code& error) {
    return tls_ == nullptr ? socket_.read_some(parts, error) : decrypt_some(parts, error);
  }
  [[nodiscard]] bool has_read_ahead() const { return tls_ != nullptr && tls_->has_input(); }

  /// Goes on in plain TCP. Both sides must do so at the same point of each direction.
  void drop_encryption() { tls_ = nullptr; }

  [[nodiscard]] const Socket& socket() const { return socket_; }
  [[nodiscard]] int number() const { return socket_.number(); }
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }
  [[nodiscard]] bool is_local() const { return is_local_; }
  [[nodiscard]] bool is_trusted() const { return is_trusted_; }
  /// Whether the client has at least named a key that it may use.
  [[nodiscard]] bool has_named_key() const {
    return is_trusted_ || (tls_ != nullptr && !tls_->psk().id.empty());
  }
  /// The peer's first bytes, up to 16.
  [[nodiscard]] const std::string& opening() const { return preamble_; }
  /// What the peer has proved, with no secret in it.
  [[nodiscard]] const Psk& proof() const { return proof_; }

 private:
  SecureSocket(Socket socket, std::unique_ptr<Tls> tls, bool is_client);

  bool establish(error_code& error);
  bool read_preamble(error_code& error);
  bool fetch_ciphertext(std::size_t most, error_code& error);
  bool flush_ciphertext(error_code& error);
  std::size_t decrypt_some(std::span<iovec> parts, error_code& error);
  [[nodiscard]] const Socket& writer() const { return far_end_.is_open() ? far_end_ : socket_; }

  Socket socket_;
  Socket far_end_;
  std::unique_ptr<Tls> tls_;
  bool is_client_ = false;
  bool is_local_ = true;
  bool is_trusted_ = false;
  std::string preamble_;
  std::vector<std::string> waiting_;
  Psk proof_{.source = "the user id"};
};

}  // namespace halyard
