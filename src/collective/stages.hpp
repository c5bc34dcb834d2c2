#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "collective/call.hpp"
#include "collective/roster.hpp"
#include "collective/scratch.hpp"

namespace halyard::collective {

/// A call among some of a communicator's ranks.
struct Stage {
  /// The communicator's rank for one of the call.
  [[nodiscard]] int member(int rank) const {
    return members.empty() ? rank : members[static_cast<std::size_t>(rank)];
  }

  const Call* call = nullptr;
  bool on_node = false;
  /// Empty for all of them.
  std::span<const int> members{};
};

/// Divides a collective between shared memory and messages. All ranks must divide it alike, so
/// that depends only on what is in its signature, or on a vote.
class Stages {
 public:
  explicit Stages(ScratchPool& scratch) : partial_{scratch} {}

  /// The call must last as long as the result is in use.
  std::span<const Stage> plan(const Call& call, const Roster& roster, bool may_have_devices);

  /// Whether a small, even call of built-in elements is planned as itself on the ring.
  static bool stays_whole_on_node(const Call& call, const Roster& roster) {
    return roster.leaders().size() == 1 && call.size > 1 && !reduces_in_shares(call);
  }

  /// When the last stages are over: any that were left to be decided.
  std::span<const Stage> plan_rest(const Call& call, const Roster& roster) {
    if (question_ == Question::none) [[likely]]
      return {};
    return plan_by_vote(call, roster);
  }

  /// When the call is over.
  void give_back_scratch() { partial_.give_back(); }

 private:
  enum class Question : std::uint8_t { none, devices, shared_buffer };

  // Up to this many bytes in all, each rank reduces everything itself, and saves a round.
  static constexpr std::size_t kMostReducedByEach = std::size_t{32} << 10U;

  static bool reduces_in_shares(const Call& call) {
    return call.pattern == Pattern::allreduce && call.size > 2 &&
           call.bytes > kMostReducedByEach / static_cast<std::size_t>(call.size);
  }

  std::span<const Stage> plan_by_vote(const Call& call, const Roster& roster);
  void vote(const Call& call);
  void ask_root(const Call& call);
  void add(const Call& call, bool on_node, std::span<const int> members = {});
  void allreduce_in_shares(const Call& call);
  void through_leaders(const Call& call, const Roster& roster);

  std::array<Stage, 3> stages_{};
  std::array<Call, 3> calls_{};
  std::size_t count_ = 0;
  Question question_ = Question::none;
  std::byte ballot_{};
  std::vector<int> leaders_;
  Scratch partial_;
};

}  // namespace halyard::collective
