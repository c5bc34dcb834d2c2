// A remote region's flush covers its earlier writes.

#include "transfer/owner.hpp"

namespace test {
namespace {

TEST_CASE("A flush notifies only when a long batch and a short one after it have both landed") {
  EACH_WAY(way);
  Owned owned{way};
  constexpr std::size_t page = kRegionSize / 4000;
  const Data data = pattern(kRegionSize);
  std::vector<halyard::WriteBlock> blocks;
  for (std::size_t at = kRegionSize; at != 0; at -= page)
    blocks.push_back({at - page, halyard::ConstView{data}.subview(at - page, page)});
  const std::string notice = std::to_string(kRegionSize) + " 0";
  owned.child.tell("notified");
  std::string order;
  const auto note = [&](char step) {
    return [&order, step](const error_code& error) { order += error ? '!' : step; };
  };
  owned.remote.async_write_batch(std::span{blocks}.subspan(1), note('w'));
  owned.remote.async_write_batch(std::span{blocks}.first(1), note('w'));
  RemoteRegion{owned.remote}.async_flush({.notify = {{7, notice}}}, note('f'));
  owned.run();
  CHECK(order == "wwf");
  CHECK(owned.child.hear() == "yes");
}

struct Flushing : Loopback {
  explicit Flushing(Fabric fabric) : Loopback{settings_for(fabric)} {}

  error_code flush() {
    return thrown_by([&] { remote.flush({.notify = {{.id = 3}}}); }).code;
  }

  int notifications() {
    peer.flush();
    int count = 0;
    while (!thrown_by([&] { other.receive(3, {.timeout = 0s}); }).code) ++count;
    return count;
  }

  Region region = Region::allocate(worker, 100'000);
  RemoteRegion remote = halyard::open_region(peer, region.handle());
  Data data = pattern(100'000);
};

TEST_CASE("Every flush that waits for a write that fails has its error and sends no notification") {
  Flushing both{EACH_LINK};
  // So many that the last is checked only after the flushes have started.
  std::vector<halyard::WriteBlock> blocks(50'000, {0, halyard::ConstView{both.data}.subview(0, 1)});
  blocks.back().offset = 100'000;
  std::array<Outcome, 4> outcomes;
  both.peer.async_flush([&](const error_code& /*error*/) {
    both.remote.async_flush(outcomes[0].handler());
    both.remote.async_write_batch(blocks, outcomes[1].handler());
    both.remote.async_flush({.notify = {{.id = 3}}}, outcomes[2].handler());
    both.remote.async_write(0, both.data, must_succeed);
    both.remote.async_flush({.notify = {{.id = 3}}}, outcomes[3].handler());
  });
  both.run();
  CHECK(outcomes[0].is({}));
  for (const Outcome& outcome : std::span{outcomes}.subspan(1))
    CHECK(outcome.is(Error::out_of_bounds));
  CHECK(both.notifications() == 0);
  CHECK((!both.flush() && both.notifications() == 1));
}

TEST_CASE("An asynchronous write that has already failed fails one flush and a blocking one none") {
  Flushing both{EACH_LINK};
  Outcome write;
  both.remote.async_write(1, both.data, write.handler());
  both.run();
  CHECK((write.is(Error::out_of_bounds) && both.flush() == Error::out_of_bounds));
  CHECK(both.notifications() == 0);

  CHECK(thrown_by([&] { both.remote.write(1, both.data); }).code == Error::out_of_bounds);
  Outcome read;
  both.remote.async_read(1, both.data, read.handler());
  CHECK((!both.flush() && both.notifications() == 1));
  both.run();
  CHECK(read.is(Error::out_of_bounds));
}

TEST_CASE("Many pending writes and flushes fail in about the time in which they would succeed") {
  Loopback both;
  const Region region = Region::allocate(both.worker, 8);
  RemoteRegion remote =
      halyard::open_region(both.peer, region.handle(), {.path = TransferPath::messages});
  constexpr int count = 20'000;
  const Data data(8);
  const auto time_of_all = [&](bool aborts) {
    Outcome all;
    const auto start = cpu_time();
    for (int i = 0; i < count; ++i) {
      remote.async_write(0, data, all.handler());
      remote.async_flush(all.handler());
    }
    if (aborts) both.peer.abort();
    both.run();
    CHECK((all.calls == 2 * count && all.error.failed() == aborts));
    return (cpu_time() - start).count();
  };
  const double to_succeed = time_of_all(false);
  CHECK(time_of_all(true) < 4 * to_succeed);
}

TEST_CASE("A flush that times out leaves its writes running and their failure to the next") {
  Owned owned{{EACH_LINK, MemoryKind::host, TransferPath::messages}};
  owned.child.stop();
  std::array<Outcome, 2> atomics;
  owned.remote.async_fetch_add(0, 1, atomics[0].handler());
  owned.remote.async_fetch_add(kRegionSize, 1, atomics[1].handler());
  CHECK(thrown_by([&] { owned.remote.flush({.timeout = 20ms}); }).code == asio::error::timed_out);
  owned.child.resume();
  CHECK(thrown_by([&] { owned.remote.flush(); }).code == Error::out_of_bounds);
  owned.run();
  CHECK((atomics[0].is({}) && owned.remote.fetch_add(0, 0) == 1));
}

}  // namespace
}  // namespace test
