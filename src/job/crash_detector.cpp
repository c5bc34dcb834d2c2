#include "job/crash_detector.hpp"

#include <utility>

namespace halyard::job {

// Ranks that know of a death also refuse connections. This leaves time for their report, which
// names the right rank.
constexpr std::chrono::seconds kTimeForReports{1};

CrashDetector::CrashDetector(Poller& poller, const std::vector<PeerInfo>& peer_infos,
                             const Membership& membership, ConnectionTable& connections,
                             std::function<void(int)> on_crash)
    : poller_{poller},
      peer_infos_{peer_infos},
      membership_{membership},
      connections_{connections},
      on_crash_{std::move(on_crash)} {}

void CrashDetector::on_vanished(int rank) {
  const int node = peer_infos_[static_cast<std::size_t>(rank)].node;
  suspects_.try_emplace(node, Suspect{.rank = rank, .witness = node});
}

void CrashDetector::review() {
  std::erase_if(suspects_,
                [&](const auto& entry) { return connections_.has_node_left(entry.first); });
  for (auto& [node, suspect] : suspects_) {
    if (watch_a_witness(node, suspect) || decision_.timer_runs()) continue;
    empty_node_ = node;
    poller_.start_timer(decision_, kTimeForReports);
  }
}

bool CrashDetector::watch_a_witness(int node, Suspect& suspect) {
  for (int& rank = suspect.witness; rank < std::ssize(peer_infos_); ++rank) {
    if (peer_infos_[static_cast<std::size_t>(rank)].node != node) continue;
    // A rank that a device's fault has cut off cannot be watched, and may well live.
    if (membership_.loss(rank) == Error::device_failure) return true;
    if (!membership_.is_present(rank)) continue;
    connections_.connect(rank);
    return true;
  }
  return false;
}

void CrashDetector::decide() {
  const bool has_read_all = connections_.read_side_notes();
  if (!has_read_all || connections_.has_node_left(empty_node_)) return review();
  on_crash_(suspects_.at(empty_node_).rank);
}

void CrashDetector::stop() {
  suspects_.clear();
  decision_.stop_timer();
}

}  // namespace halyard::job
