// The algorithms over messages, for all ranks at once and with no network.

#include "collective/algorithms/schedule.hpp"

#include <bit>
#include <climits>
#include <cstring>
#include <deque>
#include <map>

#include "collective/affine.hpp"
#include "collective/case.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace halyard::collective;
using halyard::kNobody;
using Numbers = std::vector<std::uint64_t>;

constexpr Thresholds kSmall{.ring_share = SIZE_MAX, .tree_block = SIZE_MAX};
constexpr Thresholds kLarge{.ring_share = 0, .tree_block = 0};
constexpr Thresholds kHalving{.ring_share = SIZE_MAX, .halves_short_parts = true};
constexpr Thresholds kDirectSmall{.most_direct = INT_MAX, .most_repeated = SIZE_MAX};
constexpr Thresholds kDirectLarge{.most_direct = INT_MAX, .most_repeated = 0};

/// A message moves only when both its send and its receive have started, as under rendezvous. So a
/// schedule that counts on buffering deadlocks, and one that reuses memory too soon goes wrong.
class Simulation {
 public:
  explicit Simulation(const Case& given)
      : case_{given}, ranks_(static_cast<std::size_t>(given.ranks)) {
    for (int number = 0; Rank& rank : ranks_) {
      const bool is_root = number == given.root();
      rank.input.resize(given.divides_input() && (is_root || given.pattern != Pattern::scatter)
                            ? given.all()
                            : given.count);
      rank.output.resize(given.divides_output() && (is_root || given.pattern != Pattern::gather)
                             ? given.all()
                             : given.count);
      for (std::size_t i = 0; i < rank.input.size(); ++i) rank.input[i] = operand(number, i);
      if (given.pattern == Pattern::broadcast) rank.output = rank.input;
      rank.call = given.call_of(number, reduction_);
      rank.call.input = halyard::ConstView{rank.input}.as_span().data();
      rank.call.output = halyard::MutableView{rank.output}.as_span().data();
      rank.schedule.plan(rank.call, given.thresholds);
      rank.scratch.resize(rank.schedule.scratch_bytes / kElement);
      ready_.push_back(number++);
    }
    for (; !ready_.empty(); ready_.pop_front()) run(ready_.front());
  }

  [[nodiscard]] bool all_finished() const {
    return waiting_.empty() && std::ranges::all_of(ranks_, [](const Rank& rank) {
             return rank.next == rank.schedule.steps.size();
           });
  }

  [[nodiscard]] bool all_right() const {
    Numbers prefix;  // The reduction over the ranks below the current one.
    const Numbers whole = case_.pattern >= Pattern::reduce ? fold(case_.ranks) : Numbers{};
    for (int number = 0; const Rank& rank : ranks_) {
      const Numbers lower = prefix;
      if (case_.pattern >= Pattern::scan) prefix = extend(prefix, number);
      for (std::size_t i = 0; i < rank.output.size(); ++i) {
        const auto wanted =
            expected(number, i, whole, case_.pattern == Pattern::scan ? prefix : lower);
        if (wanted && rank.output[i] != *wanted) return false;
      }
      ++number;
    }
    return true;
  }

  /// For a barrier: whether each rank has heard, at first or second hand, of every other.
  [[nodiscard]] bool all_heard_of_all() const {
    return std::ranges::all_of(ranks_, [&](const Rank& rank) {
      return case_.thresholds.most_direct == 0 ? rank.heard_of >= case_.ranks
                                               : rank.heard_directly == case_.ranks - 1;
    });
  }

  std::size_t messages = 0;

 private:
  struct Rank {
    Numbers input;
    Numbers output;
    Numbers scratch;
    Call call;
    Schedule schedule;
    std::size_t next = 0;
    int unfinished = 0;
    /// The ranks just below this one, with itself, that it knows to have started.
    int heard_of = 1;
    int heard_directly = 0;
  };

  struct Started {
    const Step* step;
    int heard_of;
  };

  static std::uint64_t operand(int rank, std::size_t index) {
    return scramble(static_cast<std::uint64_t>(rank), index);
  }

  [[nodiscard]] Numbers extend(Numbers prefix, int rank) const {
    if (rank == 0) return ranks_.front().input;
    for (std::size_t i = 0; i < prefix.size(); ++i) {
      prefix[i] =
          case_.ordered ? compose(prefix[i], operand(rank, i)) : prefix[i] + operand(rank, i);
    }
    return prefix;
  }

  [[nodiscard]] Numbers fold(int end) const {
    Numbers result;
    for (int rank = 0; rank < end; ++rank) result = extend(std::move(result), rank);
    return result;
  }

