// How a collective across hosts is cut into slices and shares, with no network.

#include "collective/across_hosts/slicing.hpp"

#include <algorithm>
#include <numeric>

#include "collective/affine.hpp"
#include "collective/case.hpp"
#include "collective/host_shapes.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace halyard::collective;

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
