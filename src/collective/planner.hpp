#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "collective/across_hosts/slicing.hpp"
#include "collective/plan.hpp"
#include "job/group.hpp"

namespace halyard::collective {

/// Divides a collective into slices, and those into stages. All ranks must get the same ones, so
/// they depend only on the group and on what is in the call's signature.
class Planner {
 public:
  Planner(const job::Group& group, bool may_have_devices)
      : group_{group}, may_have_devices_{may_have_devices} {}

  /// Starts on a call, and returns its number of slices.
  std::size_t divide(const Call& call);
  /// Plans a slice of the last call that was divided, which must last as long as the plan.
  void plan(const Call& call, std::size_t slice, Plan& plan) const;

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
  static std::span<Stage> plan_by_messages(const Call& call, std::span<Stage> left);

 private:
  static bool is_scan(const Call& call) {
    return call.pattern == Pattern::scan || call.pattern == Pattern::exscan;
  }
  [[nodiscard]] bool shares_memory(const Call& call) const;
  void on_one_host(const Call& call, Plan& plan) const;

  const job::Group& group_;
  bool may_have_devices_;
  /// Made for the first call across hosts.
  std::optional<HostLayout> layout_;
  /// Null unless the call goes in two levels.
  std::optional<Slicing> slicing_;
};

}  // namespace halyard::collective
