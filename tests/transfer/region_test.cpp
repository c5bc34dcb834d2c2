#include <boost/asio/post.hpp>
#include <future>
#include <thread>

#include "support/job.hpp"
#include "transfer/described.hpp"
#include "transfer/owner.hpp"

namespace test {

std::vector<Way> all_ways() {
  if (is_on_rdma()) {
    return {{each_link().front(), MemoryKind::shared, TransferPath::rdma},
            {each_link().front(), MemoryKind::host, TransferPath::direct}};
  }
  return {{Fabric::shared_memory, MemoryKind::shared, TransferPath::mapped},
          {Fabric::shared_memory, MemoryKind::host, TransferPath::messages},
          {Fabric::shared_memory_by_ucx, MemoryKind::host, TransferPath::direct},
          {Fabric::tcp, MemoryKind::shared, TransferPath::messages}};
}

namespace {

TEST_CASE("A region takes the fastest path and says why it is no faster") {
  EACH_WAY(way);
  const Owned owned{way};
  const RemoteRegion remote = halyard::open_region(owned.peer, "data");
  CHECK((remote.path() == way.path && remote.size() == kRegionSize && remote.kind() == way.kind));
  if (way.path == TransferPath::mapped) return;
  const char* reason = way.kind == MemoryKind::shared ? "reached over TCP" : "only an allocated";
  CHECK(contains(remote.describe(), reason));
  const Thrown thrown =
      thrown_by([&] { halyard::open_region(owned.peer, "data", {.path = TransferPath::mapped}); });
  CHECK((thrown.code == Error::path_unavailable && contains(thrown.what, reason)));
}

TEST_CASE("The owner refuses an access that a faulty initiator has not checked") {
  Owned owned{{Fabric::tcp, MemoryKind::host, TransferPath::messages}};
  Data data = pattern(100, 1);
  described(owned.remote).size += 1000;
  CHECK(thrown_by([&] { owned.remote.write(kRegionSize - 99, data); }).code ==
        Error::out_of_bounds);
  CHECK(thrown_by([&] { owned.remote.read(kRegionSize - 99, data); }).code == Error::out_of_bounds);
  CHECK(thrown_by([&] { owned.remote.fetch_add(kRegionSize, 1); }).code == Error::out_of_bounds);
  CHECK((owned.holds(0) && data == pattern(100, 1)));

  RemoteRegion constant = halyard::open_region(owned.peer, "constant");
  described(constant).read_only = false;
  CHECK(thrown_by([&] { constant.write(0, data); }).code == Error::read_only);
  CHECK(thrown_by([&] { constant.fetch_add(0, 1); }).code == Error::read_only);
  constant.read(0, data);
  CHECK(data == pattern(100));
}

void read_registered_constant(Rank& self) {
  const Data own = pattern(100'000, self.rank);
  const Region region = Region::register_read_only(self.worker, own);
  const int other = 1 - self.rank;
  const halyard::RegionHandle own_handle = region.handle();
  halyard::RegionHandle handle;
  self.world.sendrecv(own_handle, other, 0, handle, other, 0);
  RemoteRegion remote = halyard::open_region(self.world.connect(other), handle);
  Data theirs(own.size());
  remote.read(0, theirs);
  EXPECT(theirs == pattern(own.size(), other) && remote.is_read_only());
  error_code error;
  remote.write(0, own, error);
  EXPECT(error == Error::read_only);
  self.world.barrier();
}

TEST_CASE("Memory that is registered read-only can be read and not written") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 2, read_registered_constant}.succeeded());
}

TEST_CASE("A batch of 100000 blocks lets the loop turn") {
  EACH_WAY(way);
  Owned owned{way};
  const Data data = pattern(kRegionSize);
  std::vector<halyard::WriteBlock> blocks;
  for (std::size_t at = kRegionSize; at != 0; at -= 24)
    blocks.push_back({at - 24, halyard::ConstView{data}.subview(at - 24, 24)});
  Outcome write;
  owned.remote.async_write_batch(blocks, write.handler());
  int turns = 0;
  const std::function<void()> turn = [&] {
    if (++turns, write.calls == 0) asio::post(owned.io, turn);
  };
  turn();
  owned.run();
  CHECK((write.is({}) && owned.holds(kRegionSize)));
  CHECK(turns > 5);
}