  [[nodiscard]] std::optional<std::uint64_t> expected(int rank, std::size_t i, const Numbers& whole,
                                                      const Numbers& prefix) const {
    const std::size_t own = static_cast<std::size_t>(rank) * case_.count;
    const auto part = static_cast<int>(i / case_.count);
    const bool only_root = case_.pattern == Pattern::gather || case_.pattern == Pattern::reduce;
    if (only_root && rank != case_.root()) return std::nullopt;
    switch (case_.pattern) {
      case Pattern::broadcast:
        return operand(case_.root(), i);
      case Pattern::gather:
      case Pattern::allgather:
        return operand(part, i % case_.count);
      case Pattern::scatter:
        return operand(case_.root(), own + i);
      case Pattern::alltoall:
        return operand(part, own + (i % case_.count));
      case Pattern::permute:
        return operand((rank + case_.ranks - 1) % case_.ranks, i);
      case Pattern::reduce:
      case Pattern::allreduce:
        return whole[i];
      case Pattern::reduce_scatter:
        return whole[own + i];
      default:
        return prefix.empty() ? 0 : prefix[i];
    }
  }

  Rank& at(int rank) { return ranks_[static_cast<std::size_t>(rank)]; }

  std::byte* address(int number, Place place, std::size_t bytes) {
    Rank& rank = at(number);
    Numbers& rest = place.in == Place::In::output ? rank.output : rank.scratch;
    const auto buffer =
        halyard::MutableView{place.in == Place::In::input ? rank.input : rest}.as_span();
    if (place.offset + bytes > buffer.size()) FAIL("rank " << number << " leaves its buffer");
    return buffer.data() + place.offset;
  }

  void move(int target, Place to, int source, Place from, std::size_t bytes) {
    if (to.in == Place::In::input) FAIL("rank " << target << " writes its input");
    if (bytes != 0) std::memcpy(address(target, to, bytes), address(source, from, bytes), bytes);
  }

  void run(int number) {
    Rank& rank = at(number);
    for (; rank.next < rank.schedule.steps.size(); ++rank.next) {
      const Step& step = rank.schedule.steps[rank.next];
      if (step.kind == Step::Kind::wait && rank.unfinished != 0) return;
      if (step.kind == Step::Kind::send || step.kind == Step::Kind::receive) start(number, step);
      if (step.kind == Step::Kind::copy) move(number, step.to, number, step.from, step.bytes);
      if (step.kind != Step::Kind::reduce) continue;
      rank.call.reducer(address(number, step.to, step.bytes),
                        address(number, step.from, step.bytes),
                        address(number, step.right, step.bytes), step.bytes);
    }
  }

  void start(int number, const Step& step) {
    const bool sends = step.kind == Step::Kind::send;
    const int source = sends ? number : step.peer;
    const int target = sends ? step.peer : number;
    const Started own{&step, at(number).heard_of};
    const auto other = waiting_.lower_bound({source, target});
    if (other == waiting_.end() || other->first != std::pair{source, target} ||
        other->second.step->kind == step.kind) {
      waiting_.emplace(std::pair{source, target}, own);
      ++at(number).unfinished;
      return;
    }
    const Started send = sends ? own : other->second;
    const Started receive = sends ? other->second : own;
    waiting_.erase(other);
    if (send.step->bytes != receive.step->bytes) FAIL("the sizes from " << source << " differ");
    move(target, receive.step->to, source, send.step->from, send.step->bytes);
    ++at(target).heard_directly;
    const int distance = (target - source + case_.ranks) % case_.ranks;
    if (distance <= at(target).heard_of) {
      at(target).heard_of = std::max(at(target).heard_of, distance + send.heard_of);
    }
    ++messages;
    if (--at(step.peer).unfinished == 0) ready_.push_back(step.peer);
  }

  Case case_;
  halyard::Reduction reduction_ = reduction_for(case_.ordered);
  std::vector<Rank> ranks_;
  std::deque<int> ready_;
  std::multimap<std::pair<int, int>, Started> waiting_;
};

std::optional<std::size_t> expected_direct_messages(const Case& given) {
  const auto n = static_cast<std::size_t>(given.ranks);
  const bool splits = given.thresholds.most_repeated == 0 && n > 2;
  switch (given.pattern) {
    case Pattern::broadcast:
    case Pattern::reduce:
      return splits && !given.ordered ? (n - 1) * (n - 1) : n - 1;
    case Pattern::allreduce:
      return (splits ? 2 : 1) * n * (n - 1);
    case Pattern::barrier:
    case Pattern::allgather:
    case Pattern::reduce_scatter:
      return n * (n - 1);
    default:
      return std::nullopt;
  }
}

