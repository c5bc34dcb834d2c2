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

TEST_CASE("A device's region is reached directly and takes no atomics") {
  Owned owned{all_ways().front()};
  CHECK(halyard::open_region(owned.peer, "data").path() == TransferPath::direct);
  CHECK(thrown_by([&] { owned.remote.fetch_add(0, 1); }).code == Error::wrong_memory_kind);
}

}  // namespace
}  // namespace test
