#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "collective/executor.hpp"
#include "collective/scratch.hpp"

namespace halyard::collective {

/// The stages of one slice of a call, with everything that they point to.
class Plan {
 public:
  explicit Plan(ScratchPool& pool) : scratch{pool} {}

  /// Drops the stages, and keeps their memory for the next plan.
  void clear() {
    stages.clear();
    calls_.clear();
    parts_used_ = copies_used_ = 0;
  }

  /// The stage points to `call` itself.
  Stage& add_whole(const Call& call, Stage::Way way) {
    Stage& stage = stages.emplace_back();
    stage.call = &call;
    stage.way = way;
    return stage;
  }

  /// The stage points to a copy of `call`.
  Stage& add(const Call& call, Stage::Way way, std::span<const int> members = {}) {
    calls_.reserve(kMostCalls);
    Stage& stage = add_whole(calls_.emplace_back(call), way);
    stage.members = members;
    return stage;
  }

  // Each gives an empty list, which lasts until `clear`.
  std::vector<Parts::Part>& new_parts() { return emptied(parts_.at(parts_used_++)); }
  std::vector<Copy>& new_copies() { return emptied(copies_.at(copies_used_++)); }

  [[nodiscard]] bool has_long_lists() const {
    return copies_used_ != 0 &&
           std::ranges::any_of(copies_, [](const auto& list) { return list.size() > kShortList; });
  }
  void release_lists() {
    parts_ = {};
    copies_ = {};
  }

  std::vector<Stage> stages;
  // These two are for the stage between the hosts.
  std::vector<int> carriers;
  Thresholds thresholds;
  Scratch scratch;

 private:
  /// One before the network, one on it and one after it. `calls_` must never move.
  static constexpr std::size_t kMostCalls = 3;
  static constexpr std::size_t kShortList = 64;

  template <class List>
  static List& emptied(List& list) {
    list.clear();
    return list;
  }

  std::vector<Call> calls_;
  std::array<std::vector<Parts::Part>, 5> parts_;
  std::array<std::vector<Copy>, 4> copies_;
  std::size_t parts_used_ = 0;
  std::size_t copies_used_ = 0;
};

}  // namespace halyard::collective
