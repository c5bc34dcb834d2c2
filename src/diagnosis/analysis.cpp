#include "diagnosis/analysis.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace halyard::diagnosis {
namespace {

using Kind = Operation::Kind;

constexpr std::chrono::milliseconds kLongWait{200};
constexpr std::size_t kMostClauses = 6;

bool is_joint(const Operation& operation) { return operation.kind <= Kind::agreement; }

bool is_same_call(const Operation& a, const Operation& b) {
  return is_joint(a) &&
         std::tie(a.kind, a.communicator, a.number) == std::tie(b.kind, b.communicator, b.number);
}

bool shares_a_rank(const Ranks& a, const Ranks& b) {
  return std::ranges::any_of(a, [&](int rank) { return b.contains(rank); });
}

std::string sentence(const Ranks& ranks, std::string_view of_one, std::string_view of_several,
                     std::string_view rest = {}) {
  return concat(name_ranks(ranks), ' ', ranks.size() == 1 ? of_one : of_several, rest);
}

class Analysis {
 public:
  Analysis(const Sightings& sightings, std::string_view unseen)
      : sightings_{sightings}, unseen_{unseen} {
    for (const auto& [rank, sighting] : sightings) {
      if (sighting.state) continue;
      if (auto waits = waits_of(sighting.report); !waits.empty())
        waiters_[rank].waits = std::move(waits);
    }
    for (auto& [rank, waiter] : waiters_) find_awaited(rank, waiter);
  }

  Diagnosis run() {
    group_waiters();
    Ranks others;
    for (const auto& [rank, sighting] : sightings_) {
      if (!waiters_.contains(rank)) others.insert(rank);
    }
    for (Diagnosis::Group& group : group_by_state(others))
      result_.groups.push_back(std::move(group));
    std::ranges::sort(result_.groups, {}, &Diagnosis::Group::ranks);
    find_cycles();
    find_late_ranks();
    return std::move(result_);
  }

 private:
  struct Waiter {
    std::vector<const Operation*> waits;
    /// It needs each of these.
    Ranks needed;
    /// Any of these would do.
    Ranks possible;
    /// So would some rank about which nothing is known.
    bool has_hope = false;
  };

  [[nodiscard]] const Report& report_of(int rank) const { return sightings_.at(rank).report; }

  [[nodiscard]] State state_of(int rank) const {
    const auto found = sightings_.find(rank);
    if (found == sightings_.end()) return State::unseen;
    if (waiters_.contains(rank)) return State::waiting;
    const Report& report = found->second.report;
    const bool is_busy = report.has(Report::kHasMoved) || !report.operations.empty();
    return found->second.state.value_or(is_busy ? State::running : State::idle);
  }

  [[nodiscard]] const Operation* part_in(const Operation& call, int rank) const {
    const auto found = sightings_.find(rank);
    if (found == sightings_.end() || found->second.state) return nullptr;
    for (const Operation& operation : found->second.report.operations) {
      if (is_same_call(call, operation)) return &operation;
    }
    return nullptr;
  }

  // Follows a collective from rank to rank, to the first that is not in it.
  [[nodiscard]] int late_rank(const Operation& call) const {
    int rank = call.peer;
    for (std::size_t hops = 0; hops <= sightings_.size(); ++hops) {
      const Operation* const part = part_in(call, rank);
      if (part == nullptr) return rank;
      rank = part->peer;
    }
    return kNobody;
  }

  void find_awaited(int rank, Waiter& waiter) const {
    const Report& report = report_of(rank);
    for (const Operation* operation : waiter.waits) {
      const int peer = late_rank(*operation);
      // A payload that is under way stands still only if its other end does not poll.
      if (operation->has(Operation::kMoves) && waiters_.contains(peer)) continue;
      if (peer >= 0) waiter.needed.insert(peer);
      if (peer == kAnyRank) add_possible_senders(report, operation->communicator, waiter);
      if (peer < 0 || !operation->has(Operation::kNeedsAll)) continue;
      // A rank names only the first that it waits for, but others may be just as late.
      for (const auto& [other, sighting] : sightings_) {
        if (sighting.state && is_member(report, operation->communicator, other))
          waiter.needed.insert(other);
      }
    }
  }

