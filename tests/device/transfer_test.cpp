#include "device/gpu.hpp"
#include "transfer/pages.hpp"

namespace test {

std::vector<Way> all_ways() {
  return {{Fabric::shared_memory, MemoryKind::device, TransferPath::direct},
          {Fabric::shared_memory, MemoryKind::device, TransferPath::messages},
          {Fabric::tcp, MemoryKind::device, TransferPath::messages}};
}

namespace {

TEST_CASE("Device memory is written to and read from a host's region on every path") {
  for (const TransferPath path : {TransferPath::mapped, TransferPath::messages}) {
    Owned owned{{Fabric::shared_memory, MemoryKind::shared, path}};
    Buffer buffer{MemoryKind::device, kRegionSize};
    halyard::copy(buffer, pattern(kRegionSize));
    owned.remote.write(0, buffer);
    CHECK(owned.holds(kRegionSize));
    owned.remote.read(5, buffer.subview(0, 70'000));
    CHECK(contents_of(buffer.subview(0, 70'000)) ==
          contents_of(halyard::ConstView{pattern(kRegionSize)}.subview(5, 70'000)));
  }
}

TEST_CASE("Device memory is written through a grant of a host's or a device's pages") {
  Loopback both;
  const MemoryKind kind = GENERATE(MemoryKind::shared, MemoryKind::device);
  Region pool = Region::allocate(both.worker, 240 * kPageSize, {.kind = kind});
  const std::vector<Extent> pages = every_third_page(pool, 1);
  Grant grant = pool.grant(both.other, pages);
  RemoteRegion remote = halyard::open_region(both.peer, grant.handle());
  CHECK((remote.path() == TransferPath::mapped) == (kind == MemoryKind::shared));
  Buffer buffer{MemoryKind::device, remote.size()};
  halyard::copy(buffer, pattern(remote.size()));
  remote.write(0, buffer);
  halyard::copy(buffer, Data(remote.size()));
  remote.read(0, buffer);
  CHECK(contents_of(buffer) == pattern(remote.size()));
  grant.revoke();
  CHECK(thrown_by([&] { remote.write(1, buffer.subview(2)); }).code == Error::no_such_region);
  CHECK(contents_of(pool, pages) == pattern(remote.size()));
}

void revoke_from_a_rank_that_computes(Rank& me) {
  constexpr std::size_t size = 1 << 20;
  const halyard::Endpoint other = me.world.connect(1 - me.rank);
  halyard::RegionHandle handle;
  if (me.rank == 0) {
    Buffer data{MemoryKind::device, size};
    halyard::copy(data, Data(size, 1));
    me.world.receive(handle, 1, 0);
    RemoteRegion remote = halyard::open_region(other, handle);
    EXPECT(remote.path() == TransferPath::direct);
    Outcome written;
    remote.async_write(0, data, written.handler());
    me.parent.hear();
    me.run();
    EXPECT(written.is(Error::no_such_region));
    return me.world.barrier();
  }
  Region pool = Region::allocate(me.worker, size, {.kind = MemoryKind::device});
  const std::vector<Extent> pages{{0, size}};
  Grant grant = pool.grant(other, pages);
  const std::uint64_t before = other.counters().eager_received;
  me.world.send(handle = grant.handle(), 0, 0);
  // The open has been answered, and the write's announcement takes credit.
  EXPECT(me.run_until([&] {
    return other.counters().eager_received > before && other.counters().stored_bytes != 0;
  }));
  grant.revoke({.timeout = 20s});
  fill(pool, pages, 2);
  me.parent.tell();
  me.world.barrier();
  EXPECT(is_filled(pool, pages, 2));
}

TEST_CASE("A grant of device pages is revoked while a rank stands still in its write") {
  Job job{Layout::shared_memory, 2, revoke_from_a_rank_that_computes};
  job[1].hear();
  job[0].tell();
  CHECK(job.succeeded());
}

TEST_CASE("A flush fails after a write whose queue could not be held") {
  Loopback both;
  const Region region = Region::allocate(both.worker, 8);
  RemoteRegion remote = halyard::open_region(both.peer, region.handle());
  const Queue captured;
  Device{}.make_current();
  Outcome written;
  DRIVER(cuStreamBeginCapture_v2, captured.native_handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  remote.async_write(0, "lost"sv, {.queue = captured}, written.handler());
  CUgraph graph = nullptr;
  DRIVER(cuStreamEndCapture, captured.native_handle(), &graph);
  CHECK(thrown_by([&] { remote.flush(); }).code == Error::bad_argument);
  both.run();
  CHECK(written.is(Error::bad_argument));
}

TEST_CASE("A device's region is reached directly and takes no atomics") {
  Owned owned{all_ways().front()};
  CHECK(halyard::open_region(owned.peer, "data").path() == TransferPath::direct);
  CHECK(thrown_by([&] { owned.remote.fetch_add(0, 1); }).code == Error::wrong_memory_kind);
}

}  // namespace
}  // namespace test
