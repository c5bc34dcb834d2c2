#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "collective/executor.hpp"
#include "collective/scratch.hpp"
#include "job/group.hpp"

namespace halyard::collective {

/// Divides a collective into stages through shared memory and by messages. All ranks must get the
/// same stages, so the plan depends only on what is in the call's signature.
class Planner {
 public:
  explicit Planner(ScratchPool& scratch) : partial_{scratch} {}

  /// The call must last as long as the result is in use.
  std::span<const Stage> plan(const Call& call, const job::Group& group, bool may_have_devices);

  /// Whether an allreduce on one host is a reduce_scatter and an allgather. With less data, each
  /// rank reduces everything itself, and saves a round.
  static bool reduces_in_shares(const Call& call) {
    constexpr std::size_t most_reduced_by_each = std::size_t{32} << 10U;
    return call.pattern == Pattern::allreduce && call.size > 2 &&
           call.bytes > most_reduced_by_each / static_cast<std::size_t>(call.size);
  }

  /// Replaces the plan after an executor has returned `Advance::by_messages`.
  std::span<const Stage> plan_by_messages(const Call& call) {
    stages_.front() = {&call};
    return std::span{stages_}.first(1);
  }

  void give_back_scratch() { partial_.give_back(); }

 private:
  void add(const Call& call, bool on_node, std::span<const int> members = {});
  void allreduce_in_shares(const Call& call);
  void through_leaders(const Call& call, const job::Group& group);

  std::array<Stage, 3> stages_{};
  std::array<Call, 3> calls_{};
  std::size_t count_ = 0;

  std::vector<int> leaders_;
  Scratch partial_;
};

}  // namespace halyard::collective
