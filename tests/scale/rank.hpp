#pragma once

#include <string>

namespace simulation {

/// The simulator's arguments.
struct Plan {
  [[nodiscard]] int hosts() const { return ranks / per_host; }
  [[nodiscard]] bool is_cyclic() const { return twist == "cyclic"; }
  [[nodiscard]] int rank_at(int host, int local_rank) const {
    return is_cyclic() ? (local_rank * hosts()) + host : (host * per_host) + local_rank;
  }
  [[nodiscard]] int host_of(int rank) const {
    return is_cyclic() ? rank % hosts() : rank / per_host;
  }
  [[nodiscard]] int opposite(int rank) const { return (rank + (ranks / 2)) % ranks; }

  /// The host that a twist happens to.
  static constexpr int kVictim = 3;

  std::string launcher;
  int ranks = 0;
  int per_host = 0;
  std::string twist;
};

/// Runs the product's wire-up in this process, checks the result, and notes the outcome on the
/// board.
void run_rank(const Plan& plan, int rank, int pmi_socket, int restarts);

}  // namespace simulation
