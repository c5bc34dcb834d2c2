// Jobs that form with no launcher.

#include <bit>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <condition_variable>
#include <map>
#include <mutex>
#include <random>

#include "bootstrap/venue.hpp"
#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::JoinOptions;
using Worlds = std::vector<halyard::Communicator>;

class MapStore final : public halyard::KeyValueStore {
 public:
  void set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock{mutex_};
    values_[key] = value;
    history_.push_back(value);
    changed_.notify_all();
  }

  std::optional<std::string> get(const std::string& key, std::chrono::milliseconds time) override {
    std::unique_lock lock{mutex_};
    ++gets;
    if (is_broken) throw std::runtime_error{"the store is broken"};
    if (!changed_.wait_until(lock, std::chrono::system_clock::now() + time,
                             [&] { return values_.contains(key); }))
      return std::nullopt;
    return values_[key];
  }

  std::vector<std::string> history() {
    const std::scoped_lock lock{mutex_};
    return history_;
  }

  std::atomic<int> gets = 0;
  std::atomic<bool> is_broken = false;

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  std::vector<std::string> history_;
};

halyard::Key key_of(char letter) { return halyard::Key::from_text(std::string(32, letter)); }

std::string free_address(Side& side) { return side.worker.listen("127.0.0.1:0").address(); }

/// Starts to join as one rank. The result goes into `worlds`, which also gives the size.
void start_rank(halyard::Worker& worker, JoinOptions options, int rank, Worlds& worlds) {
  options.rank = rank;
  options.size = static_cast<int>(worlds.size());
  halyard::async_join(worker, options,
                      [&worlds, rank](const error_code& error, halyard::Communicator world) {
                        must_succeed(error);
                        worlds[rank] = std::move(world);
                      });
}

void start_ranks(Side& side, const JoinOptions& options, Worlds& worlds) {
  for (int rank = 0; rank < std::ssize(worlds); ++rank)
    start_rank(side.worker, options, rank, worlds);
}

