// Put and get on a real verbs stack. tests/transfer/scenario_test.cpp runs there too.

#include <algorithm>

#include "rdma/on_card.hpp"
#include "transfer/remote.hpp"

namespace test {
namespace {

using halyard::Region;
using halyard::RemoteRegion;
using halyard::TransferPath;

constexpr std::size_t kBlocks = 32;
constexpr std::size_t kBlockSize = 32 << 10;
constexpr std::size_t kSize = kBlocks * kBlockSize;

/// `far` owns the regions.
struct Regions : TwoWorkers {
  /// `which` is a region or a grant.
  RemoteRegion open(const auto& which, std::optional<TransferPath> path = {}) {
    RemoteRegion opened;
    halyard::async_open_region(near.peer, which.handle(), {.path = path},
                               [&](const error_code& error, RemoteRegion result) {
                                 must_succeed(error);
                                 opened = std::move(result);
                               });
    run_both_until([&] { return bool{opened}; });
    INFO(opened.describe());
    REQUIRE(opened.path() == path.value_or(TransferPath::rdma));
    return opened;
  }

  error_code write(RemoteRegion& to, const Data& data, std::uint64_t offset = 0) {
    return with_both([&](auto handler) { to.async_write(offset, data, handler); });
  }

  static bool holds(const Region& which, const Data& data) {
    return std::ranges::equal(which.view().as_span<std::uint8_t>(), data);
  }

  /// Last first, so that none is merged with the next.
  template <class Block, class View>
  static std::vector<Block> blocks_of(View whole) {
    std::vector<Block> blocks;
    for (std::size_t i = kBlocks; i-- > 0;)
      blocks.push_back({i * kBlockSize, whole.subview(i * kBlockSize, kBlockSize)});
    return blocks;
  }

  static halyard::transfer::Remote& state_of(const RemoteRegion& remote) {
    return halyard::transfer::Remote::of(*halyard::detail::HandleAccess::state_of(remote));
  }

  /// The connection has two, and its put and get two more until the card refuses an access.
  static std::size_t open_queue_pairs() {
    return objects_on_card("qp", "type RC state RTS").size();
  }

