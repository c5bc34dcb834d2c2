#pragma once

#include <string>
#include <vector>

#include "collective/job/job.hpp"

namespace halyard::collective {

/// A communicator's ranks, and where they are.
class Roster {
 public:
  struct Member {
    int job_rank = 0;
    MailboxIds mailboxes;
  };

  Roster(const Job& job, std::vector<Member> members);

  /// For when some rank could not map its cluster's ring: each is then a cluster of its own.
  void dissolve_clusters();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] const Member& operator[](int rank) const {
    return members_[static_cast<std::size_t>(rank)];
  }
  /// `kNobody` if it is not a member.
  [[nodiscard]] int rank_of(int job_rank) const;

  [[nodiscard]] int local_rank() const { return local_rank_; }
  [[nodiscard]] int local_size() const { return local_size_; }

  /// The ranks that share this one's ring, in order, and this one's place among them.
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
  int rank_ = 0;
  int local_rank_ = 0;
  int local_size_ = 0;
  int place_in_cluster_ = 0;
  std::vector<int> cluster_;
  std::vector<int> leaders_;
  std::vector<int> clusters_;
};

/// What a death, or a rank's leave, means to a communicator.
Failure failure_by_death(const Roster& roster, const Job::Death& death);
Failure failure_by_leave(const Roster& roster, int rank);

}  // namespace halyard::collective
