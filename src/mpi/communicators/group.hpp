#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "mpi/table.hpp"

namespace halyard::mpi {

struct Session;

class RankSet {
 public:
  /// `world_ranks` are the members' ranks in MPI_COMM_WORLD. A process of another job has a higher
  /// number; see `processes_in`.
  explicit RankSet(std::vector<int> world_ranks, std::weak_ptr<Session> session = {});

  /// Null unless it stems from a session.
  [[nodiscard]] std::shared_ptr<Session> session() const { return session_.lock(); }
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  /// MPI_UNDEFINED if that rank of the world is not a member.
  [[nodiscard]] int rank_of(int world_rank) const;
  /// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
  [[nodiscard]] int compare(const RankSet& other) const;

 private:
  std::vector<int> members_;
  std::unordered_map<int, int> ranks_;
  std::weak_ptr<Session> session_;
};

extern constinit Table<MPI_Group, std::shared_ptr<const RankSet>> groups;

MPI_Group make_group(std::vector<int> world_ranks, const std::shared_ptr<Session>& session = {});

inline void check_rank(int rank, int size, const char* name, int error_class = MPI_ERR_RANK) {
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(size))
    fail(error_class, name, " is ", rank, ", but the ranks are 0 to ", size - 1);
}

}  // namespace halyard::mpi
