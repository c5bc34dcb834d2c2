// What holds for a grant on every path.

#include <atomic>
#include <thread>
#include <tuple>
#include <utility>

#include "support/job.hpp"
#include "transfer/described.hpp"
#include "transfer/pages.hpp"

namespace test {
namespace {

std::vector<Way> ways_of_grants() {
  if (is_on_rdma()) return {{each_link().front(), MemoryKind::shared, TransferPath::direct}};
  std::vector<Way> ways = all_ways();
  ways.push_back({Fabric::shared_memory, MemoryKind::shared, TransferPath::messages});
  ways.push_back({Fabric::tcp_by_ucx, MemoryKind::shared, TransferPath::messages});
  return ways;
}

struct Granting : Pair {
  Granting(const Way& way, ChildMain main)
      : Pair{way.fabric, main, static_cast<int>(way.path)},
        pool{
            Region::allocate(worker, (is_on_rdma() ? 120 : 1200) * kPageSize, {.kind = way.kind})} {
    halyard::copy(pool.view(), Data(pool.view().size()));
  }

  Region pool;
  std::vector<Extent> pages = every_third_page(pool, 0);
};

void use_two_grants(Child& child) {
  RemoteRegion remote = open_next(child);
  const Data data = pattern(remote.size());
  const halyard::ConstView all = data;
  EXPECT(remote.fetch_add(kPageSize, 5) == 0 && remote.compare_swap(kPageSize, 5, 0) == 5);
  EXPECT(thrown_by([&] { remote.fetch_add(kPageSize - 4, 1); }).code == Error::bad_argument);
  EXPECT(thrown_by([&] { remote.write(1, data); }).code == Error::out_of_bounds);
  const std::array<halyard::WriteBlock, 2> blocks{
      {{30'001, all.subview(30'001)}, {0, all.subview(0, 30'001)}}};
  remote.async_write_batch(blocks, must_succeed);
  child.run();

  RemoteRegion constant = open_next(child);
  Data back(data.size());
  constant.read(0, back);
  EXPECT(back == data && constant.is_read_only());
  EXPECT(thrown_by([&] { constant.write(0, data); }).code == Error::read_only);
  child.parent.tell();

  child.parent.hear();
  for (const std::size_t size : {0U, 100'000U}) {
    EXPECT(thrown_by([&] { remote.write(0, Data(size)); }).code == Error::no_such_region);
    EXPECT(thrown_by([&] { remote.read(0, {back.data(), size}); }).code == Error::no_such_region);
  }
  EXPECT(thrown_by([&] { remote.fetch_add(0, 1); }).code == Error::no_such_region);
  constant.read(0, back);
  EXPECT(back == data);
  child.parent.tell();
}

TEST_CASE("A peer uses the scattered pages of its grant as one region until that is revoked") {
  const Way way = GENERATE(from_range(ways_of_grants()));
  CAPTURE(way);
  Granting owner{way, use_two_grants};
  Grant writable = owner.pool.grant(owner.peer, owner.pages);
  const Grant constant = owner.pool.grant(owner.peer, owner.pages, {.read_only = true});
  send_handle(owner.peer, writable.handle());
  send_handle(owner.peer, constant.handle());
  owner.run_until_told(owner.child);
  Outcome revoked;
  writable.async_revoke(revoked.handler());
  owner.run();
  CHECK(revoked.is({}));
  writable.revoke();
  owner.child.tell();
  owner.run_until_told(owner.child);
  CHECK(contents_of(owner.pool, owner.pages) == pattern(owner.pages.size() * kPageSize));
  CHECK(is_filled(owner.pool, every_third_page(owner.pool, 1), 0));
  CHECK(is_filled(owner.pool, every_third_page(owner.pool, 2), 0));
}

// It reads back each round, so that it notices a lost write. Then it fills a second grant.
void write_beside_a_revocation(Child& child) {
  RemoteRegion remote = open_next(child);
  Data back(remote.size());
  for (std::uint8_t round = 1, first = 1; first != 0 || !child.parent.has_word(); ++round) {
    const Data data(remote.size(), round);
    remote.write(0, data);
    remote.read(0, back);
    EXPECT(back == data);
    if (std::exchange(first, 0) != 0) child.parent.tell();
  }
  child.parent.hear();
  remote.write(0, Data(remote.size(), 'b'));
  remote = open_next(child);
  remote.write(0, Data(remote.size(), 'n'));
  child.parent.tell();
}

/// Counts in the first word of each page, on a thread of the owner's.
class Counting {
 public:
  Counting(const Region& pool, const std::vector<Extent>& pages) {
    for (const Extent& page : pages)
      words_.push_back(pool.view().subview(page.offset, 8).as_span<std::uint64_t>().data());
    thread_ = std::jthread{[this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++rounds_, std::this_thread::yield()) {
        for (std::uint64_t* word : words_) ++std::atomic_ref{*word};
      }
    }};
  }

  bool has_lost_nothing() {
    thread_ = {};
    return std::ranges::all_of(words_, [&](const std::uint64_t* word) { return *word == rounds_; });
  }

 private:
  std::vector<std::uint64_t*> words_;
  std::uint64_t rounds_ = 0;
  std::jthread thread_;
};

TEST_CASE(
    "Revoked pages can be granted again though their writer stood still and no other write is "
    "lost") {
  const Way way = GENERATE(from_range(ways_of_grants()));
  const std::string writer =
      GENERATE("runs", "is stopped", "is stopped and the grant dropped", "is killed");
  CAPTURE(way, writer);
  Granting owner{way, write_until_refused};
  const Client bystander{way.fabric, owner.listener.address(), write_beside_a_revocation,
                         static_cast<int>(way.path)};
  halyard::Endpoint to_bystander = owner.listener.accept();
  const std::vector<Extent> bystanders_pages = every_third_page(owner.pool, 1);
  const Grant bystanders = owner.pool.grant(to_bystander, bystanders_pages);
  send_handle(to_bystander, bystanders.handle());
  owner.run_until_told(bystander);
  Counting counting{owner.pool, every_third_page(owner.pool, 2)};

  Grant grant = owner.pool.grant(owner.peer, owner.pages);
  send_handle(owner.peer, grant.handle());
  owner.run_until_told(owner.child);
  owner.run_for(2ms);
  if (contains(writer, "stopped")) owner.child.stop();
  if (contains(writer, "killed")) owner.child.kill();
  contains(writer, "dropped") ? void(grant = {}) : grant.revoke();
  fill(owner.pool, owner.pages, 'o');
  CHECK(counting.has_lost_nothing());

  bystander.tell();
  CHECK(is_filled(owner.pool, owner.pages, 'o'));
  const Grant next = owner.pool.grant(to_bystander, owner.pages);
  send_handle(to_bystander, next.handle());
  owner.run_until_told(bystander);
  if (contains(writer, "stopped")) owner.child.resume();
  if (!contains(writer, "killed")) owner.run_until_told(owner.child);
  CHECK(is_filled(owner.pool, owner.pages, 'n'));
  CHECK(is_filled(owner.pool, bystanders_pages, 'b'));
}

// Between two shared buffers the sender of a message writes a part of it into place itself.
TEST_CASE("A stopped writer cannot reach the revoked part of a registered shared buffer") {
  if (is_on_rdma()) return;
  Pair pair{Fabric::shared_memory, write_until_refused, static_cast<int>(TransferPath::messages)};
  Buffer memory{MemoryKind::shared, 20'000'000};
  Region pool = Region::register_writable(pair.worker, memory);
  const std::vector<Extent> part{{100, 19'000'000}};
  Grant grant = pool.grant(pair.peer, part);
  send_handle(pair.peer, grant.handle());
  pair.run_until_told(pair.child);
  pair.run_for(GENERATE(0ms, 1ms, 3ms));
  pair.child.stop();
  grant.revoke();
  fill(pool, part, 'o');
  pair.child.resume();
  pair.run_until_told(pair.child);
  CHECK(is_filled(pool, part, 'o'));
}

TEST_CASE("An abort and a deregistration and the worker's end each take a grant from its writer") {
  const Way way = GENERATE(from_range(ways_of_grants()));
  const std::string end = GENERATE("abort", "deregister", "worker");
  CAPTURE(way, end);
  Granting owner{way, write_until_refused};
  Grant grant = owner.pool.grant(owner.peer, owner.pages);
  send_handle(owner.peer, grant.handle());
  owner.run_until_told(owner.child);
  if (end == "abort") owner.peer.abort();
  if (end == "deregister") owner.pool.deregister();
  if (end == "worker") destroy(owner.worker);
  if (end != "deregister") {
    owner.run_until_told(owner.child);
    grant.revoke();
  }
  fill(owner.pool, owner.pages, 'o');
  if (end == "deregister") owner.run_until_told(owner.child);
  CHECK(is_filled(owner.pool, owner.pages, 'o'));
}

TEST_CASE("No other connection can use a grant and its handle does not lead to the region") {
  Loopback both{settings_for(EACH_LINK)};
  const halyard::Endpoint stranger = both.worker.connect(both.listener.address());
  const halyard::Endpoint to_stranger = both.listener.accept();
  Region pool = Region::allocate(both.worker, 3 * kPageSize);
  const Grant grant = pool.grant(both.other, every_third_page(pool, 1));
  CHECK(thrown_by([&] { halyard::open_region(stranger, grant.handle()); }).code ==
        Error::no_such_region);

  const Grant own = pool.grant(to_stranger, every_third_page(pool, 0));
  RemoteRegion faulty =
      halyard::open_region(stranger, own.handle(), {.path = TransferPath::messages});
  const RemoteRegion rightful = halyard::open_region(both.peer, grant.handle());
  CHECK(described(rightful).id != described(halyard::open_region(both.peer, pool.handle())).id);
  described(faulty).size += 1;
  CHECK(thrown_by([&] { faulty.write(kPageSize, Data(1, 1)); }).code == Error::out_of_bounds);
  described(faulty).id = described(rightful).id;
  CHECK(thrown_by([&] { faulty.write(0, Data(8, 1)); }).code == Error::no_such_region);
  CHECK(thrown_by([&] { faulty.fetch_add(0, 1); }).code == Error::no_such_region);
  CHECK(contents_of(pool.view()) == Data(3 * kPageSize));
}

TEST_CASE("A grant may have more extents than a message has pieces") {
  const TransferPath path = GENERATE(TransferPath::mapped, TransferPath::messages);
  if (is_on_rdma()) return;
  Loopback both;
  std::vector<Extent> bytes(halyard::limits::max_pieces + 1000);
  Region pool = Region::allocate(both.worker, 2 * bytes.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = {2 * i, 1};
  const Grant grant = pool.grant(both.other, bytes);
  RemoteRegion remote = halyard::open_region(both.peer, grant.handle(), {.path = path});
  const Data data = pattern(bytes.size());
  Data back(bytes.size());
  remote.write(0, data);
  remote.read(0, back);
  CHECK((back == data && contents_of(pool, bytes) == data));
}

TEST_CASE("A grant that cannot be made is a named error and one to a peer that has gone is void") {
  Loopback both;
  Side elsewhere{{}};
  Region pool = Region::allocate(both.worker, 100);
  const std::array<Extent, 1> all{{{0, 100}}};
  const auto refusal = [&](Region& region, const halyard::Endpoint& peer, Extent extent) {
    return thrown_by([&] { std::ignore = region.grant(peer, {&extent, 1}); }).code;
  };
  CHECK(refusal(pool, both.other, {1, 100}) == Error::out_of_bounds);
  CHECK(refusal(pool, both.other, {UINT64_MAX, 2}) == Error::out_of_bounds);
  CHECK(refusal(pool, {}, all[0]) == Error::empty_handle);
  Region foreign = Region::allocate(elsewhere.worker, 100);
  CHECK(refusal(foreign, both.other, all[0]) == Error::bad_argument);
  CHECK(thrown_by([] { Grant{}.revoke(); }).code == Error::empty_handle);

  Region constant = Region::allocate(both.worker, 100, {.read_only = true});
  const Grant of_constant = constant.grant(both.other, all);
  CHECK(halyard::open_region(both.peer, of_constant.handle()).is_read_only());
  const Grant of_nothing = pool.grant(both.other, {});
  CHECK(halyard::open_region(both.peer, of_nothing.handle()).size() == 0);
  constant.deregister();
  CHECK(refusal(constant, both.other, all[0]) == Error::no_such_region);

  both.other.abort();
  Grant late = pool.grant(both.other, all);
  CHECK(!thrown_by([&] { late.revoke(); }).code);
}

TEST_CASE("A rank grants pages to another rank") {
  EACH_LAYOUT(layout);
  Job job{layout, 2, [](Rank& me) {
            Region pool = Region::allocate(me.worker, 9 * kPageSize);
            const halyard::Endpoint other = me.world.connect(1 - me.rank);
            const std::vector<Extent> pages = every_third_page(pool, 1);
            Grant grant = pool.grant(other, pages);
            halyard::RegionHandle handle = grant.handle();
            me.world.sendrecv(handle, 1 - me.rank, 0, handle, 1 - me.rank, 0);
            RemoteRegion remote = halyard::open_region(other, handle);
            remote.write(0, Data(remote.size(), 1));
            me.world.barrier();
            grant.revoke();
            me.world.barrier();
            EXPECT(thrown_by([&] { remote.write(0, Data(8)); }).code == Error::no_such_region);
            me.world.barrier();
            EXPECT(is_filled(pool, pages, 1));
          }};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
