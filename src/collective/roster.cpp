#include "collective/roster.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "collective/call.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"

namespace halyard::collective {

Roster::Roster(const Job& job, std::vector<Member> members)
    : members_{std::move(members)}, rank_{rank_of(job.rank())} {
  const Card& own = job.card(job.rank());
  std::map<int, int> cluster_numbers;
  for (int rank = 0; rank < size(); ++rank) {
    const Card& card = job.card((*this)[rank].job_rank);
    if (rank == rank_) {
      local_rank_ = local_size_;
      place_in_cluster_ = static_cast<int>(cluster_.size());
    }
    if (card.node == own.node) ++local_size_;
    if (card.cluster == own.cluster) cluster_.push_back(rank);
    const auto [entry, is_new] = cluster_numbers.emplace(card.cluster, leaders_.size());
    if (is_new) leaders_.push_back(rank);
    clusters_.push_back(entry->second);
  }
}

void Roster::dissolve_clusters() {
  std::iota(clusters_.begin(), clusters_.end(), 0);
  leaders_ = clusters_;
  cluster_.assign(1, rank_);
  place_in_cluster_ = 0;
}

int Roster::rank_of(int job_rank) const {
  const auto found = std::ranges::find(members_, job_rank, &Member::job_rank);
  return found == members_.end() ? kNobody : static_cast<int>(found - members_.begin());
}

std::string Roster::name(int rank) const {
  const int job_rank = (*this)[rank].job_rank;
  return concat("rank ", rank, job_rank == rank ? "" : concat(" (rank ", job_rank, " of the job)"));
}

Failure failure_by_death(const Roster& roster, const Job::Death& death) {
  const int rank = roster.rank_of(death.rank);
  const std::string cause = death.cause.empty() ? "" : ": " + death.cause;
  if (rank == roster.rank()) {
    return {explained(Error::peer_lost,
                      concat("the other ranks have given up on ", roster.name(rank), cause)),
            rank};
  }
  const std::string name =
      rank == kNobody ? concat("rank ", death.rank, " of the job") : roster.name(rank);
  return {explained(Error::peer_lost, concat(name, " died or cannot be reached", cause)), rank};
}

Failure failure_by_leave(const Roster& roster, int rank) {
  return {
      explained(Error::peer_closed, roster.name(rank) + " has left the job or the communicator"),
      rank};
}

}  // namespace halyard::collective
