#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job/address_book.hpp"
#include "net/socket.hpp"

namespace halyard::job {

/// Two more ports beside a rank's acceptor, which the kernel serves even while the rank computes.
/// They let a rank that has no connection to it tell busy from unreachable, and left from crashed.
class SidePorts {
 public:
  SidePorts() = default;
  /// Throws a system error.
  SidePorts(const SocketAddress& acceptor, bool has_other_hosts);

  /// Must come before any note.
  void set_job(std::string secret, int own_rank, std::size_t ranks);

  [[nodiscard]] Ports ports_beside(const Socket& acceptor) const;
  /// Readable when there is something for `read_notes`. Negative without other hosts.
  [[nodiscard]] int descriptor() const { return notes_.number(); }

  /// Sends a datagram to each of the rank's addresses, so the note may be lost.
  void send_note(int rank, const Contact& contact, std::uint32_t note) const;

  struct Note {
    int from = 0;
    std::uint32_t number = 0;
  };

  /// Takes the notes that have come, but not so many that a flood could hold up the loop.
  [[nodiscard]] std::vector<Note> read_notes();

  /// Whether notes have been seen to arrive, and the kernel has never dropped one for lack of room.
  [[nodiscard]] bool is_dependable() const;

 private:
  [[nodiscard]] std::string datagram(int from, int to, std::uint32_t note) const;

  /// A TCP port where nothing listens. If it refuses while the acceptor is silent, the host is up
  /// and the acceptor's queue is only full.
  Socket refusing_;
  /// A UDP port for a lifeline's notes, from ranks of other hosts that have no connection to this
  /// one, or a congested one. A rank whose acceptor has closed with no goodbye may have crashed.
  Socket notes_;
  std::string secret_;
  int own_rank_ = 0;
  std::size_t ranks_ = 0;
  bool has_heard_ = false;
};

}  // namespace halyard::job
