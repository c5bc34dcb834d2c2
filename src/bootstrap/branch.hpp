#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bootstrap/exchange.hpp"
#include "net/acceptor.hpp"

namespace halyard::bootstrap {

/// What one rank says to another while they join.
struct Word {
  enum class Kind : std::uint8_t {
    hello = 1,
    welcome,
    posts,
    /// Why the join fails, as a whole sentence.
    failure,
    // The rest are only for a meeting at rank 0's address.
    redirect,
    report,
    refusal,
    call_again,
    start,
  };

  Kind kind{};
  std::string body{};
};

/// Reads what has arrived of the next word into `received`, and nothing beyond it. `peer` names the
/// other end in errors. A failed proof is thrown with its own code.
std::optional<Word> read_word(SecureSocket& socket, std::string& received, const std::string& peer);

/// A connection between two ranks that are joining.
class Branch {
 public:
  /// `peer` names the other end in errors. The branch fails once that end's host has been silent
  /// for 30 s. Throws a system error.
  Branch(SecureSocket socket, std::string peer);

  /// Call it before sending large words, which a stopped peer may leave unread for any time.
  void tolerate_stopped_peer() const;

  [[nodiscard]] const SecureSocket& socket() const { return socket_; }
  [[nodiscard]] const std::string& peer() const { return peer_; }
  void rename(std::string peer) { peer_ = std::move(peer); }

  std::optional<Word> try_receive() { return read_word(socket_, received_, peer_); }
  Word receive(Deadline deadline);

  /// Does nothing if the peer has gone. A receive then gives its last words, and its end.
  void send(const Word& word, Deadline deadline);
  /// Never waits. False unless the socket has taken the whole word.
  bool try_send(const Word& word);

  [[noreturn]] void time_out() const;

 private:
  void wait(short events, Deadline deadline) const;

  SecureSocket socket_;
  std::string peer_;
  std::string received_;
  /// A word has been sent in part, so no other can follow.
  bool is_cut_short_ = false;
};

/// A listening rank holds this many callers that have yet to say hello. More wait in the kernel.
inline constexpr std::size_t kMostUnnamedCallers = 128;

/// Connects to whichever address answers first. If none does, it sets `error` and returns a socket
/// that is not open.
Socket connect_to_any(const std::vector<SocketAddress>& addresses, Deadline deadline,
                      error_code& error);

}  // namespace halyard::bootstrap
