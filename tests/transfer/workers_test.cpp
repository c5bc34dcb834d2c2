// One region that several workers serve.

#include <deque>
#include <future>
#include <memory>
#include <semaphore>
#include <thread>

#include "messaging/handles.hpp"
#include "transfer/pages.hpp"

namespace test {
namespace {

/// A worker with a client and a thread of its own.
struct Served : Pair {
  Served(const Way& way, ChildMain main) : Pair{way.fabric, main, static_cast<int>(way.path)} {}

  std::jthread thread{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) run_for(5ms);
  }};
};

constexpr std::uint64_t kAdditions = 300;

void count_by_name_and_handle(Child& child) {
  RemoteRegion by_handle = open_next(child);
  RemoteRegion by_name = halyard::open_region(child.peer, "early", {.path = by_handle.path()});
  EXPECT(by_name.size() == by_handle.size());
  by_name = halyard::open_region(child.peer, "late", {.path = TransferPath::messages});
  EXPECT(thrown_by([&] { halyard::open_region(child.peer, "kept"); }).code ==
         Error::no_such_region);
  for (std::uint64_t i = 0; i < kAdditions; ++i) (i % 2 == 0 ? by_handle : by_name).fetch_add(8, 1);
  child.parent.tell();
  child.parent.hear();
  for (RemoteRegion remote : {by_handle, by_name})
    EXPECT(thrown_by([&] { remote.fetch_add(8, 1); }).code == Error::no_such_region);
  EXPECT(thrown_by([&] { halyard::open_region(child.peer, "early"); }).code ==
         Error::no_such_region);
}

TEST_CASE(
    "The clients of several workers reach one region by the same path and their atomics add up") {
  EACH_WAY(way);
  std::deque<Served> workers;
  for (int i = 0; i < 3; ++i) workers.emplace_back(way, count_by_name_and_handle);
  Region pool = Region::allocate(workers[0].worker, 16, {.kind = way.kind});
  halyard::copy(pool.view(), Data(16));
  pool.publish("early");
  for (Served& served : workers) pool.serve_on(served.worker);
  pool.serve_on(workers[1].worker);
  pool.publish("late");
  pool.publish("kept", {"somebody else"});
  for (Served& served : workers) send_handle(served.peer, pool.handle());
  for (const Served& served : workers) served.child.hear();
  pool.deregister();
  for (Served& served : workers) {
    served.child.tell();
    CHECK(served.child.succeeded());
  }
  CHECK(pool.view().as_span<std::uint64_t>()[1] == 3 * kAdditions);
}

TEST_CASE(
    "A deregistration covers the writers of another worker whether or not a thread polls that") {
  EACH_WAY(way);
  const bool is_polled = GENERATE(true, false);
  const std::string how = GENERATE("writer runs", "writer is stopped", "first worker has ended",
                                   "by a grant", "dropped");
  if (how == "dropped" && way.kind == MemoryKind::shared) return;
  if (how == "by a grant" && way.path == TransferPath::rdma) return;
  CAPTURE(is_polled, how);
  Side first{settings_for(way.fabric)};
  Served second{way, write_until_refused};
  Data memory(how == "dropped" ? 8'000'000 : 0);
  Region pool = how == "dropped"
                    ? Region::register_writable(first.worker, memory)
                    : Region::allocate(first.worker, is_on_rdma() ? kRegionSize : 8'000'000,
                                       {.kind = way.kind});
  const halyard::MutableView view = pool.view();
  pool.serve_on(second.worker);
  if (how == "first worker has ended") destroy(first.worker);
  const Grant grant = pool.grant(second.peer, every_third_page(pool, 0));
  send_handle(second.peer, how == "by a grant" ? grant.handle() : pool.handle());
  second.child.hear();
  if (how == "writer is stopped") second.child.stop();
  if (!is_polled) second.thread = {};

  how == "dropped" ? void(pool = {}) : pool.deregister();
  const Data marker(view.size(), 0xee);
  halyard::copy(view, marker);
  if (how == "writer is stopped") second.child.resume();
  is_polled ? second.child.hear() : second.run_until_told(second.child);
  CHECK(contents_of(view) == marker);
}

void fill_each_grant(Child& child) {
  for (std::uint8_t request = 1; request <= 50; ++request) {
    RemoteRegion remote = open_next(child);
    const Data data(remote.size(), request);
    remote.async_write(0, data, must_succeed);
    remote.flush({.notify = {{.id = 2}}});
    child.run();
  }
}

