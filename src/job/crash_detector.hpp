#pragma once

#include <map>
#include <optional>

#include "job/connection_table.hpp"
#include "job/port_watch.hpp"

namespace halyard::job {

/// Decides whether a rank of another node that has vanished without a word has crashed. While its
/// node has another rank, that one will report a crash. The last rank of a node reports to all that
/// the node's ranks have left, or which have died. So a node that is empty and has not reported has
/// had a crash.
class CrashDetector {
 public:
  CrashDetector(messaging::Engine& engine, const std::vector<PeerInfo>& peer_infos,
                const Membership& membership, ConnectionTable& connections,
                std::function<void(int rank)> on_crash);

  void on_vanished(int rank);
  /// A device's fault has broken the connection to a rank, which may live on.
  void on_cut_off(int rank);
  /// Must follow each rank's end.
  void review();
  void stop();

 private:
  struct Suspect {
    /// The node's ranks that have vanished. Nothing tells which of them has crashed.
    std::vector<int> ranks{};
    /// All the node's ranks before this one have ended.
    int witness = 0;
  };

  /// False if the node is empty.
  bool find_witness(int node, Suspect& suspect) const;
  [[nodiscard]] bool is_unwatched(int rank) const;
  void probe_next();
  void on_port_end(int rank, const error_code& error);
  void decide();

  messaging::Engine& engine_;
  const std::vector<PeerInfo>& peer_infos_;
  const Membership& membership_;
  ConnectionTable& connections_;
  std::function<void(int)> on_crash_;
  std::map<int, Suspect> suspects_;
  std::map<int, PortWatch> cut_off_;
  std::optional<PortWatch> probe_;
  int probed_node_ = 0;
  /// The node that `decide` is about.
  int empty_node_ = 0;
  CallbackTimer decision_{[this] { decide(); }};
};

}  // namespace halyard::job