  void add_possible_senders(const Report& report, CommunicatorId communicator,
                            Waiter& waiter) const {
    std::int64_t unseen = communicator == kWorld ? report.head.size : 0;
    for (const Members& members : report.members) {
      if (members.communicator == communicator) unseen += members.last - members.first + 1;
    }
    waiter.has_hope |= unseen == 0;
    for (const auto& [other, sighting] : sightings_) {
      if (!is_member(report, communicator, other)) continue;
      --unseen;
      if (other != report.head.rank) waiter.possible.insert(other);
    }
    waiter.has_hope |= unseen != 0;
  }

  void group_waiters() {
    std::map<std::tuple<std::string, Ranks, bool>, Diagnosis::Group> alike;
    for (const auto& [rank, waiter] : waiters_) {
      const Report& report = report_of(rank);
      std::string call = name_operation(*waiter.waits.front(), report);
      const auto is_other = [&](const Operation* other) {
        return name_operation(*other, report) != call;
      };
      if (std::ranges::any_of(waiter.waits, is_other)) call += " and other operations";
      const bool takes_any = waiter.needed.empty() && waiter.waits.front()->peer == kAnyRank;
      Diagnosis::Group& group = alike[{call, waiter.needed, takes_any}];
      group.ranks.insert(rank);
      const Ranks& awaited = takes_any ? waiter.possible : waiter.needed;
      group.awaited.insert(awaited.begin(), awaited.end());
    }
    for (auto& [key, group] : alike) {
      const auto& [call, needed, takes_any] = key;
      std::string whom = takes_any ? " for any rank" : "";
      if (!needed.empty()) whom = " for " + name_ranks(needed);
      group.state = State::waiting;
      group.text = sentence(group.ranks, "waits", "wait", concat(whom, " in ", call));
      if (!needed.empty()) calls_[*group.ranks.begin()] = call;
      result_.groups.push_back(std::move(group));
    }
  }

  [[nodiscard]] std::vector<Diagnosis::Group> group_by_state(const Ranks& ranks) const {
    std::map<State, Ranks> alike;
    for (const int rank : ranks) alike[state_of(rank)].insert(rank);
    std::vector<Diagnosis::Group> groups;
    groups.reserve(alike.size());
    for (const auto& [state, members] : alike)
      groups.push_back({members, state, {}, describe_state(state, members)});
    return groups;
  }

  [[nodiscard]] std::string describe_state(State state, const Ranks& ranks) const {
    if (state == State::unseen) return sentence(ranks, "is ", "are ", unseen_);
    if (state == State::unanswering) return sentence(ranks, "does", "do", " not answer");
    if (state == State::running) return sentence(ranks, "is", "are", " making progress");
    if (state == State::idle) return sentence(ranks, "has", "have", " no operation pending");
    Duration least = Duration::max();
    for (const int rank : ranks) least = std::min(least, sightings_.at(rank).silence);
    const std::string silence = " not polled for " + name_time(least);
    return state == State::silent
               ? sentence(ranks, "has", "have", silence)
               : sentence(ranks, "is stopped, and has", "are stopped, and have", silence);
  }

  // The waiters that no rank can release: each needs another of them, or has only those to hope
  // for.
  [[nodiscard]] Ranks deadlocked() const {
    Ranks stuck;
    for (const auto& [rank, waiter] : waiters_) stuck.insert(rank);
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (const auto& [rank, waiter] : waiters_) {
        if (stuck.contains(rank) && !is_stuck(waiter, stuck)) has_changed = stuck.erase(rank) != 0;
      }
    }
    return stuck;
  }

  // A rank with no blocked thread goes on when any one of its operations ends.
  static bool is_stuck(const Waiter& waiter, const Ranks& stuck) {
    const bool blocks = waiter.waits.front()->has(Operation::kBlocks) || waiter.waits.size() == 1;
    if (blocks && shares_a_rank(waiter.needed, stuck)) return true;
    return !waiter.has_hope && !(waiter.needed.empty() && waiter.possible.empty()) &&
           std::ranges::includes(stuck, waiter.needed) &&
           std::ranges::includes(stuck, waiter.possible);
  }

