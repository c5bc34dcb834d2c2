// The algorithms over messages and the slices across hosts, for all ranks and with no network.

#include "collective/algorithms/schedule.hpp"

#include <bit>
#include <climits>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include "collective/across_hosts/slicing.hpp"
#include "collective/affine.hpp"
#include "collective/host_shapes.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace halyard::collective;
using halyard::kNobody;
using Numbers = std::vector<std::uint64_t>;

constexpr std::size_t kElement = sizeof(std::uint64_t);
constexpr Thresholds kSmall{.ring_share = SIZE_MAX, .tree_block = SIZE_MAX};
constexpr Thresholds kLarge{.ring_share = 0, .tree_block = 0};
constexpr Thresholds kHalving{.ring_share = SIZE_MAX, .halves_short_parts = true};
constexpr Thresholds kDirectSmall{.most_direct = INT_MAX, .most_repeated = SIZE_MAX};
constexpr Thresholds kDirectLarge{.most_direct = INT_MAX, .most_repeated = 0};

struct Case {
  Pattern pattern;
  int ranks;
  std::size_t count;
  Thresholds thresholds;
  bool ordered = false;

  [[nodiscard]] int root() const { return ranks / 3; }
  [[nodiscard]] bool divides_input() const {
    return pattern == Pattern::scatter || pattern == Pattern::alltoall ||
           pattern == Pattern::reduce_scatter;
  }
  [[nodiscard]] bool divides_output() const {
    return pattern == Pattern::gather || pattern == Pattern::allgather ||
           pattern == Pattern::alltoall;
  }
  [[nodiscard]] std::size_t all() const { return count * static_cast<std::size_t>(ranks); }

  /// With no buffers.
  [[nodiscard]] Call call_of(int rank, const halyard::Reduction& reduction) const {
    const Partition parts = Partition::even(count * kElement, all() * kElement);
    return {.pattern = pattern,
            .rank = rank,
            .size = ranks,
            .root = root(),
            .target = (rank + 1) % ranks,
            .source = (rank + ranks - 1) % ranks,
            .bytes = count * kElement,
            .inputs = parts,
            .outputs = parts,
            .reducer = {reduction, halyard::element_type_of<std::uint64_t>}};
  }
};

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

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = kKiB * kKiB;

HostLayout even_hosts(int hosts, int each) {
  std::vector<std::vector<int>> ranks(hosts, std::vector<int>(each));
  for (int host = 0; host < hosts; ++host)
    std::iota(ranks[host].begin(), ranks[host].end(), host * each);
  return HostLayout{std::move(ranks)};
}

HostLayout lettered_hosts(std::string_view letters) {
  std::vector<std::vector<int>> ranks(std::ranges::max(letters) - 'a' + 1);
  for (int rank = 0; const char letter : letters) ranks[letter - 'a'].push_back(rank++);
  return HostLayout{std::move(ranks)};
}

/// `bytes` are those of a block, or of a buffer that has no blocks.
std::optional<Slicing> slicing_of(Pattern pattern, std::size_t bytes, const HostLayout& layout,
                                  bool may_have_devices = false) {
  int ranks = layout.size_of(0);
  for (int host = 1; host < layout.hosts(); ++host) ranks += layout.size_of(host);
  const halyard::Reduction sum = reduction_for(false);
  const Case given{pattern, ranks, bytes / kElement, {}};
  return Slicing::of(given.call_of(0, sum), layout, may_have_devices);
}

/// For a call that must go in two levels.
Slicing slices_of(Pattern pattern, std::size_t bytes, const HostLayout& layout,
                  bool may_have_devices = false) {
  const std::optional<Slicing> slicing = slicing_of(pattern, bytes, layout, may_have_devices);
  REQUIRE(slicing.has_value());
  return slicing.value_or(Slicing{});
}

/// The sizes of what a carrier sends for one slice, of which its host has `bytes` in its share.
std::vector<std::size_t> sent_by_carrier(Pattern pattern, std::size_t bytes, int hosts,
                                         const Slicing& slicing) {
  const halyard::Reduction sum = reduction_for(false);
  Schedule schedule;
  schedule.plan(Case{pattern, hosts, bytes / kElement, {}}.call_of(0, sum),
                slicing.between_hosts());
  std::vector<std::size_t> sizes;
  for (const Step& step : schedule.steps) {
    if (step.kind == Step::Kind::send) sizes.push_back(step.bytes);
  }
  return sizes;
}

