#pragma once

#include <halyard/core/detail/block.hpp>
#include <halyard/core/error.hpp>
#include <memory>
#include <span>

#include "memory/piece_cursor.hpp"
#include "net/psk.hpp"

struct ssl_st;

namespace halyard {

/// One end of a TLS 1.3 session under a pre-shared key, by OpenSSL. It does no I/O: the caller
/// moves the ciphertext. It holds buffers only while they have bytes, so an idle session is small.
class Tls {
 public:
  static constexpr std::size_t kLargestRecord = 16384;
  /// How many bytes may be encrypted, in up to four records, before the output must be taken.
  static constexpr std::size_t kMostToEncrypt = 65000;
  static constexpr std::size_t kBufferSize = 65536;

  // A client and a server. Both throw `transport_failure`.
  explicit Tls(Psk psk);
  explicit Tls(FindPsk find);

  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  static const char* library_version();

  /// True once both sides have proved the key. False with no error if it needs more input.
  bool shake_hands(error_code& error);

  /// The key in use. Its id is empty until a server has found it.
  [[nodiscard]] const Psk& psk() const { return psk_; }

  /// Makes one record.
  [[nodiscard]] error_code encrypt(Bytes plain);
  /// Zero with no error if it needs more input.
  std::size_t decrypt(std::span<std::byte> into, error_code& error);

  [[nodiscard]] Bytes output() const { return output_.bytes(); }
  void take_output(std::size_t size) { output_.consume(size); }

  /// Whether `decrypt` might give something without more input.
  [[nodiscard]] bool has_input() const { return has_plaintext_ || !input_.bytes().empty(); }
  /// How many more bytes of input the last call lacked to go on.
  [[nodiscard]] std::size_t wanted() const { return wanted_; }

  /// Adds the bytes that `fill` writes to the room that it is given, and returns their number.
  /// The earlier input must have been used up.
  template <class Fill>
  std::size_t add_input(std::size_t most, Fill fill) {
    const std::size_t size = fill(input_.room().first(std::min(most, kBufferSize)));
    input_.end = size;
    input_.consume(0);
    return size;
  }

 private:
  struct Callbacks;

  struct Buffer {
    [[nodiscard]] Bytes bytes() const { return {block.data() + start, end - start}; }

    std::span<std::byte> room() {
      if (block.size() == 0) block = detail::Block{kBufferSize};
      return {block.data() + end, kBufferSize - end};
    }

    void consume(std::size_t size) {
      start += size;
      if (start == end) *this = {};
    }

    detail::Block block;
    std::size_t start = 0;
    std::size_t end = 0;
  };

  void open_session();

  Psk psk_;
  FindPsk find_;
  Buffer input_;
  Buffer output_;
  std::size_t wanted_ = 0;
  bool has_plaintext_ = false;
  std::uint32_t records_ = 0;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_{nullptr, nullptr};
};

}  // namespace halyard
