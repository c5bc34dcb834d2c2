// Every collective against a scalar reference.

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "collective/affine.hpp"
#include "collective/host_shapes.hpp"
#include "collective/many_hosts.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using Numbers = std::vector<std::uint64_t>;
using Counts = std::vector<std::size_t>;

constexpr std::uint64_t kUntouched = 0x5555'5555'5555'5555;

/// One size, root and way of calling. Element `i` of rank `r`'s input is `scramble(r, i)`.
class Round {
 public:
  Round(halyard::Communicator& world, std::size_t count, int number)
      : world_{world},
        rank_{world.rank()},
        size_{world.size()},
        count_{count},
        root_{number % size_},
        in_place_{number % 2 == 1},
        ordered_{number % 4 >= 2},
        reduction_{reduction_for(ordered_)} {}

  void check_all() {
    world_.barrier();
    broadcast();
    permute();
    reductions();
    scans();
    for (const bool uneven : {false, true}) {
      uneven_ = uneven;
      gather(false);
      gather(true);
      scatter();
      alltoall();
      reduce_scatter();
    }
  }

  void check_whole_buffers() {
    broadcast();
    reductions();
  }

  void check_two_levels() {
    world_.barrier();
    check_whole_buffers();
    gather(true);
    alltoall();
    reduce_scatter();
  }

 private:
  struct Division {
    Counts counts;
    Counts offsets;
    std::size_t total = 0;

    [[nodiscard]] halyard::Parts parts() const { return {counts, offsets}; }
    [[nodiscard]] std::size_t offset(int rank) const {
      return offsets[static_cast<std::size_t>(rank)];
    }
    [[nodiscard]] std::size_t count(int rank) const {
      return counts[static_cast<std::size_t>(rank)];
    }
    [[nodiscard]] std::span<std::uint64_t> part(Numbers& all, int rank) const {
      return std::span{all}.subspan(offset(rank), count(rank));
    }
  };

  // Uneven parts are of all sizes down to none, and lie backwards with gaps unless `packed`.
  [[nodiscard]] Division divide(int other = 0, bool packed = false) const {
    Division division{Counts(static_cast<std::size_t>(size_)),
                      Counts(static_cast<std::size_t>(size_))};
    const bool scattered = uneven_ && !packed;
    for (int i = 0; i < size_; ++i) {
      const auto rank = static_cast<std::size_t>(scattered ? size_ - 1 - i : i);
      const std::size_t thirds = 3 - ((rank + static_cast<std::size_t>(other + root_)) % 4);
      division.counts[rank] = uneven_ ? count_ * thirds / 3 : count_;
      division.offsets[rank] = division.total;
      division.total += division.counts[rank] + (scattered ? 1 : 0);
    }
    return division;
  }

  static void fill(std::span<std::uint64_t> numbers, int rank, std::size_t first = 0) {
    std::uint64_t* data = numbers.data();
    for (std::size_t i = 0, size = numbers.size(); i < size; ++i) {
      data[i] = scramble(static_cast<std::uint64_t>(rank), first + i);
    }
  }

  static Numbers input_of(int rank, std::size_t count, std::size_t first = 0) {
    Numbers numbers(count);
    fill(numbers, rank, first);
    return numbers;
  }

  [[nodiscard]] Numbers reference(int end, std::size_t count, std::size_t first = 0) const {
    Numbers numbers(count);
    std::uint64_t* data = numbers.data();
    for (std::size_t i = 0; i < count; ++i) data[i] = reduced(ordered_, end, first + i);
    return numbers;
  }

  void expect_equal(std::span<const std::uint64_t> got, const Numbers& expected,
                    const std::string& what) const {
    if (std::ranges::equal(got, expected)) return;
    throw std::logic_error{what + (uneven_ ? "v" : "") + " is wrong for " + std::to_string(count_) +
                           " elements, root " + std::to_string(root_) +
                           (in_place_ ? ", in place" : "") + (ordered_ ? ", ordered" : "")};
  }

  /// For a collective whose input and output have one size. `expected` is null for no output.
  template <class Call>
  void whole(const char* what, const std::optional<Numbers>& expected, Call call) {
    Numbers input = input_of(rank_, count_);
    Numbers output(count_, kUntouched);
    Numbers& result = in_place_ ? input : output;
    const Numbers before = result;
    call(input, result);
    expect_equal(result, expected.value_or(before), what);
    if (!in_place_) expect_equal(input, input_of(rank_, count_), "the input");
  }

