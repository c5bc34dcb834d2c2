// What holds on every path. The tests of host memory and those of devices both have these.

#include <algorithm>
#include <random>

#include "transfer/owner.hpp"

namespace test {
namespace {

// D1
TEST_CASE("A completed write has wholly landed", "[any path]") {
  EACH_WAY(way);
  Owned owned{way};
  const std::array sources{owned.local(pattern(kRegionSize, 0)),
                           owned.local(pattern(kRegionSize, 1))};
  const std::size_t rounds = kSanitized || is_on_rdma() ? 20 : 400;
  for (std::size_t round = 0; round < rounds; ++round) {
    if (round % 4 < 2) {
      owned.remote.write(0, sources.at(round % 2));
    } else {
      owned.remote.async_write(0, sources.at(round % 2), must_succeed);
      owned.run();
    }
    REQUIRE(owned.holds(kRegionSize, round % 2));
  }
  const halyard::Counters counters = owned.peer.counters();
  CHECK(counters.bytes_sent == rounds * kRegionSize);
  CHECK((way.path != TransferPath::mapped || counters.bytes_mapped == counters.bytes_sent));
  CHECK((counters.bytes_direct != 0) ==
        (way.path == TransferPath::direct && way.kind == MemoryKind::device));
  owned.ask("quit");
  CHECK(owned.child.succeeded());
}

TEST_CASE("Batches in any order are read and written and their notification comes last",
          "[any path]") {
  EACH_WAY(way);
  Owned owned{way};
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const unsigned largest : {900U, 200'000U}) {
    const Data data = pattern(kRegionSize, largest);
    const Buffer from = owned.local(data);
    Buffer to = owned.local(Data(kRegionSize));
    std::vector<halyard::WriteBlock> writes;
    for (std::size_t at = 0; at < kRegionSize; at += writes.back().data.size()) {
      writes.push_back({at, from.subview(at, random() % largest)});
    }
    std::ranges::shuffle(std::span{writes}.subspan(writes.size() / 4), random);
    const std::string notice = std::to_string(kRegionSize) + ' ' + std::to_string(largest);
    owned.child.tell("notified");
    owned.remote.write_batch(writes, {.notify = {{7, notice}}});
    CHECK(owned.child.hear() == "yes");

    std::vector<halyard::ReadBlock> reads;
    reads.reserve(writes.size());
    for (const auto& [offset, piece] : writes)
      reads.push_back({offset, to.subview(offset, piece.size())});
    owned.remote.async_read_batch(reads, must_succeed);
    owned.run();
    CHECK(contents_of(to) == data);
  }
}

// D2
TEST_CASE("A write that is out of bounds or read-only or deregistered fails and changes nothing",
          "[any path]") {
  EACH_WAY(way);
  Owned owned{way};
  Buffer data = owned.local(pattern(100'000));
  const std::array<halyard::WriteBlock, 2> last_is_bad{{{0, data}, {kRegionSize - 99'999, data}}};
  const Thrown thrown = thrown_by([&] { owned.remote.write_batch(last_is_bad); });
  CHECK((thrown.code == Error::out_of_bounds && contains(thrown.what, "block 1")));
  CHECK(thrown_by([&] { owned.remote.write(UINT64_MAX - 5, data); }).code == Error::out_of_bounds);
  CHECK(thrown_by([&] { owned.remote.read(kRegionSize, data); }).code == Error::out_of_bounds);

  RemoteRegion constant = halyard::open_region(owned.peer, "constant", {.path = way.path});
  CHECK(thrown_by([&] { constant.write(0, data.subview(0, 8)); }).code == Error::read_only);
  CHECK(thrown_by([&] { constant.fetch_add(0, 1); }).code == Error::read_only);
  Data back(1000);
  constant.read(0, back);
  CHECK((back == pattern(1000) && constant.is_read_only() && owned.holds(0)));

  owned.remote.write(0, data.subview(0, 10));
  owned.ask("deregister");
  for (const std::size_t size : {0U, 50U, 100'000U}) {
    CHECK(thrown_by([&] { owned.remote.write(0, data.subview(0, size)); }).code ==
          Error::no_such_region);
    CHECK(thrown_by([&] { owned.remote.read(0, data.subview(0, size)); }).code ==
          Error::no_such_region);
  }
  CHECK(thrown_by([&] { halyard::open_region(owned.peer, "data"); }).code == Error::no_such_region);
  CHECK((owned.holds(10) && contents_of(data) == pattern(100'000)));
  constant.read(0, back);
}

// D2
TEST_CASE("A dead owner is an error and a restarted one knows no old handle", "[any path]") {
  EACH_WAY(way);
  Owned first{way};
  halyard::RegionHandle handle;
  halyard::copy(halyard::view_of(handle), first.ask("handle"));
  const Buffer data = first.local(pattern(100'000));
  halyard::open_region(first.peer, handle, {.path = way.path}).write(0, data);
  CHECK(first.holds(100'000));
  first.child.kill();
  CHECK(thrown_by([&] { first.remote.write(0, data); }).code == Error::peer_lost);

  Owned second{way};
  CHECK(thrown_by([&] { halyard::open_region(second.peer, handle); }).code ==
        Error::no_such_region);
  CHECK(thrown_by([&] { first.remote.write(0, data); }).code == Error::peer_lost);
  CHECK(second.holds(0));
  second.remote.write(0, data);
  CHECK(second.holds(100'000));
}

// D3
TEST_CASE("A read that has ended writes nothing when its stopped owner goes on", "[any path]") {
  EACH_WAY(way);
  Owned owned{way};
  owned.remote.write(0, pattern(kRegionSize));
  for (const std::size_t size : {std::size_t{100}, kRegionSize}) {
    Buffer to = owned.local(Data(size));
    owned.child.stop();
    error_code error;
    const bool needs_owner = way.path != TransferPath::mapped && way.path != TransferPath::rdma;
    owned.remote.read(0, to, {.timeout = needs_owner ? 50ms : 60s}, error);
    CHECK(error == (needs_owner ? asio::error::timed_out : error_code{}));
    const Data marker(size, 0xee);
    halyard::copy(to, marker);
    owned.child.resume();
    Data later(kRegionSize);
    owned.remote.read(0, later);
    CHECK((later == pattern(kRegionSize) && contents_of(to) == marker));
  }
}

TEST_CASE("No write changes a region after its deregistration though the writer stood still",
          "[any path]") {
  EACH_WAY(way);
  const bool stops = GENERATE(true, false);
  CAPTURE(stops);
  Pair pair{way.fabric,
            [](Child& child) {
              child.parent.hear();
              RemoteRegion remote = halyard::open_region(
                  child.peer, "data", {.path = static_cast<TransferPath>(child.argument)});
              std::array<Buffer, 2> sources;
              for (std::size_t i = 0; i < 2; ++i) {
                sources.at(i) = {remote.kind(), remote.size()};
                halyard::copy(sources.at(i), pattern(remote.size(), i));
              }
              error_code error;
              for (std::size_t round = 0; !error; ++round) {
                if (round == 2) child.parent.tell();
                remote.write(0, sources.at(round % 2), error);
              }
              EXPECT(error == Error::no_such_region || error == Error::peer_lost);
              child.parent.tell();
            },
            static_cast<int>(way.path)};
  Region region =
      Region::allocate(pair.worker, is_on_rdma() ? kRegionSize : 20'000'000, {.kind = way.kind});
  region.publish("data");
  pair.child.tell();
  pair.run_until_told(pair.child);
  pair.run_for(2ms);
  if (stops) pair.child.stop();
  const std::uint8_t untorn = contents_of(region.view().subview(0, 1)).at(0);
  region.deregister();
  if (stops && way.path == TransferPath::mapped)
    CHECK(region.view().as_span<std::uint8_t>()[0] == untorn);
  const Data marker(region.view().size(), 0xee);
  halyard::copy(region.view(), marker);
  if (stops) pair.child.resume();
  pair.run_until_told(pair.child);
  CHECK(contents_of(region.view()) == marker);
  CHECK(pair.child.succeeded());
}

}  // namespace
}  // namespace test