TEST_CASE("Threads grant and revoke pages of one pool on their own workers") {
  const Fabric fabric = EACH_LINK;
  TransferPath path = is_tcp(fabric) ? TransferPath::messages : TransferPath::mapped;
  if (is_on_rdma()) path = TransferPath::direct;
  std::deque<Pair> workers;
  for (int i = 0; i < 3; ++i) workers.emplace_back(fabric, fill_each_grant, static_cast<int>(path));
  const Region pool = Region::allocate(workers[0].worker, 12 * kPageSize);
  const auto serve = [&](std::size_t index) {
    Pair& own = workers[index];
    Region shared = pool;
    shared.serve_on(own.worker);
    const std::vector<Extent> pages = every_third_page(pool, index);
    for (std::uint8_t request = 1; request <= 50; ++request) {
      Grant grant = shared.grant(own.peer, pages);
      send_handle(own.peer, grant.handle());
      own.peer.receive_data(2, {});
      grant.revoke();
      EXPECT(is_filled(pool, pages, request));
    }
  };
  std::vector<std::future<void>> threads;
  threads.reserve(workers.size());
  for (std::size_t i = 0; i < workers.size(); ++i)
    threads.push_back(std::async(std::launch::async, serve, i));
  for (auto& thread : threads) CHECK_NOTHROW(thread.get());
}

TEST_CASE(
    "A name that one worker has taken is refused on all and a worker's end leaves the others") {
  Loopback first;
  Loopback second;
  Region pool = Region::allocate(first.worker, 8);
  Region rival = Region::allocate(second.worker, 8);
  rival.publish("taken");
  pool.publish("taken");
  CHECK(thrown_by([&] { pool.serve_on(second.worker); }).code == Error::name_taken);
  CHECK(thrown_by([&] { halyard::open_region(second.peer, pool.handle()); }).code ==
        Error::no_such_region);

  pool = Region::allocate(first.worker, 8);
  pool.serve_on(second.worker);
  CHECK(thrown_by([&] { pool.publish("taken"); }).code == Error::name_taken);
  CHECK(thrown_by([&] { halyard::open_region(first.peer, "taken"); }).code ==
        Error::no_such_region);
  destroy(second.worker);
  pool.serve_on(std::make_unique<Side>(halyard::Settings{})->worker);
  pool.publish("free");
  CHECK(halyard::open_region(first.peer, "free").fetch_add(0, 1) == 0);
  pool.deregister();
  CHECK(thrown_by([&] { pool.serve_on(first.worker); }).code == Error::no_such_region);
}

/// Keeps a worker's lock, in a handler, for as long as it exists.
class Busy {
 public:
  explicit Busy(Loopback& side) {
    side.peer.async_flush([this](const error_code& /*error*/) {
      entered_.release();
      may_leave_.acquire();
    });
    thread_ = std::jthread{[&side] { side.run(); }};
    entered_.acquire();
  }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { may_leave_.release(); }

 private:
  std::binary_semaphore entered_{0};
  std::binary_semaphore may_leave_{0};
  std::jthread thread_;
};

TEST_CASE("A worker that joins in the middle of a publish keeps the region from other identities") {
  Side first{{}};
  Loopback second;
  Loopback third;
  Loopback late;
  Region pool = Region::allocate(first.worker, 8);
  pool.serve_on(second.worker);
  pool.serve_on(third.worker);
  // The publish checks the name on each worker, and then waits to set it on the second.
  auto busy = std::make_unique<Busy>(third);
  auto published = std::async(std::launch::async, [&] { pool.publish("kept", {"somebody else"}); });
  std::this_thread::sleep_for(50ms);
  busy = std::make_unique<Busy>(second);
  std::this_thread::sleep_for(50ms);
  pool.serve_on(late.worker);
  busy = nullptr;
  published.get();
  CHECK(thrown_by([&] { halyard::open_region(late.peer, pool.handle()); }).code ==
        Error::no_such_region);
}

TEST_CASE("A region keeps nothing of a worker that has ended") {
  Side first{{}};
  Region pool = Region::allocate(first.worker, 8);
  std::weak_ptr<halyard::Scheduler> ended;
  {
    Side second{{}};
    pool.serve_on(second.worker);
    ended = halyard::detail::HandleAccess::state_of(second.worker)->engine.weak_from_this();
  }
  CHECK(ended.expired());
  CHECK_NOTHROW(pool.deregister());
}

TEST_CASE("Dropping an allocated region takes it from all its workers") {
  Side first{{}};
  Loopback second;
  Region pool = Region::allocate(first.worker, 8);
  pool.publish("pool");
  pool.serve_on(second.worker);
  RemoteRegion remote = halyard::open_region(second.peer, "pool");
  pool = {};
  CHECK(thrown_by([&] { remote.fetch_add(0, 1); }).code == Error::no_such_region);
  CHECK(!thrown_by([&] { Region::allocate(second.worker, 8).publish("pool"); }).code);
}

}  // namespace
}  // namespace test
