#pragma once

#include <string>
#include <vector>

#include "job/job.hpp"

namespace halyard::job {

/// A communicator's ranks, and where they are.
class Group {
 public:
  struct Member {
    int job_rank = 0;
    MailboxIds mailboxes;
  };

  Group(const Job& job, std::vector<Member> members);

  /// Makes each rank a cluster of its own, for when some rank could not map its cluster's ring.
  void dissolve_clusters();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Member& operator[](int rank) const {
    return members_[static_cast<std::size_t>(rank)];
  }
  /// `kNobody` if that rank of the job is not a member.
  [[nodiscard]] int rank_of(int job_rank) const;

  [[nodiscard]] int local_rank() const { return local_rank_; }
  [[nodiscard]] int local_size() const { return local_size_; }

  /// A cluster is the ranks that share a collective ring. These give this rank's cluster, in order,
  /// and its index in that.
  [[nodiscard]] const std::vector<int>& cluster() const { return cluster_; }
  [[nodiscard]] int place_in_cluster() const { return place_in_cluster_; }
  /// The lowest rank of each cluster, in order.
  [[nodiscard]] const std::vector<int>& leaders() const { return leaders_; }
  /// An index into `leaders`.
  [[nodiscard]] int cluster_of(int rank) const { return clusters_[static_cast<std::size_t>(rank)]; }

  /// Such as "rank 2", with its rank in the job where that differs.
  [[nodiscard]] std::string name(int rank) const;

 private:
  std::vector<Member> members_;
  int size_;
  int rank_;
  int local_rank_ = 0;
  int local_size_ = 0;
  int place_in_cluster_ = 0;
  std::vector<int> cluster_;
  std::vector<int> leaders_;
  std::vector<int> clusters_;
};

}  // namespace halyard::job