  void find_cycles() {
    const Ranks stuck = deadlocked();
    const auto is_stuck_rank = [&](int rank) { return stuck.contains(rank); };
    Ranks visited;
    for (int rank : stuck) {
      std::vector<int> path;
      while (visited.insert(rank).second) {
        path.push_back(rank);
        const Waiter& waiter = waiters_.at(rank);
        const Ranks& next = shares_a_rank(waiter.needed, stuck) ? waiter.needed : waiter.possible;
        rank = *std::ranges::find_if(next, is_stuck_rank);
      }
      path.erase(path.begin(), std::ranges::find(path, rank));
      if (path.empty()) continue;
      const Ranks cycle{path.begin(), path.end()};
      std::ranges::rotate(path, std::ranges::min_element(path));
      result_.cycles.push_back(std::move(path));
      add_finding(cycle, sentence(cycle, "waits for itself: ", "wait for each other: "), false);
    }
  }

  void find_late_ranks() {
    Ranks late;
    for (const Diagnosis::Group& group : result_.groups) {
      for (const int rank : group.awaited) {
        if (!waiters_.contains(rank)) late.insert(rank);
      }
    }
    std::string cause;
    for (const Diagnosis::Group& group : group_by_state(late)) cause += group.text + "; ";
    if (!late.empty()) add_finding(late, cause, true);

    // A rank may wait for no rank in particular: for a shared lock, for its device, or for a
    // payload.
    Ranks ends;
    for (const auto& [rank, waiter] : waiters_) {
      for (const int other : waiter.needed) {
        const auto found = waiters_.find(other);
        if (found != waiters_.end() && found->second.needed.empty() &&
            !shares_a_rank(found->second.possible, result_.suspects) &&
            !result_.suspects.contains(other))
          ends.insert(other);
      }
    }
    if (!ends.empty()) add_finding(ends, {}, false);
  }

  // Follows `cause` by what the suspects wait for, and by who waits for them, nearest first.
  void add_finding(const Ranks& suspects, const std::string& cause, bool has_named_suspects) {
    result_.suspects.insert(suspects.begin(), suspects.end());
    std::vector<const Diagnosis::Group*> told;
    Ranks reached = suspects;
    const auto tell = [&](auto is_next) {
      const std::size_t before = told.size();
      for (const Diagnosis::Group& group : result_.groups) {
        if (group.state == State::waiting && is_next(group) &&
            std::ranges::count(told, &group) == 0)
          told.push_back(&group);
      }
      for (const auto* group : std::span{told}.subspan(before))
        reached.insert(group->ranks.begin(), group->ranks.end());
      return told.size() != before;
    };
    tell([&](const auto& group) { return shares_a_rank(group.ranks, suspects); });
    while (tell([&](const auto& group) { return shares_a_rank(group.awaited, reached); })) {
    }

    std::vector<std::string> clauses;
    Ranks rest;
    for (const Diagnosis::Group* group : told) {
      const auto call = calls_.find(*group->ranks.begin());
      if (clauses.size() == kMostClauses) {
        rest.insert(group->ranks.begin(), group->ranks.end());
      } else if (has_named_suspects && group->awaited == suspects && call != calls_.end()) {
        clauses.push_back(
            sentence(group->ranks, "waits", "wait",
                     (suspects.size() == 1 ? " for it in " : " for them in ") + call->second));
      } else {
        clauses.push_back(group->text);
      }
    }
    if (!rest.empty()) clauses.push_back(sentence(rest, "waits", "wait", " as well"));
    result_.findings.push_back(cause + joined(clauses, "; "));
  }

  const Sightings& sightings_;
  std::string_view unseen_;
  std::map<int, Waiter> waiters_;
  /// The operation of each group that waits for certain ranks, by the group's first rank.
  std::map<int, std::string> calls_;
  Diagnosis result_;
};

}  // namespace

std::vector<const Operation*> waits_of(const Report& report) {
  std::vector<const Operation*> blocking;
  std::vector<const Operation*> others;
  for (const Operation& operation : report.operations) {
    const bool blocks = operation.has(Operation::kBlocks);
    const bool lasts = (blocks || is_joint(operation)) && operation.waited >= kLongWait;
    if (lasts || !report.has(Report::kHasMoved)) (blocks ? blocking : others).push_back(&operation);
  }
  return blocking.empty() ? others : blocking;
}

bool is_member(const Report& report, CommunicatorId communicator, int rank) {
  return communicator == kWorld || std::ranges::any_of(report.members, [&](const Members& members) {
           return members.communicator == communicator && members.first <= rank &&
                  rank <= members.last;
         });
}

Diagnosis diagnose(const Sightings& sightings, std::string_view unseen) {
  return Analysis{sightings, unseen}.run();
}

}  // namespace halyard::diagnosis
