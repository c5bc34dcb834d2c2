#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "collective/job/board.hpp"
#include "collective/job/side_ports.hpp"
#include "messaging/net/socket.hpp"

namespace halyard::collective {

/// Where a rank takes the messages of one communicator.
struct MailboxIds {
  std::uint32_t tagged = 0;
  std::uint32_t collective = 0;
};

/// What the ranks of a job know about each of them.
struct Card {
  /// The lowest rank that can share memory with this one.
  int node = 0;
  /// Its number among those ranks.
  int seat = 0;
  /// The lowest rank that runs collectives through shared memory with this one. It may be itself.
  int cluster = 0;
  /// A caller's proof that it belongs to the job.
  std::uint64_t secret = 0;
  std::uint32_t notices = 0;
  MailboxIds world;
  /// The addresses to try, as seen from this process.
  std::vector<messaging::SocketAddress> addresses;
  SidePorts::Numbers side_ports{};
};

/// All that a job starts with.
struct Muster {
  struct Neighbour {
    int rank = 0;
    /// Readable once it has exited. Closed for this process itself, and on kernels before 5.3.
    Descriptor process;
  };

  int rank = 0;
  std::vector<Card> cards;
  /// By seat.
  std::vector<Neighbour> neighbours;
  /// More ranks than processors share this kernel.
  bool crowded = false;
  bool all_have_devices = false;
  messaging::Socket listener;
  SidePorts side_ports;
  std::shared_ptr<Board> board;
  /// For the world's collectives. Null unless this rank's cluster has others.
  SharedSegment ring;
};

/// Meets the other ranks. `own` has the mailboxes. It blocks, and throws.
Muster muster(const Card& own, bool shares_memory, const bootstrap::Environment& variables,
              bootstrap::Deadline deadline);

}  // namespace halyard::collective
