#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "job/address_book.hpp"
#include "net/socket.hpp"

namespace halyard::job {

/// More ports beside a rank's acceptor, which the kernel serves even while the rank computes.
/// They let a rank that has no connection to it tell busy from unreachable, and left from crashed.
class SidePorts {
 public:
  /// A note beside the lifeline's, which asks whether the receiver has given up on the sender.
  static constexpr std::uint32_t kInquest = UINT32_MAX - 3;

  SidePorts() = default;
  /// Throws a system error.
  SidePorts(const SocketAddress& acceptor, bool has_other_hosts);

  /// Must come before any note.
  void set_job(std::string secret, int own_rank, std::size_t ranks);

  [[nodiscard]] Ports ports_beside(const Socket& acceptor) const;
  /// Each becomes readable when there is something for `read_notes`. Negative without other hosts.
  [[nodiscard]] std::array<int, 2> descriptors() const {
    return {datagrams_.number(), listener_.number()};
  }

  /// The bytes of a note, which only ranks of the job can make. Empty if OpenSSL fails.
  [[nodiscard]] std::string encode(int from, int to, std::uint32_t note) const;
  /// Sends a datagram to each of the contact's addresses, so the note may be lost.
  void send_datagram(int rank, const Contact& for_notes, std::uint32_t note) const;

  struct Note {
    int from = 0;
    std::uint32_t number = 0;
    /// For the answer to an inquest.
    Socket socket{};
  };

  /// Takes the notes that have come, but not so many that a flood could hold up the loop. False if
  /// some of those that came by TCP may be left.
  bool read_notes(std::vector<Note>& notes) const;

 private:
  /// False if the socket had nothing.
  bool read_note(const Socket& socket, std::vector<Note>& notes) const;

  /// A TCP port where nothing listens. If it refuses while the acceptor is silent, the host is up
  /// and the acceptor's queue is only full.
  Socket refusing_;
  /// A TCP and a UDP port with one number, for a lifeline's notes from ranks of other nodes that
  /// have no connection to this one, or a congested one. Each connection brings one note.
  Socket listener_;
  Socket datagrams_;
  std::string secret_;
  int own_rank_ = 0;
  std::size_t ranks_ = 0;
};

}  // namespace halyard::job
