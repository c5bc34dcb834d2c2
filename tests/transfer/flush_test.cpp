// An endpoint's flush, close and counters cover its transfers.
#include <algorithm>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::TransferPath;

TEST_CASE(
    "A flush or a close succeeds only when earlier writes have landed and the counters show them") {
  const Fabric fabric = EACH_LINK;
  const TransferPath path = GENERATE(TransferPath::messages, TransferPath::mapped);
  const bool closes = GENERATE(false, true);
  if (is_tcp(fabric) && path == TransferPath::mapped) return;
  CAPTURE(fabric, path, closes);
  constexpr std::size_t pages = 4096;
  constexpr std::size_t page = 1024;
  Loopback loop{settings_for(fabric)};
  const auto region = halyard::Region::allocate(loop.worker, pages * page);
  auto remote = halyard::open_region(loop.peer, region.handle(), {.path = path});
  const Data data(pages * page, 1);
  std::vector<halyard::WriteBlock> blocks;
  blocks.reserve(pages);
  for (std::size_t i = 0; i < pages; ++i)
    blocks.push_back({i * 7 % pages * page, halyard::ConstView{data}.subview(i * page, page)});
  Outcome write;
  remote.async_write_batch(blocks, {.notify = {{.id = 3}}}, write.handler());
  closes ? loop.peer.close() : loop.peer.flush();
  CHECK(std::ranges::equal(region.view().as_span<std::uint8_t>(), data));
  CHECK(loop.other.receive(3, {.timeout = 0s}).id() == 3);
  CHECK(loop.peer.counters().bytes_sent == data.size());
  CHECK(loop.peer.counters().bytes_mapped == (path == TransferPath::mapped ? data.size() : 0));
  loop.run();
  CHECK(write.is({}));
}

}  // namespace
}  // namespace test
