// How many calls to the driver an operation takes, and how many bytes each rank sends.

#include <numeric>

#include "device/gpu.hpp"

namespace test {
namespace {

constexpr std::size_t kBlocks = 1000;

/// Every second block of a buffer, backwards.
std::vector<MutableView> blocks_of(Buffer& buffer) {
  const std::size_t size = buffer.size() / (2 * kBlocks);
  std::vector<MutableView> blocks;
  for (std::size_t i = kBlocks; i-- > 0;) blocks.push_back(buffer.subview(2 * i * size, size));
  return blocks;
}

template <class Block>
std::vector<Block> batch_of(Buffer& buffer) {
  std::vector<Block> batch;
  for (const MutableView& block : blocks_of(buffer))
    batch.push_back({address_of(block) - address_of(buffer), block});
  return batch;
}

Data with_gaps_cleared(Data data) {
  const std::size_t size = data.size() / (2 * kBlocks);
  for (std::size_t i = 0; i < data.size(); ++i) {
    if (i / size % 2 == 1) data[i] = {};
  }
  return data;
}

struct Calls {
  /// Throws unless the counts have since risen by this much at most.
  void expect_at_most(long more_work, long more_look_ups) const {
    const Calls now;
    if (now.work - work <= more_work && now.look_ups - look_ups <= more_look_ups) return;
    throw std::logic_error{std::to_string(now.work - work) + " copies and launches, and " +
                           std::to_string(now.look_ups - look_ups) + " look-ups"};
  }

  long work = stand_in_count("copies") + stand_in_count("kernels");
  long look_ups = stand_in_count("look-ups");
};

void move_small_blocks(Rank& me) {
  const auto size = 2 * kBlocks * static_cast<std::size_t>(me.argument);
  // Staging takes a launch for each 256 KiB.
  const long work = is_tcp(me.layout) ? 2 + static_cast<long>(size >> 19U) : 4;
  const long look_ups = 30 + (4 * work);
  Buffer buffer = buffer_of(MemoryKind::device, me.rank == 0 ? pattern(size) : Data(size));
  const auto check_and_clear = [&](int receiver) {
    me.world.barrier();
    if (me.rank == receiver) {
      EXPECT(bytes_of(buffer) == with_gaps_cleared(pattern(size)));
      halyard::copy(buffer, Data(size));
    }
  };
  const halyard::Region region = halyard::Region::register_writable(me.worker, buffer);
  std::array<halyard::RegionHandle, 2> handles;
  me.world.allgather(std::array{region.handle()}, handles);
  halyard::Endpoint peer = me.world.connect(1 - me.rank);
  halyard::RemoteRegion remote = halyard::open_region(peer, handles.at(1 - me.rank));
  for (int way = 0; way < 3; ++way) {
    const Calls before;
    me.world.barrier();
    if (way == 0)
      me.rank == 0 ? peer.send_data(1, blocks_of(buffer))
                   : void(peer.receive_data(1, blocks_of(buffer)));
    if (way == 1 && me.rank == 0) remote.write_batch(batch_of<halyard::WriteBlock>(buffer));
    if (way == 2 && me.rank == 1) remote.read_batch(batch_of<halyard::ReadBlock>(buffer));
    me.world.barrier();
    before.expect_at_most(work, look_ups);
    check_and_clear(1);
  }
  EXPECT((peer.counters().bytes_staged == 0) == !is_tcp(me.layout));
  me.world.barrier();
}

TEST_CASE("A thousand small blocks on a device take a few calls to the driver", "[stand-in]") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  const int block = GENERATE(101, 4096, 32768);
  CAPTURE(layout, block);
  CHECK(Job{layout, 2, move_small_blocks, block}.succeeded());
}

TEST_CASE("Small blocks on a device reach a mapped region in a few calls", "[stand-in]") {
  constexpr std::size_t size = 2 * kBlocks * 1024;
  Loopback both;
  const halyard::Region region = halyard::Region::allocate(both.worker, size);
  halyard::RemoteRegion remote = halyard::open_region(both.peer, region.handle());
  REQUIRE(remote.path() == halyard::TransferPath::mapped);
  Buffer out = buffer_of(MemoryKind::device, pattern(size));
  Buffer back = buffer_of(MemoryKind::device, Data(size));
  const Calls before;
  remote.write_batch(batch_of<halyard::WriteBlock>(out));
  remote.read_batch(batch_of<halyard::ReadBlock>(back));
  before.expect_at_most(8, 30);
  CHECK(bytes_of(back) == with_gaps_cleared(pattern(size)));
}

void reduce_across_hosts(Rank& me) {
  constexpr std::size_t count = 1 << 20;
  constexpr std::size_t size = count * sizeof(float);
  Buffer numbers = buffer_of(MemoryKind::device, std::vector<float>(count, 1.5F));
  std::vector<halyard::Endpoint> peers;
  for (int rank = 0; rank < me.size; ++rank) {
    if (rank != me.rank) peers.push_back(me.world.connect(rank));
  }
  me.world.allreduce(halyard::elements_of<float>(numbers), halyard::sum);
  EXPECT(bytes_of(numbers) == bytes_of(std::vector<float>(count, 12.0F)));
  std::uint64_t between_hosts = 0;
  std::uint64_t direct = 0;
  for (const halyard::Endpoint& peer : peers) {
    const bool is_remote = peer.transport() == halyard::Transport::tcp;
    EXPECT(is_remote || peer.counters().bytes_staged == 0);
    between_hosts += is_remote ? peer.counters().bytes_sent : 0;
    direct += peer.counters().bytes_direct;
  }
  EXPECT(between_hosts >= size / 4 && between_hosts < (size / 4) + 4096);
  EXPECT(direct == 3 * size);  // Three shares each way, in each of the two stages on this host.
  me.world.barrier();
}

TEST_CASE("In an allreduce across hosts the devices reduce and each rank sends its share",
          "[hosts]") {
  REQUIRE_HOSTS();
  CHECK(Job{Layout::two_hosts, 8, reduce_across_hosts}.succeeded());
}

TEST_CASE("An allreduce across hosts takes shares of unequal sizes", "[hosts]") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 11, [](Rank& me) {
            for (const MemoryKind kind : {MemoryKind::device, MemoryKind::host}) {
              std::vector<int> values(16'387);
              std::iota(values.begin(), values.end(), me.rank);
              Buffer numbers = buffer_of(kind, values);
              me.world.allreduce(halyard::elements_of<int>(numbers), halyard::max);
              std::iota(values.begin(), values.end(), me.size - 1);
              EXPECT(bytes_of(numbers) == bytes_of(values));
            }
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
