#include "job/crash_detector.hpp"

#include <utility>

namespace halyard::job {

// Leaves time for the report of a rank that saw the crash, which names the right rank.
constexpr std::chrono::seconds kTimeForReports{1};

CrashDetector::CrashDetector(messaging::Engine& engine, const std::vector<PeerInfo>& peer_infos,
                             const Membership& membership, ConnectionTable& connections,
                             std::function<void(int)> on_crash)
    : engine_{engine},
      peer_infos_{peer_infos},
      membership_{membership},
      connections_{connections},
      on_crash_{std::move(on_crash)} {}

void CrashDetector::on_vanished(int rank) {
  const int node = peer_infos_[static_cast<std::size_t>(rank)].node;
  suspects_.try_emplace(node, Suspect{.witness = node}).first->second.ranks.push_back(rank);
}

void CrashDetector::on_cut_off(int rank) {
  cut_off_.try_emplace(rank, engine_.poller(), engine_.settings(), connections_.contact(rank),
                       PortWatch::Until::failure,
                       [this, rank](const error_code& error) { on_port_end(rank, error); });
}

// As after any failed dial, a silent host counts as dead, and a refusal may mean a leave.
void CrashDetector::on_port_end(int rank, const error_code& error) {
  connections_.read_side_notes();
  if (connections_.has_said_goodbye(rank) || membership_.is_dead(rank)) return review();
  if (!is_refusal(error)) return on_crash_(rank);
  on_vanished(rank);
  review();
}

void CrashDetector::review() {
  std::erase_if(suspects_,
                [&](const auto& entry) { return connections_.has_node_left(entry.first); });
  int room = suspects_.empty() ? 0 : connections_.room_for_watching();
  for (auto& [node, suspect] : suspects_) {
    if (!find_witness(node, suspect)) {
      if (decision_.timer_runs()) continue;
      empty_node_ = node;
      engine_.poller().start_timer(decision_, kTimeForReports);
    } else if (is_unwatched(suspect.witness)) {
      room-- > 0 ? connections_.connect(suspect.witness) : probe_next();
    }
  }
}

bool CrashDetector::is_unwatched(int rank) const {
  return rank < std::ssize(peer_infos_) && membership_.is_present(rank) &&
         !connections_.is_in_touch(rank);
}

// The witnesses for which there are no descriptors to spare are dialled in turn. One that does not
// take the call is then connected to, so that the failure counts as any other.
void CrashDetector::probe_next() {
  for (std::size_t left = suspects_.size(); !probe_ && left != 0; --left) {
    auto next = suspects_.upper_bound(probed_node_);
    if (next == suspects_.end()) next = suspects_.begin();
    probed_node_ = next->first;
    const int rank = next->second.witness;
    if (!is_unwatched(rank)) continue;
    probe_.emplace(engine_.poller(), engine_.settings(), connections_.contact(rank),
                   PortWatch::Until::first_answer, [this, rank](const error_code& error) {
                     probe_.reset();
                     if (error) connections_.connect(rank);
                     probe_next();
                   });
  }
}

bool CrashDetector::find_witness(int node, Suspect& suspect) const {
  for (int& rank = suspect.witness; rank < std::ssize(peer_infos_); ++rank) {
    if (peer_infos_[static_cast<std::size_t>(rank)].node != node) continue;
    if (membership_.is_dead(rank)) continue;
    if (cut_off_.contains(rank) && !cut_off_.at(rank).has_ended()) return true;
    if (membership_.is_present(rank)) return true;
  }
  return false;
}

void CrashDetector::decide() {
  const bool has_read_all = connections_.read_side_notes();
  if (!has_read_all || connections_.has_node_left(empty_node_)) return review();
  const auto suspect = suspects_.extract(empty_node_);
  for (const int rank : suspect.mapped().ranks) {
    if (!connections_.has_said_goodbye(rank)) on_crash_(rank);
  }
  review();
}

void CrashDetector::stop() {
  suspects_.clear();
  cut_off_.clear();
  probe_.reset();
  decision_.stop_timer();
}

}  // namespace halyard::job