  void broadcast() {
    Numbers data = input_of(rank_, count_);
    world_.broadcast(data, root_);
    expect_equal(data, input_of(root_, count_), "broadcast");
  }

  // A cycle that is cut at the root, and so leaves one rank with zeros; or one that is whole.
  void permute() {
    std::vector<halyard::Route> routes;
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != root_ || ordered_) routes.push_back({rank, (rank + 1) % size_});
    }
    const int source = (rank_ + size_ - 1) % size_;
    whole("permute", source != root_ || ordered_ ? input_of(source, count_) : Numbers(count_),
          [&](auto& input, auto& output) { world_.permute(input, output, routes); });
  }

  void reductions() {
    const Numbers all = reference(size_, count_);
    whole("reduce", rank_ == root_ ? std::optional{all} : std::nullopt,
          [&](auto& input, auto& output) { world_.reduce(input, output, reduction_, root_); });
    whole("allreduce", all,
          [&](auto& input, auto& output) { world_.allreduce(input, output, reduction_); });
  }

  void scans() {
    whole("scan", reference(rank_ + 1, count_),
          [&](auto& input, auto& output) { world_.scan(input, output, reduction_); });
    whole("exscan", rank_ != 0 ? std::optional{reference(rank_, count_)} : std::nullopt,
          [&](auto& input, auto& output) { world_.exscan(input, output, reduction_); });
  }

  void gather(bool to_all) {
    const Division division = divide();
    const bool has_output = to_all || rank_ == root_;
    Numbers output(has_output ? division.total : 0, kUntouched);
    Numbers expected = output;
    for (int rank = 0; has_output && rank < size_; ++rank)
      fill(division.part(expected, rank), rank);
    Numbers separate(division.count(rank_));
    const auto input = in_place_ && has_output ? division.part(output, rank_) : separate;
    fill(input, rank_);
    if (to_all) {
      uneven_ ? world_.allgatherv(input, output, division.parts())
              : world_.allgather(input, output);
    } else if (uneven_) {
      world_.gatherv(input, output, has_output ? division.parts() : halyard::Parts{}, root_);
    } else {
      world_.gather(input, output, root_);
    }
    expect_equal(output, expected, to_all ? "allgather" : "gather");
  }

  void scatter() {
    const Division division = divide();
    Numbers input = input_of(rank_, rank_ == root_ ? division.total : 0);
    Numbers separate(division.count(rank_), kUntouched);
    const auto output = in_place_ && rank_ == root_ ? division.part(input, rank_) : separate;
    if (uneven_) {
      world_.scatterv(input, rank_ == root_ ? division.parts() : halyard::Parts{}, output, root_);
    } else {
      world_.scatter(input, output, root_);
    }
    expect_equal(output, input_of(root_, output.size(), division.offset(rank_)), "scatter");
  }

  void alltoall() {
    const Division division = divide(rank_);
    Numbers input = input_of(rank_, division.total);
    Numbers separate(division.total, kUntouched);
    Numbers& output = in_place_ ? input : separate;
    Numbers expected = output;
    for (int rank = 0; rank < size_; ++rank) {
      fill(division.part(expected, rank), rank, divide(rank).offset(rank_));
    }
    if (uneven_) {
      world_.alltoallv(input, division.parts(), output, division.parts());
    } else {
      world_.alltoall(input, output);
    }
    expect_equal(output, expected, "alltoall");
  }

  void reduce_scatter() {
    const Division division = divide(0, true);
    Numbers input = input_of(rank_, division.total);
    Numbers separate(division.count(rank_), kUntouched);
    const auto output = in_place_ ? division.part(input, rank_) : separate;
    if (uneven_) {
      world_.reduce_scatterv(input, division.counts, output, reduction_);
    } else {
      world_.reduce_scatter(input, output, reduction_);
    }
    expect_equal(output, reference(size_, output.size(), division.offset(rank_)), "reduce_scatter");
  }

  halyard::Communicator& world_;
  int rank_;
  int size_;
  std::size_t count_;
  int root_;
  bool in_place_;
  bool ordered_;
  bool uneven_ = false;
  halyard::Reduction reduction_;
};