// What each algorithm should send in all, from its description and not from its steps.
std::size_t expected_messages(const Case& given) {
  const auto n = static_cast<std::size_t>(given.ranks);
  const bool large = given.thresholds.ring_share == 0;
  const bool by_ring = large && !given.ordered;
  const std::size_t rounds = std::bit_width(n - 1);
  const std::size_t all_pairs = n * (n - 1);
  const auto of_scan = [](std::size_t ranks) {
    const std::size_t doublings = ranks == 0 ? 0 : std::bit_width(ranks - 1);
    return (ranks * doublings) - ((std::size_t{1} << doublings) - 1);
  };
  const std::size_t players = std::bit_floor(n);
  switch (given.pattern) {
    case Pattern::barrier:
      return n * rounds;
    case Pattern::broadcast:
      return large ? (n - 1) * (n - 1) : n - 1;
    case Pattern::allgather:
      return large ? all_pairs : n * rounds;
    case Pattern::alltoall:
      return all_pairs;
    case Pattern::permute:
      return n == 1 ? 0 : n;
    case Pattern::reduce:
      return (by_ring && n > 2 ? all_pairs : 0) + n - 1 +
             (given.ordered && given.root() != 0 ? 1 : 0);
    case Pattern::allreduce:
      return by_ring ? 2 * all_pairs
                     : (players * (std::bit_width(players) - 1)) + (2 * (n - players));
    case Pattern::reduce_scatter:
      if (given.thresholds.halves_short_parts && !given.ordered) return n * rounds;
      return by_ring || (n <= 3 && !given.ordered) ? all_pairs : 2 * (n - 1);
    case Pattern::scan:
      return of_scan(n);
    case Pattern::exscan:
      return n - 1 + of_scan(n - 1);
    default:
      return n - 1;
  }
}

void simulate(const Case& given) {
  CAPTURE(static_cast<int>(given.pattern), given.ranks, given.count, given.ordered,
          given.thresholds.ring_share);
  const Simulation simulation{given};
  REQUIRE(simulation.all_finished());
  REQUIRE(
      (given.pattern == Pattern::barrier ? simulation.all_heard_of_all() : simulation.all_right()));
  const auto direct =
      given.thresholds.most_direct != 0 ? expected_direct_messages(given) : std::nullopt;
  REQUIRE(simulation.messages == direct.value_or(expected_messages(given)));
}

template <class Action>
void for_each_case(int ranks, std::size_t count, const Thresholds& thresholds, Action action) {
  for (int number = 0; number <= static_cast<int>(Pattern::exscan); ++number) {
    const auto pattern = static_cast<Pattern>(number);
    action(Case{pattern, ranks, count, thresholds});
    if (pattern >= Pattern::reduce) action(Case{pattern, ranks, count, thresholds, true});
  }
}

TEST_CASE("Every schedule gives the right result with the right number of messages") {
  for (int ranks = 1; ranks <= 34; ++ranks) {
    for (const Thresholds& thresholds : {kSmall, kLarge}) {
      for_each_case(ranks, 1, thresholds, simulate);
      for_each_case(ranks, static_cast<std::size_t>(ranks) + 3, thresholds, simulate);
    }
  }
  for_each_case(129, 2, kLarge, simulate);
}

TEST_CASE("The direct schedules give the right result with the right number of messages") {
  for (int ranks = 1; ranks <= 9; ++ranks) {
    for (const Thresholds& thresholds : {kDirectSmall, kDirectLarge}) {
      for (const std::size_t count : {1, 13}) for_each_case(ranks, count, thresholds, simulate);
    }
  }
}

TEST_CASE("A reduce_scatter by halving gives the right result with one message in each round") {
  for (int ranks = 1; ranks <= 34; ++ranks) {
    for (const bool ordered : {false, true})
      simulate({Pattern::reduce_scatter, ranks, 3, kHalving, ordered});
  }
  simulate({Pattern::reduce_scatter, 1250, 1, kHalving});
}

TEST_CASE("The schedules for small data are right on up to 4096 ranks") {
  const int ranks = GENERATE(1000, 4095, 4096);
  for_each_case(ranks, 1, kSmall, [](const Case& given) {
    if (given.pattern != Pattern::alltoall) simulate(given);
  });
}

TEST_CASE("The schedules between all pairs pair up on 4096 ranks") {
  // With 16 million messages each, only the two ends of some pairs are compared.
  for_each_case(4096, 4099, kLarge, [](const Case& given) {
    CAPTURE(static_cast<int>(given.pattern), given.ordered);
    const halyard::Reduction reduction = reduction_for(given.ordered);
    const auto sizes = [&](int rank, Step::Kind kind, int peer) {
      Schedule schedule;
      schedule.plan(given.call_of(rank, reduction), kLarge);
      std::vector<std::size_t> found;
      for (const Step& step : schedule.steps) {
        if (step.kind == kind && (peer == kNobody || step.peer == peer))
          found.push_back(step.bytes);
      }
      return found;
    };
    for (const int source : {0, given.root(), 4095}) {
      for (const int target : {(source + 1) % 4096, given.root() + 1, 2048}) {
        REQUIRE(sizes(source, Step::Kind::send, target) ==
                sizes(target, Step::Kind::receive, source));
      }
    }
    // In these every rank sends as many as any other.
    if (given.pattern == Pattern::alltoall || given.pattern == Pattern::allgather ||
        (!given.ordered &&
         (given.pattern == Pattern::allreduce || given.pattern == Pattern::reduce_scatter))) {
      REQUIRE(4096 * sizes(7, Step::Kind::send, kNobody).size() == expected_messages(given));
    }
  });
}

}  // namespace
}  // namespace test
