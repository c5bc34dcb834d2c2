#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "net/secure_socket.hpp"
#include "progress/poller.hpp"
#include "transport/link.hpp"

namespace halyard::messaging {

/// The handshake's socket, which stays open beside a link. Its end reveals the peer's death, on any
/// transport and with no help from the peer. It also carries the bytes that close a connection,
/// because unlike the link it cannot be blocked by another peer's death. If the socket is itself
/// the link, those bytes travel between its frames, and wait as they do for a peer that does not
/// read.
class Lifeline {
 public:
  enum class Word : char {
    full_farewell = '.',     ///< "I have your close frame, and took all that came before it."
    partial_farewell = ',',  ///< "I have your close frame, but dropped something."
    leaving = ';',  ///< "I read no more frames, and may exit once your kernel has all of mine."
  };

  // Notes are numbers that only the ranks of a job send. Any but these three names a dead rank.
  static constexpr std::uint32_t kGoodbye = UINT32_MAX;
  /// The sender lives, but a fault of its device has broken this connection.
  static constexpr std::uint32_t kDeviceFault = UINT32_MAX - 1;
  /// The goodbye of the last rank of a node, all of whose ranks have left in good order.
  static constexpr std::uint32_t kLastGoodbye = UINT32_MAX - 2;

  static bool is_goodbye(std::uint32_t note) { return note == kGoodbye || note == kLastGoodbye; }

  Lifeline(Poller& poller, transport::Link& link, bool takes_notes,
           std::function<void()> on_readable)
      : link_{link}, takes_notes_{takes_notes}, watch_{poller, std::move(on_readable)} {}

  void start(SecureSocket socket);
  void close();

  /// False if the peer has gone.
  [[nodiscard]] bool say(Word word);
  void send_note(std::uint32_t note);
  /// `on_note` is called from `read` or `take`, and at once for the notes that came before.
  void hear_notes(std::function<void(std::uint32_t)> on_note);

  /// Reads what has arrived. True if there was anything.
  bool read();
  /// Takes bytes that came through the link.
  void take(Bytes bytes);
  void stop_watching() { watch_.stop(); }

  /// Null unless the lifeline is an open TCP connection.
  [[nodiscard]] const Socket* tcp_socket() const;
  /// Whether the socket is also the link, which then watches over unacknowledged data itself.
  [[nodiscard]] bool is_the_link() const { return link_.carries_lifeline(); }

  /// Set once the socket has ended.
  [[nodiscard]] const error_code& error() const { return error_; }
  /// The peer has violated the lifeline's protocol.
  [[nodiscard]] bool is_abused() const { return is_abused_; }
  [[nodiscard]] bool peer_is_leaving() const { return peer_is_leaving_; }
  [[nodiscard]] std::optional<Word> farewell() const { return farewell_; }
  [[nodiscard]] bool heard_goodbye() const { return heard_goodbye_; }

 private:
  bool write(Bytes bytes);
  bool on_byte(std::byte byte);

  transport::Link& link_;
  bool takes_notes_;
  bool is_abused_ = false;
  bool peer_is_leaving_ = false;
  bool heard_goodbye_ = false;
  std::optional<Word> farewell_;
  error_code error_;
  SecureSocket socket_;
  Watch watch_;
  std::vector<std::byte> unfinished_note_;
  std::vector<std::uint32_t> early_notes_;
  std::function<void(std::uint32_t)> on_note_;
};

}  // namespace halyard::messaging
