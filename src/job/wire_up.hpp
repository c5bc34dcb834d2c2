#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "bootstrap/launcher.hpp"
#include "job/address_book.hpp"
#include "job/node_control_block.hpp"
#include "job/side_ports.hpp"
#include "net/socket.hpp"
#include "progress/exit_watch.hpp"

namespace halyard::job {

/// The result of the wire-up: all that a `Job` is made from.
struct WireUp {
  struct Neighbour {
    int rank = 0;
    /// A pidfd, readable once the process has exited. Not open for this process itself, or on
    /// kernels before 5.3.
    FileDescriptor process;
    /// Null until the `Job` starts to watch `process`, which moves into this.
    std::shared_ptr<ExitWatch> exit{};
    bool has_device = false;
    /// Whether messages to it go through a queue, and its `Settings::credit_bytes`.
    bool has_queue = false;
    std::uint64_t credit = 0;
  };

  int rank = 0;
  AddressBook address_book;
  /// The ranks of this node, by local rank.
  std::vector<Neighbour> neighbours;
  /// More ranks than processors share this kernel.
  bool crowded = false;
  /// Random, and the same on all ranks.
  std::uint64_t id = 0;
  /// What a rank must prove to another over TCP.
  std::string secret;
  /// For the ranks of this node, and over TCP for the others. Each is open only if it is needed.
  Socket local_listener;
  Socket listener;
  SidePorts side_ports;
  std::shared_ptr<NodeControlBlock> control_block;
  /// Shared memory for the world's collectives. Null unless this rank's cluster has other ranks.
  SharedSegment ring;
  /// Null unless messages to some neighbour go through a queue.
  SharedSegment queues;
  bootstrap::LauncherReports launcher;
};

/// The bytes of shared memory that so many ranks need for their collectives.
using RingSize = std::size_t (*)(int ranks);

/// This rank's mailboxes and settings, which the wire-up tells the others.
struct Applicant {
  std::uint32_t notices = 0;
  MailboxIds world;
  /// Null if this rank uses no ring.
  RingSize ring_size = nullptr;
  /// The settings keep even the ranks of one host on TCP.
  bool wants_tcp = false;
  bool wants_queues = false;
  std::uint64_t credit = 0;
  bool has_device = false;
  bootstrap::Network network;
  /// `bootstrap::process_number`, if the job grows out of one that this process's launcher formed.
  std::optional<int> process_number{};
};

/// Exchanges peer info with the other ranks through the launcher. It blocks, and throws.
WireUp wire_up(const Applicant& own, const bootstrap::Environment& variables,
               bootstrap::Deadline deadline);
/// The same with no launcher.
WireUp wire_up(const Applicant& own, bootstrap::Exchange& exchange, bootstrap::Deadline deadline);

}  // namespace halyard::job
