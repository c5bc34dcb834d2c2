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

  /// Whether a call on one host avoids having each rank read all the others' data, which saves
  /// rounds only while they are few. A barrier or a small allreduce then goes up a tree of two
  /// levels and back by a broadcast, and a scan by messages.
  static bool is_too_wide(const Call& call) {
    constexpr int most_read_by_each = 16;
    constexpr std::size_t largest_by_tree = 2048;
    return call.size > most_read_by_each &&
           (call.pattern == Pattern::barrier || is_scan(call) ||
            (call.pattern == Pattern::allreduce && call.bytes <= largest_by_tree));
  }

  /// Whether a reduction on one host is a reduce_scatter, and an allgather or a gather. With less
  /// data, each rank that needs the result reduces everything itself, and saves a round.
  static bool reduces_in_shares(const Call& call) {
    constexpr std::size_t most_reduced_by_each = std::size_t{32} << 10U;
    constexpr std::size_t most_reduced_by_root = std::size_t{64} << 10U;
    if (call.pattern == Pattern::reduce) return call.size > 3 && call.bytes > most_reduced_by_root;
    return call.pattern == Pattern::allreduce && call.size > 2 &&
           call.bytes > most_reduced_by_each / static_cast<std::size_t>(call.size);
  }

  /// Replaces the stages that are `left` after an executor has returned `Advance::by_messages`.
  std::span<const Stage> plan_by_messages(const Call& call, std::span<const Stage> left);

  void give_back_scratch() { partial_.give_back(); }

 private:
  static bool is_scan(const Call& call) {
    return call.pattern == Pattern::scan || call.pattern == Pattern::exscan;
  }
  void add(const Call& call, bool on_node, std::span<const int> members = {});
  void by_groups(const Call& call);
  void reduce_in_shares(const Call& call);
  bool try_in_shares_across_hosts(const Call& call, const job::Group& group, bool may_have_devices);
  void through_leaders(const Call& call, const job::Group& group);

  std::array<Stage, 3> stages_{};
  std::array<Call, 3> calls_{};
  std::size_t count_ = 0;

  std::vector<int> leaders_;
  /// The size of the smallest cluster, or zero until it is known.
  int shares_ = 0;
  /// In each cluster, the rank whose index there is the same as this rank's.
  std::vector<int> counterparts_;
  Scratch partial_;
};

}  // namespace halyard::collective
