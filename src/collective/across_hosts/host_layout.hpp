#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace halyard::collective {

/// Which of a communicator's ranks each host has. A host here is one of the group's clusters.
class HostLayout {
 public:
  /// Takes each host's ranks, in order.
  explicit HostLayout(std::vector<std::vector<int>> ranks) : ranks_{std::move(ranks)} {
    for (int host = 0; host < hosts(); ++host) {
      fewest_ = host == 0 ? size_of(host) : std::min(fewest_, size_of(host));
      most_ = std::max(most_, size_of(host));
    }
  }

  [[nodiscard]] int hosts() const { return static_cast<int>(ranks_.size()); }
  /// In order. An index into this is a rank's place on its host.
  [[nodiscard]] std::span<const int> ranks_of(int host) const {
    return ranks_[static_cast<std::size_t>(host)];
  }
  [[nodiscard]] int size_of(int host) const { return static_cast<int>(ranks_of(host).size()); }

  /// The sizes of the smallest and of the largest host.
  [[nodiscard]] int fewest() const { return fewest_; }
  [[nodiscard]] int most() const { return most_; }
  [[nodiscard]] bool is_even() const { return fewest_ == most_; }

 private:
  std::vector<std::vector<int>> ranks_;
  int fewest_ = 0;
  int most_ = 0;
};

}  // namespace halyard::collective