TEST_CASE("Atomics from several threads and paths lose nothing") {
  const Owned owned{all_ways().front()};
  const std::array ways{owned.remote,
                        halyard::open_region(owned.peer, "data", {.path = TransferPath::messages})};
  std::vector<std::future<void>> threads;
  threads.reserve(4);
  for (std::size_t i = 0; i < 4; ++i) {
    threads.push_back(std::async(std::launch::async, [remote = ways.at(i % 2)]() mutable {
      for (int round = 0; round < 200; ++round) {
        remote.fetch_add(8, 3);
        for (std::uint64_t seen = 0, was = 1; seen != was;)
          seen = remote.compare_swap(16, was = seen, seen + 1);
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  for (RemoteRegion remote : ways) {
    CHECK((remote.fetch_add(8, 0) == 2400 && remote.compare_swap(16, 5, 6) == 800));
    CHECK(thrown_by([&] { remote.fetch_add(4, 1); }).code == Error::bad_argument);
    CHECK(thrown_by([&] { remote.fetch_add(kRegionSize, 1); }).code == Error::out_of_bounds);
  }
}

TEST_CASE("An owner that has become another program is lost") {
  Owned owned{all_ways().front()};
  owned.child.tell("exec");
  error_code error;
  owned.peer.wait_closed(error);
  // Its descriptors close one after the other.
  for (int i = 0; i < 10'000 && !thrown_by([&] { owned.remote.fetch_add(0, 1); }).code; ++i)
    std::this_thread::sleep_for(1ms);
  CHECK(thrown_by([&] { owned.remote.write(0, pattern(8)); }).code == Error::peer_lost);
}

TEST_CASE("Ranks gather their handles and write to each other") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  Job job{layout, 3, [](Rank& me) {
            const Region mine = Region::allocate(me.worker, 3 * sizeof(int));
            std::vector<halyard::RegionHandle> handles(3);
            const halyard::RegionHandle handle = mine.handle();
            me.world.allgather(handle, handles);
            const int value = 10 + me.rank;
            for (int rank = 0; rank < 3; ++rank) {
              halyard::open_region(me.world.connect(rank), handles[rank])
                  .write(me.rank * sizeof(int), halyard::view_of(value));
            }
            me.world.barrier();
            EXPECT(std::ranges::equal(mine.view().as_span<int>(), std::array{10, 11, 12}));
          }};
  CHECK(job.succeeded());
}

TEST_CASE("An abort in a job ends a batch that is still being checked") {
  Job job{Layout::tcp, 2, [](Rank& me) {
            const Region region = Region::allocate(me.worker, 1'000'000);
            halyard::RegionHandle handle = region.handle();
            me.world.broadcast(handle, 1);
            if (me.rank == 0) {
              halyard::Endpoint owner = me.world.connect(1);
              RemoteRegion remote = halyard::open_region(owner, handle);
              const std::uint8_t one = 1;
              std::vector<halyard::WriteBlock> blocks;
              blocks.reserve(1'000'000);
              for (std::size_t at = 0; at < 1'000'000; ++at)
                blocks.push_back({at, halyard::view_of(one)});
              Outcome write;
              // From a handler, so that no step of the batch comes between the two.
              owner.async_flush([&](const error_code& /*error*/) {
                remote.async_write_batch(blocks, write.handler());
                owner.abort();
              });
              me.run();
              EXPECT(write.is(asio::error::operation_aborted));
            }
            me.world.barrier();
            EXPECT(region.view().as_span<std::uint8_t>().back() == 0);
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A busy owner serves more clients than a backlog holds and keeps their notifications") {
  const Fabric fabric = EACH_LINK;
  Side owner{settings_for(fabric)};
  std::array<std::uint8_t, 6> memory{};
  Region region = Region::register_writable(owner.worker, memory);
  region.publish("data");
  halyard::Listener listener =
      owner.worker.listen("127.0.0.1:0", {.backlog = 1, .keeps_clients = true});
  CHECK(thrown_by([&] { listener.accept(); }).code == Error::bad_argument);
  std::optional<halyard::ProgressThread> progress{owner.worker};
  Process clients{[](const Line& /*parent*/, const Arguments& arguments) {
                    Side side{settings_for(static_cast<Fabric>(std::stoi(arguments[0])))};
                    for (std::uint8_t i = 0; i < 6; ++i) {
                      RemoteRegion remote =
                          halyard::open_region(side.worker.connect(arguments[1]), "data");
                      remote.write(i, halyard::view_of(i), {.notify = {{7}}});
                      remote.endpoint().close();
                    }
                  },
                  {std::to_string(static_cast<int>(fabric)), listener.address()}};
  REQUIRE(clients.succeeded());
  std::this_thread::sleep_for(100ms);
  const long before = times_slept();
  const auto cpu_before = cpu_time();
  std::this_thread::sleep_for(500ms);
  CHECK((times_slept() - before < 20 && cpu_time() - cpu_before < 100ms));
  owner.run();  // The thread is no work.
  progress.reset();
  for (int i = 0; i < 6; ++i) owner.worker.receive_data(7, {});
  CHECK(memory == std::array<std::uint8_t, 6>{0, 1, 2, 3, 4, 5});
}

TEST_CASE("Bad names and handles and memory are named errors") {
  Loopback both;
  CHECK(thrown_by([&] { halyard::open_region(both.peer, "none yet"); }).code ==
        Error::no_such_region);
  Region one = Region::allocate(both.worker, 0);
  Region other = Region::allocate(both.worker, 8);
  one.publish("name");
  CHECK(thrown_by([&] { other.publish("name"); }).code == Error::name_taken);
  CHECK(thrown_by([&] { other.publish(""); }).code == Error::bad_argument);
  CHECK(halyard::open_region(both.peer, "name").size() == 0);
  one = {};
  other.publish("name");
  RemoteRegion remote = halyard::open_region(both.peer, "name");
  CHECK(thrown_by([&] { remote.write(0, {nullptr, 4}); }).code == Error::bad_argument);
  CHECK(thrown_by([&] { halyard::open_region(both.peer, std::string(9000, 'x')); }).code ==
        Error::no_such_region);
  CHECK(thrown_by([&] { halyard::open_region(both.peer, halyard::RegionHandle{}); }).code ==
        Error::bad_argument);
  halyard::RegionHandle newer = other.handle();
  newer.bytes[4] = std::byte{2};
  CHECK(thrown_by([&] { halyard::open_region(both.peer, newer); }).code == Error::version_mismatch);
  CHECK(thrown_by([&] { Region::register_writable(both.worker, {nullptr, 8}); }).code ==
        Error::bad_argument);
  CHECK(thrown_by([&] { Region::allocate(both.worker, 1ULL << 50U); }).code ==
        Error::out_of_memory);
  CHECK(thrown_by([] { RemoteRegion{}.fetch_add(0, 1); }).code == Error::empty_handle);
}

TEST_CASE("A worker may end with regions and transfers and its progress thread alive") {
  const TransferPath path = GENERATE(TransferPath::mapped, TransferPath::messages);
  Loopback both;
  Region region = Region::allocate(both.worker, 40'000'000);
  RemoteRegion remote = halyard::open_region(both.peer, region.handle(), {.path = path});
  const halyard::ProgressThread progress{both.worker};
  const Data data(40'000'000);
  std::array<Outcome, 2> writes;
  both.worker.set_handler(1, [&](const halyard::Message& /*message*/) {
    remote.async_write(0, data, writes[0].handler());
    {
      const halyard::Worker last = std::move(both.worker);
    }
    remote.async_write(0, data, writes[1].handler());
  });
  both.peer.send_data(1, {});
  both.run();
  CHECK((writes[0].is(asio::error::operation_aborted) && writes[1].is(Error::worker_closed)));
  region.deregister();
  CHECK(thrown_by([&] { region.publish("late"); }).code == Error::worker_closed);
}

}  // namespace
}  // namespace test
