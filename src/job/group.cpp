#include "job/group.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/rank.hpp"
#include "core/text.hpp"

namespace halyard::job {

Group::Group(const Job& job, std::vector<Member> members)
    : members_{std::move(members)},
      size_{static_cast<int>(members_.size())},
      rank_{rank_of(job.rank())} {
  const PeerInfo& own = job.peer_info(job.rank());
  std::map<int, int> cluster_numbers;
  for (int rank = 0; rank < size(); ++rank) {
    const PeerInfo& peer_info = job.peer_info((*this)[rank].job_rank);
    if (rank == rank_) {
      local_rank_ = local_size_;
      place_in_cluster_ = static_cast<int>(cluster_.size());
    }
    if (peer_info.node == own.node) ++local_size_;
    if (peer_info.cluster == own.cluster) cluster_.push_back(rank);
    const auto [entry, is_new] = cluster_numbers.emplace(peer_info.cluster, leaders_.size());
    if (is_new) leaders_.push_back(rank);
    clusters_.push_back(entry->second);
  }
}

void Group::dissolve_clusters() {
  std::iota(clusters_.begin(), clusters_.end(), 0);
  leaders_ = clusters_;
  cluster_.assign(1, rank_);
  place_in_cluster_ = 0;
}

int Group::rank_of(int job_rank) const {
  const auto found = std::ranges::find(members_, job_rank, &Member::job_rank);
  return found == members_.end() ? kNobody : static_cast<int>(found - members_.begin());
}

std::string Group::name(int rank) const {
  const int job_rank = (*this)[rank].job_rank;
  return concat("rank ", rank, job_rank == rank ? "" : concat(" (rank ", job_rank, " of the job)"));
}

}  // namespace halyard::job