Task exercise(halyard::Communicator world) {
  const int rank = world.rank();
  const int size = world.size();
  for (const std::size_t count : {std::size_t{1}, std::size_t{300'000}}) {
    std::vector<int> numbers(count, rank + 1);
    co_await world.async_allreduce(numbers, halyard::sum);
    EXPECT(numbers == std::vector<int>(count, size * (size + 1) / 2));
  }
  const int previous = (rank + size - 1) % size;
  const Data sent = pattern(4 << 20, rank);
  Data received(sent.size());
  co_await world.async_sendrecv(sent, (rank + 1) % size, 0, received, previous, 0);
  EXPECT(received == pattern(sent.size(), previous));

  const halyard::Communicator node = co_await world.async_split_shared();
  auto window = co_await halyard::SharedWindow<int>::async_allocate(node, 1, asio::use_awaitable);
  {
    const halyard::WindowLock lock = co_await window.async_lock(0, halyard::LockMode::exclusive);
    window.of(0)[0] += 1;
  }
  co_await window.async_fence();
  EXPECT(window.of(0)[0] == node.size());
  co_await world.async_barrier();
}

void exercise_all(Side& side, const Worlds& worlds) {
  for (const halyard::Communicator& world : worlds) {
    asio::co_spawn(side.io, exercise(world), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }
  side.run();
}

TEST_CASE("One process can hold all ranks of a job") {
  const Fabric fabric = EACH_LINK;
  const bool has_one_worker = GENERATE(true, false);
  CAPTURE(fabric, has_one_worker);
  const ScopedVariable unreachable_launcher{"PMI_FD", "none"};
  Side side{settings_for(fabric)};
  std::deque<halyard::Worker> workers;
  Worlds worlds(3);
  const JoinOptions options{.address = free_address(side)};
  for (int rank = 0; rank < 3; ++rank) {
    if (!has_one_worker)
      workers.emplace_back(halyard::Runtime{settings_for(fabric)}, side.io.get_executor());
    start_rank(has_one_worker ? side.worker : workers.back(), options, rank, worlds);
  }
  side.run();
  exercise_all(side, worlds);

  // A rank that leaves is not dead, and what it has sent arrives.
  const std::size_t sent = 3;
  worlds[1].async_send(sent, 0, 0, must_succeed);
  side.run();
  worlds[1] = {};
  std::size_t number = 0;
  Outcome last;
  worlds[0].async_receive(number, 1, 0, must_succeed);
  worlds[0].async_receive(number, 1, 0, last.handler());
  side.run();
  CHECK(number == sent);
  CHECK(last.is(Error::peer_closed));
  CHECK(worlds[0].failed_ranks().empty());
}

TEST_CASE("Jobs form through one store at once and one after the other") {
  Side side{{}};
  const auto store = std::make_shared<MapStore>();
  for (int round = 0; round < 2; ++round) {
    Worlds first(2);
    Worlds second(3);
    start_ranks(side, {.store = store, .name = "first"}, first);
    start_ranks(side, {.key = key_of('k'), .store = store, .name = "second"}, second);
    side.run();
    CHECK(store.use_count() == 1);
    first.insert(first.end(), second.begin(), second.end());
    exercise_all(side, first);
  }
}

TEST_CASE("Whoever reads the store cannot join a job that has a key") {
  Side side{{}};
  const auto store = std::make_shared<MapStore>();
  Worlds worlds(2);
  start_rank(side.worker, {.key = key_of('k'), .store = store}, 0, worlds);
  for (const halyard::Key& key : {halyard::Key{}, key_of('x')}) {
    const Thrown thrown = thrown_by(
        [&] { halyard::join(side.worker, {.rank = 1, .size = 2, .key = key, .store = store}); });
    CHECK(contains(thrown.what, "key"));
  }
  start_rank(side.worker, {.key = key_of('k'), .store = store}, 1, worlds);
  side.run();
  exercise_all(side, worlds);
  for (const std::string& value : store->history()) CHECK_FALSE(contains(value, "kkkk"));
}

TEST_CASE("A join lets go of its store and its address when it is cancelled") {
  Side side{{}};
  const auto store = std::make_shared<MapStore>();
  const bool has_store = GENERATE(true, false);
  const int rank = GENERATE(0, 1);
  JoinOptions options{.rank = rank, .size = 2};
  if (has_store) options.store = store;
  if (!has_store) options.address = free_address(side);
  asio::cancellation_signal signal;
  Outcome outcome;
  halyard::async_join(side.worker, options,
                      asio::bind_cancellation_slot(signal.slot(), outcome.handler()));
  REQUIRE(side.run_until([&] { return !has_store || store->gets + store->history().size() > 0; }));
  signal.emit(asio::cancellation_type::terminal);
  side.run();
  CHECK(outcome.is(asio::error::operation_aborted));
  REQUIRE(side.run_until([&] { return store.use_count() <= 2; }));

  // Rank 1 first finds what the cancelled rank 0 has left in the store.
  Worlds worlds(2);
  const int gets = store->gets;
  start_rank(side.worker, options, 1, worlds);
  REQUIRE(side.run_until([&] { return !has_store || store->gets > gets; }));
  start_rank(side.worker, options, 0, worlds);
  side.run();
  exercise_all(side, worlds);
}

TEST_CASE("A join by options names what is wrong") {
  Side side{{}};
  const auto store = std::make_shared<MapStore>();
  const auto error_of = [&](const JoinOptions& options) {
    return thrown_by([&] { halyard::join(side.worker, options); });
  };
  for (const JoinOptions& options : std::vector<JoinOptions>{
           {.rank = 0},
           {.size = 2, .store = store},
           {.rank = 2, .size = 2, .store = store},
           {.rank = 0, .size = 2},
           {.rank = 0, .size = 2, .address = "127.0.0.1"},
           {.rank = 0, .size = 2, .address = "127.0.0.1:0"},
           {.rank = 0, .size = 2, .address = "127.0.0.1:1", .store = store},
           {.key = key_of('k')},
           {.ticket = "nonsense"},
           {.rank = 0, .ticket = halyard::Invitation{"127.0.0.1:0"}.ticket()}}) {
    CHECK(error_of(options).code == Error::bad_argument);
  }
  CHECK(error_of({.timeout = 10ms, .rank = 1, .size = 2, .store = store}).code ==
        asio::error::timed_out);
  store->set("halyard/", "something else");
  CHECK(contains(error_of({.rank = 1, .size = 2, .store = store}).what, "is not Halyard's"));
  store->is_broken = true;
  const Thrown broken = error_of({.rank = 1, .size = 2, .store = store});
  CHECK(broken.code == Error::launcher_failure);
  CHECK(contains(broken.what, "the store is broken"));
}

TEST_CASE("A join still takes plain options") {
  Side side{{}};
  const halyard::Options plain{.timeout = 60s};
  error_code error;
  CHECK(halyard::join(side.worker, plain).size() == 1);
  CHECK(halyard::join(side.worker, plain, error).size() == 1);
  CHECK(halyard::join(side.worker, {60s}, error).size() == 1);
  Outcome outcome;
  halyard::async_join(side.worker, plain, outcome.handler());
  halyard::async_join(side.worker, plain)(outcome.handler());
  halyard::async_join(side.worker, JoinOptions{})(outcome.handler());
  side.run();
  CHECK(outcome.calls == 3);
  CHECK_FALSE(outcome.error);
}

TEST_CASE("A join refuses a queue") {
  Side side{{}};
  // The default stream of device 0, for which a real `Queue` would need a GPU.
  const halyard::Options options{
      .queue = std::bit_cast<halyard::QueueRef>(std::array<std::intptr_t, 2>{0, 1})};
  CHECK(thrown_by([&] { halyard::join(side.worker, options); }).code == Error::bad_argument);
  Outcome outcome;
  halyard::async_join(side.worker, options, outcome.handler());
  side.run();
  CHECK(outcome.is(Error::bad_argument));
}

TEST_CASE("Hosts meet at an address with a key") {
  REQUIRE_HOSTS()
  const Host first;
  const Host second{&first};
  first.link("wire", "10.1.0.1/24", second, "10.1.0.2/24");
  const Process::Main main = [](const Line& parent, const Arguments& arguments) {
    Side side{{}};
    const Thrown thrown = thrown_by([&] {
      side.run(exercise(halyard::join(side.worker, {.rank = std::stoi(arguments[0]),
                                                    .size = 2,
                                                    .key = key_of(arguments[1][0]),
                                                    .address = "10.1.0.1:7000"})));
    });
    parent.tell(thrown.code == Error::wrong_key ? "wrong key" : "done" + thrown.what);
  };
  const Process master{main, {"0", "k"}, first.launcher()};
  CHECK(Process(main, {"1", "x"}, second.launcher()).hear() == "wrong key");
  const Process other{main, {"1", "k"}, second.launcher()};
  CHECK(other.hear() == "done");
  CHECK(master.hear() == "done");
}

TEST_CASE("A damaged ticket is refused or read as it stands") {
  using halyard::bootstrap::Venue;
  const std::string whole = Venue{std::string(64, 'a'), 7000, "10.0.0.1 fd00::1"}.text();
  CHECK(Venue::parse(whole).value_or(Venue{}).hosts == "10.0.0.1 fd00::1");
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): to repeat a failure
  for (int round = 0; round < 100'000; ++round) {
    std::string text = whole.substr(0, 1 + (random() % (2 * whole.size())));
    for (auto changes = random() % 3; changes > 0; --changes)
      text[random() % text.size()] = random() % 2 == 0 ? ':' : static_cast<char>(random());
    const std::optional<Venue> venue = Venue::parse(text);
    if (!venue) continue;
    EXPECT(venue->secret.size() == Venue::kSecretSize && !venue->hosts.empty());
    EXPECT(Venue::parse(venue->text()).value_or(Venue{}).text() == venue->text());
  }
}

}  // namespace
}  // namespace test