  Region region = Region::allocate(far.worker, kSize);
};

// Nobody is polled while the data moves, so all blocks were in flight at once, and no answer was
// needed in between. The card's acknowledgement, or the data of a read, makes one round trip.
TEST_CASE_METHOD(Regions,
                 "A write or read of 1 MiB or of 32 blocks takes one round trip and no message") {
  RemoteRegion remote = open(region);
  const auto write_and_read = [&](bool is_batch, std::size_t seed) {
    const Data data = pattern(kSize, seed);
    Outcome written;
    is_batch ? remote.async_write_batch(blocks_of<halyard::WriteBlock>(halyard::ConstView{data}),
                                        written.handler())
             : remote.async_write(0, data, written.handler());
    run_until({}, [&] { return holds(region, data); });
    near.run();

    Data room(kSize);
    Outcome read;
    is_batch ? remote.async_read_batch(blocks_of<halyard::ReadBlock>(halyard::MutableView{room}),
                                       read.handler())
             : remote.async_read(0, room, read.handler());
    run_until({}, [&] { return room == data; });
    near.run();
    CHECK((written.is({}) && read.is({})));
  };
  for (const bool is_batch : {false, true})
    CHECK(fewest_messages([&](std::size_t round) { write_and_read(is_batch, round); }) == 0);
  CHECK(card.has_sent(12 * kSize));
  CHECK(near.peer.counters().bytes_sent == 6 * kSize);
  CHECK(near.peer.counters().bytes_received == 6 * kSize);
}

TEST_CASE_METHOD(Regions, "The 32 blocks of a batch that the owner checks are in flight at once") {
  RemoteRegion remote = open(region, TransferPath::direct);
  const Data data = pattern(kSize);
  remote.async_write_batch(blocks_of<halyard::WriteBlock>(halyard::ConstView{data}), must_succeed);
  run_until({&far}, [&] { return holds(region, data); });
  REQUIRE(!with_both([&](auto handler) { near.peer.async_flush(handler); }));
}

TEST_CASE_METHOD(Regions, "A buffer that is written or read again is not registered again") {
  RemoteRegion remote = open(region);
  Data data = pattern(kSize);
  const auto use = [&] {
    remote.write(0, data);
    remote.read(0, data);
    return objects_on_card("mr");
  };
  const auto before = objects_on_card("mr");
  const auto first = use();
  CHECK(first.size() > before.size());
  remote = open(region);
  CHECK(use() == first);
}

TEST_CASE_METHOD(Regions, "A deregistration revokes the key at once and other regions carry on") {
  const Region other = Region::allocate(far.worker, kSize);
  RemoteRegion remote = open(region);
  RemoteRegion others = open(other);
  const std::string of_regions = " mrlen " + std::to_string(kSize) + ' ';
  REQUIRE(objects_on_card("mr", of_regions).size() == 2);
  region.deregister();
  CHECK(objects_on_card("mr", of_regions).size() == 1);

  // The initiator has not heard of it yet, so both writes start as puts.
  const Data data = pattern(kSize);
  Outcome bystander;
  others.async_write(0, data, bystander.handler());
  CHECK(write(remote, data) == Error::no_such_region);
  run_both_until([&] { return bystander.calls != 0; });
  CHECK((bystander.is({}) && holds(other, data) && holds(region, Data(kSize))));

  CHECK(!write(others, data));
  others.write(0, pattern(kSize, 1));  // With the new key, the owner need not poll.
  CHECK(holds(other, pattern(kSize, 1)));
}

TEST_CASE_METHOD(Regions,
                 "The card refuses a faulty initiator's write past a region or to a constant") {
  Data memory(3 * kBlockSize);
  const Region middle =
      Region::register_writable(far.worker, halyard::MutableView{memory}.subview(100, kBlockSize));
  RemoteRegion remote = open(middle);
  state_of(remote).region.size += 1;
  CHECK(open_queue_pairs() == 4);
  CHECK(write(remote, Data(8, 1), kBlockSize - 7) == Error::out_of_bounds);
  CHECK(open_queue_pairs() == 2);
  CHECK(memory == Data(memory.size()));

  static const Data constant = pattern(kBlockSize);
  const Region read_only = Region::register_read_only(far.worker, constant);
  remote = open(read_only);
  Data room(kBlockSize);
  remote.read(0, room);
  CHECK(room == constant);
  state_of(remote).region.read_only = false;
  CHECK(open_queue_pairs() == 4);
  CHECK(write(remote, Data(8, 1)) == Error::read_only);
  CHECK(open_queue_pairs() == 2);
  CHECK(constant == pattern(kBlockSize));
}

TEST_CASE_METHOD(Regions,
                 "A grant gives no key and its revocation leaves the peer's put and get alone") {
  const Region other = Region::allocate(far.worker, kSize);
  RemoteRegion others = open(other);
  const std::array<halyard::Extent, 2> pages{{{kSize / 2, kSize / 4}, {0, kSize / 4}}};
  halyard::Grant grant = region.grant(far.peer, pages);
  CHECK(with_both([&](auto handler) {
          halyard::async_open_region(near.peer, grant.handle(), {.path = TransferPath::rdma},
                                     handler);
        }) == Error::path_unavailable);
  RemoteRegion remote = open(grant, TransferPath::direct);
  CHECK(objects_on_card("mr", " mrlen " + std::to_string(kSize) + ' ').size() == 1);
  CHECK(!write(remote, Data(kSize / 2, 1)));
  CHECK(std::ranges::count(region.view().as_span<std::uint8_t>(), 1) == kSize / 2);

  grant.revoke();
  CHECK(write(remote, Data(kSize / 2, 2)) == Error::no_such_region);
  others.write(0, pattern(kSize));  // The owner is not polled, so the key must still hold.
  CHECK(holds(other, pattern(kSize)));
}

// A landing in two pieces needs its sender, so the revocation may have to close the connection.
TEST_CASE_METHOD(Regions, "Nothing lands after a revocation that finds a writer stopped") {
  const std::array<halyard::Extent, 2> pages{{{kSize / 2, kSize / 4}, {0, kSize / 4}}};
  halyard::Grant grant = region.grant(far.peer, pages);
  RemoteRegion remote = open(grant, TransferPath::direct);
  const Data late(kSize / 2, 2);
  Outcome written;
  remote.async_write(0, late, written.handler());
  far.run_for(1ms);
  grant.revoke();
  const Data reused(kSize, 3);
  halyard::copy(region.view(), reused);
  run_both_until([&] { return written.calls != 0; });
  CHECK((written.error && write(remote, late)));
  CHECK(holds(region, reused));
}

TEST_CASE_METHOD(Regions, "A deregistration revokes the key that another worker has given out") {
  Side first{rdma_settings()};
  Region pool = Region::allocate(first.worker, kSize);
  pool.serve_on(far.worker);
  RemoteRegion remote = open(pool);
  remote.write(0, pattern(kSize));
  pool.deregister();
  CHECK(write(remote, Data(kSize)) == Error::no_such_region);
  CHECK(holds(pool, pattern(kSize)));
}

TEST_CASE_METHOD(Regions, "A peer loses its key when a region is kept for others") {
  RemoteRegion remote = open(region);
  region.publish("kept", {"somebody else"});
  CHECK(write(remote, pattern(kSize)) == Error::no_such_region);
  CHECK(holds(region, Data(kSize)));
}

TEST_CASE_METHOD(Regions, "Memory that the card cannot register is written by messages") {
  static constexpr std::array<std::uint8_t, kBlockSize> in_read_only_pages{1, 2, 3};
  RemoteRegion remote = open(region);
  const halyard::ConstView constant = in_read_only_pages;
  CHECK(!with_both([&](auto handler) { remote.async_write(0, constant, handler); }));
  CHECK(region.view().as_span<std::uint8_t>()[2] == 3);
  remote.write(0, pattern(kSize));
  CHECK(holds(region, pattern(kSize)));
}

TEST_CASE_METHOD(Regions, "A client that has gone leaves no open queue pair with the owner") {
  const RemoteRegion remote = open(region);
  CHECK(open_queue_pairs() == 4);
  near.peer.abort();
  run_both_until([&] { return open_queue_pairs() == 0; });
}

TEST_CASE_METHOD(Regions, "Puts in flight are aborted with their endpoint or their worker") {
  const Data data = pattern(kSize);
  RemoteRegion remote = open(region);
  std::array<Outcome, 8> written;
  for (Outcome& outcome : written) remote.async_write(0, data, outcome.handler());
  if (GENERATE(true, false)) {
    near.peer.abort();
  } else {
    const halyard::Worker last = std::move(near.worker);
  }
  near.run();
  for (const Outcome& outcome : written) CHECK(outcome.is(asio::error::operation_aborted));
}

TEST_CASE_METHOD(Regions,
                 "A region that is opened while another is revoked still gets put and get") {
  Region other = Region::allocate(far.worker, kSize);
  RemoteRegion remote;
  Outcome others;
  halyard::async_open_region(near.peer, region.handle(),
                             [&](const error_code& error, RemoteRegion result) {
                               must_succeed(error);
                               remote = std::move(result);
                             });
  halyard::async_open_region(near.peer, other.handle(), others.handler());
  const std::string of_regions = " mrlen " + std::to_string(kSize) + ' ';
  run_until({&far}, [&] { return objects_on_card("mr", of_regions).size() == 2; });
  other.deregister();
  run_both_until([&] { return remote && others.calls != 0; });
  REQUIRE(remote.path() == TransferPath::rdma);
  CHECK(!write(remote, pattern(kSize)));
  remote.write(0, pattern(kSize, 1));
  CHECK(holds(region, pattern(kSize, 1)));
}

}  // namespace
}  // namespace test
