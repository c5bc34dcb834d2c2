#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "collective/on_node/ring.hpp"

namespace halyard::collective {

/// The rings of the last few communicators that were freed. A new communicator of the same ranks
/// goes on with one, which saves it two rounds, a segment and its page faults.
class SpareRings {
 public:
  static constexpr std::size_t kMost = 3;
  using Labels = std::array<Ring::Label, kMost>;

  /// Drops the oldest if there are too many.
  void keep(std::unique_ptr<Ring> ring) {
    if (ring == nullptr) return;
    std::ranges::rotate(rings_, std::prev(rings_.end()));
    rings_.front() = std::move(ring);
  }

  void keep(SpareRings others) {
    for (std::size_t i = kMost; i-- != 0;) keep(std::move(others.rings_.at(i)));
  }

  [[nodiscard]] Labels labels() const {
    Labels all{};
    std::ranges::transform(rings_, all.begin(), [](const auto& ring) {
      return ring == nullptr ? Ring::Label{} : ring->label();
    });
    return all;
  }

  /// `state` must be that of one of the labels.
  std::unique_ptr<Ring> take(std::uint64_t state) {
    const Labels all = labels();
    return std::move(rings_.at(static_cast<std::size_t>(
        std::ranges::find(all, state, &Ring::Label::state) - all.begin())));
  }

 private:
  std::array<std::unique_ptr<Ring>, kMost> rings_;
};

}  // namespace halyard::collective