// In elements of 8 bytes, on both sides of each size at which an algorithm or a path changes.
std::set<std::size_t> boundary_counts(std::size_t ranks) {
  const std::size_t others = std::max<std::size_t>(1, ranks - 1);
  std::set<std::size_t> counts{0, 1};
  for (const std::size_t bytes : {80UL, 80 / others, 1024UL, 4096UL, 8192UL, 8192 / others, 16384UL,
                                  32768 / ranks, 16384 * ranks}) {
    counts.insert({(bytes / 8) - 1, bytes / 8, (bytes / 8) + 1});
  }
  // Round the shared ring, past one advance, and by rendezvous on TCP.
  if (!kSanitized || ranks <= 2) counts.insert(70'001);
  return counts;
}

void check_all_collectives(Rank& self) {
  int number = 0;
  for (const std::size_t count : boundary_counts(static_cast<std::size_t>(self.size))) {
    // Under a sanitizer, each size gets only one of the four ways.
    for (int way = 0; way < (kSanitized ? 1 : 4); ++way) {
      Round{self.world, count, number++}.check_all();
    }
  }
}

void check_outputs_that_bypass_the_caches(Rank& self) {
  for (int way = 0; way < 2; ++way) Round{self.world, (1 << 20) + 1, way}.check_all();
}

void check_small_collectives(Rank& self) {
  int number = 0;
  for (const std::size_t count : {0, 1, 11, 256, 257}) {
    for (int way = 0; way < 4; ++way) Round{self.world, count, number++}.check_all();
  }
}

void check_on_every_size(Layout layout) {
  for (const int ranks : {1, 2, 3, 4, 5, 8}) {
    CAPTURE(ranks);
    CHECK(Job{layout, ranks, check_all_collectives}.succeeded());
  }
}

TEST_CASE("Every collective matches the reference in shared memory") {
  check_on_every_size(Layout::shared_memory);
  CHECK(Job{Layout::shared_memory, 2, check_outputs_that_bypass_the_caches}.succeeded());
}

TEST_CASE("Every collective matches the reference where ranks reduce in groups") {
  // The last group has a single rank, and then several.
  CHECK(Job{Layout::shared_memory, GENERATE(21, 18), check_small_collectives}.succeeded());
}

TEST_CASE("Every collective matches the reference by messages in shared memory") {
  check_on_every_size(Layout::messages);
}

TEST_CASE("Every collective matches the reference over TCP") { check_on_every_size(Layout::tcp); }

TEST_CASE("Every collective matches the reference on two hosts") {
  REQUIRE_HOSTS();
  check_on_every_size(Layout::two_hosts);
}

void check_on_many_hosts(Rank& self) {
  ManyHosts job{self, kHostLayouts.at(self.argument)};
  // Without the first rank and backwards, so that the hosts' sizes and order change.
  halyard::Communicator part = job.world.split(self.rank == 0 ? halyard::no_color : 0, -self.rank);
  const std::size_t in_shares = (8192 / self.size) + 1;
  int number = 0;
  for (halyard::Communicator* group : {&job.world, &part}) {
    if (group == &part && self.rank == 0) break;
    for (const std::size_t count : {0UL, 1UL, 128UL, in_shares, 8191UL, 8195UL}) {
      for (const int in_place : {0, 1}) Round{*group, count, number + in_place}.check_two_levels();
      number += 4;
    }
    // More slices than tracks.
    const std::size_t sliced = count_of_many_slices(kHostLayouts.at(self.argument));
    for (const int way : {4, 1}) Round{*group, sliced, way}.check_whole_buffers();
    Round{*group, sliced / self.size, 1}.check_two_levels();
    Round{*group, 2049, 3}.check_all();
  }
  job.world.barrier();
}

TEST_CASE("Every collective in two levels matches the reference on hosts of any shape") {
  REQUIRE_HOSTS();
  const int layout = GENERATE(0, 1, 2, 3, 4, 5);
  const std::string_view hosts = kHostLayouts.at(layout);
  if (kSanitized && hosts.size() > 6) return;  // The reference takes minutes for more ranks.
  CAPTURE(hosts);
  CHECK(
      job_without_devices(static_cast<int>(hosts.size()), check_on_many_hosts, layout).succeeded());
}

}  // namespace
}  // namespace test