TEST_CASE("Long blocks of very many ranks go whole from rank to rank") {
  for (const Pattern pattern : {Pattern::allgather, Pattern::reduce_scatter}) {
    CHECK(!slicing_of(pattern, 100'000, even_hosts(1250, 8)));
    CHECK(!slicing_of(pattern, 100'000, even_hosts(1250, 8), true));
    CHECK(!slicing_of(pattern, kMiB, even_hosts(17, 8)));
    CHECK(slices_of(pattern, kMiB, even_hosts(16, 8)).slice_bytes == 32 * kKiB);
    CHECK(slices_of(pattern, kMiB, even_hosts(128, 8), true).slice_bytes == 32 * kKiB);
  }
}

TEST_CASE("Short blocks of very many ranks take few messages, and no more bytes than a ring") {
  for (const Pattern pattern : {Pattern::allgather, Pattern::reduce_scatter}) {
    const Slicing slicing = slices_of(pattern, 16 * kKiB, even_hosts(1250, 8));
    CHECK(slicing.slices == 40);
    const auto sizes = sent_by_carrier(pattern, slicing.slice_bytes, 1250, slicing);
    CHECK(sizes.size() == 11);
    CHECK(std::reduce(sizes.begin(), sizes.end()) == 1249 * slicing.slice_bytes);
  }
}

TEST_CASE("With hosts of any number, a huge reduction has long messages and short slices") {
  for (const int hosts : {4, 32, 128, 1250}) {
    CAPTURE(hosts);
    const std::size_t share = 256 * kKiB * hosts;
    for (const Pattern pattern : {Pattern::allreduce, Pattern::reduce}) {
      const Slicing slicing = slices_of(pattern, 64 * share * 8, even_hosts(hosts, 8));
      CHECK(slicing.slices == 64);
      CHECK(slicing.slice_bytes == share * 8);
      CHECK(std::ranges::min(sent_by_carrier(pattern, share, hosts, slicing)) >= 256 * kKiB);
      // A shorter call keeps its sixteen slices, so those under way are a quarter of it.
      CHECK(slices_of(pattern, 4 * share * 8, even_hosts(hosts, 8)).slices == 16);
    }
  }
}

TEST_CASE("Where all ranks see a GPU, a call still has many slices, and a share 1 to 8 MiB") {
  const HostLayout layout = even_hosts(2, 8);
  CHECK(slices_of(Pattern::allreduce, 8 * kMiB, layout, true).slices == 1);
  CHECK(slices_of(Pattern::allreduce, 64 * kMiB, layout, true).slices == 8);
  CHECK(slices_of(Pattern::allreduce, 512 * kMiB, layout, true).slices == 16);
  CHECK(slices_of(Pattern::allreduce, 4096 * kMiB, layout, true).slice_bytes == 64 * kMiB);
  CHECK(slices_of(Pattern::allgather, 4 * kMiB, layout, true).slices == 16);
  CHECK(slices_of(Pattern::allgather, 16 * kMiB, even_hosts(2, 2), true).slices == 16);
  CHECK(slices_of(Pattern::allgather, 256 * kMiB, layout, true).slice_bytes * 16 == 32 * kMiB);
}

TEST_CASE("An alltoall has slices of up to 4 MiB, while it saves messages") {
  CHECK(slices_of(Pattern::alltoall, kKiB, even_hosts(512, 8)).slices == 1);
  const Slicing slicing = slices_of(Pattern::alltoall, kKiB, even_hosts(1250, 8));
  CHECK(slicing.slices == 3);
  CHECK(slicing.slice_bytes == 342);
  CHECK(slicing.slice({.bytes = kKiB}, 2).size == 340);
  CHECK(slices_of(Pattern::alltoall, 8, even_hosts(5000, 2)).slices == 1);
  CHECK(!slicing_of(Pattern::alltoall, kKiB, even_hosts(5000, 2)));
}

TEST_CASE("The jobs that test the reuse of tracks have more slices than tracks") {
  // `ranks` divides the count into blocks.
  const auto check = [](std::string_view hosts, std::size_t count, std::size_t ranks,
                        bool may_have_devices) {
    CAPTURE(hosts);
    const auto slices = [&](Pattern pattern, std::size_t elements) {
      return slices_of(pattern, elements * kElement, lettered_hosts(hosts), may_have_devices)
          .slices;
    };
    CHECK(slices(Pattern::allreduce, count) > Slicing::kMostUnderWay);
    CHECK(slices(Pattern::allgather, count / ranks) > Slicing::kMostUnderWay);
  };
  for (const std::string_view hosts : kHostLayouts) {
    check(hosts, count_of_many_slices(hosts), hosts.size(), false);
    check(hosts.substr(1), count_of_many_slices(hosts), hosts.size(), false);
  }
  for (const std::string_view hosts : {"aba", "aabb", "ababa"})
    check(hosts, kCountOfManySlicesWithDevices, hosts.size(), true);
}

}  // namespace
}  // namespace test
