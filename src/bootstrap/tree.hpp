#pragma once

#include <optional>
#include <vector>

#include "bootstrap/branch.hpp"

namespace halyard::bootstrap {

/// An exchange over connections between the ranks, which form a tree of any shape. Posts are merged
/// on their way to the root, and each topic goes back down only to where it came from. A topic that
/// is complete goes no higher. A rank that fails tells its neighbours why, and they tell theirs.
class Tree final : public Exchange {
 public:
  /// The root has no parent.
  Tree(int rank, int size, std::optional<Branch> parent, std::vector<Branch> children);

  Posts round(Posts own, Deadline deadline) override;

  /// Only the first reason is told.
  void tell_failure(const std::string& reason);

 private:
  Posts run_round(Posts posts, Deadline deadline);
  std::vector<Posts> hear(std::size_t first, std::size_t end, Deadline deadline);
  std::optional<Posts> read_posts(Branch& branch);

  /// The children, and then the parent.
  std::vector<Branch> branches_;
  std::size_t children_;
  bool has_failed_ = false;
};

}  // namespace halyard::bootstrap
