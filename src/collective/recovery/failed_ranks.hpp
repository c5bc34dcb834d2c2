#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "core/rank.hpp"

namespace halyard::collective {

/// The ranks of a communicator that this one knows to have failed, in the order in which it learnt
/// of them. The program acknowledges them from the front.
class FailedRanks {
 public:
  void add(int rank) {
    if (known_.insert(rank).second) in_order_.push_back(rank);
  }

  [[nodiscard]] const std::vector<int>& all() const { return in_order_; }

  /// Returns how many are acknowledged now.
  std::size_t acknowledge(std::size_t most) {
    return acknowledged_ = std::clamp(most, acknowledged_, in_order_.size());
  }
  [[nodiscard]] std::span<const int> acknowledged() const {
    return std::span{in_order_}.first(acknowledged_);
  }
  /// `kNobody` if there is none.
  [[nodiscard]] int first_unacknowledged() const {
    return acknowledged_ < in_order_.size() ? in_order_[acknowledged_] : kNobody;
  }

 private:
  std::set<int> known_;
  std::vector<int> in_order_;
  std::size_t acknowledged_ = 0;
};

}  // namespace halyard::collective
