#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <latch>
#include <numeric>
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::DistributedWindow;
using halyard::LockMode;
using Words = std::vector<std::int64_t>;

enum PartMemory : std::uint8_t { kAllocated, kExposed };

/// A window of `memory`, or of as much new memory, as the job's argument says.
DistributedWindow window_like(const Rank& self, Words& memory) {
  return self.argument == kExposed ? halyard::expose_window(self.world, memory)
                                   : halyard::allocate_window(self.world, 8 * memory.size());
}

std::span<std::int64_t> own_words(const DistributedWindow& window) {
  return window.local().as_span<std::int64_t>();
}

Task move_and_combine_words(Rank& self) {
  constexpr std::size_t count = 100'000;
  Words memory(count + 3);
  DistributedWindow window = window_like(self, memory);
  const int next = (self.rank + 1) % self.size;
  const bool shares_memory = !is_on_rdma() && !is_tcp(self.layout) &&
                             self.layout != Layout::messages &&
                             self.host_of(next) == self.host_of(self.rank);
  if (self.argument == kAllocated) EXPECT(window.is_direct(next) == shares_memory);
  EXPECT(window.size_of(next) == 8 * (count + 3));

  Words sent(count);
  Words fetched(count);
  for (int round = 0; round < 3; ++round) {
    std::iota(sent.begin(), sent.end(), self.rank + round);
    co_await window.async_write(next, 0, sent);
    co_await window.async_read(next, 0, fetched);
    EXPECT(fetched == sent);
  }
  co_await window.async_fetch_accumulate(next, 0, sent, halyard::sum, fetched);
  EXPECT(fetched == sent);

  // The first addition is not aligned.
  const std::int32_t one = 1;
  std::int64_t earlier = -1;
  const std::int64_t mark = self.rank + 1;
  for (int i = 0; i < 50; ++i) {
    co_await window.async_accumulate(0, (8 * count) + 1, one, halyard::sum);
    co_await window.async_lock(0, LockMode::exclusive);
    co_await window.async_read(0, 8 * (count + 1), halyard::view_of(earlier));
    co_await window.async_write(0, 8 * (count + 1), halyard::view_of(++earlier));
    window.unlock(0);
  }
  const std::int64_t zero = 0;
  co_await window.async_compare_swap(0, 8 * (count + 2), zero, mark, earlier);
  int winners = earlier == 0 ? 1 : 0;
  co_await self.world.async_allreduce(winners, halyard::sum);
  EXPECT(winners == 1);
  const std::int64_t previous = (self.rank + self.size - 1) % self.size;
  const std::span own = own_words(window);
  EXPECT(own[0] == 2 * (previous + 2) && own[count - 1] == own[0] + (2 * std::int64_t{count - 1}));
  if (self.rank == 0)
    EXPECT(own[count] == 50L * self.size * 256 && own[count + 1] == 50L * self.size);
}

TEST_CASE("A distributed window takes writes and reads and atomics and locks from all hosts") {
  EACH_LAYOUT(layout);
  const RankMain main = [](Rank& self) { self.run(move_and_combine_words(self)); };
  CHECK(Job{layout, 4, main, GENERATE(kAllocated, kExposed)}.succeeded());
}

void misuse_a_window(Rank& self) {
  Words memory(2);
  DistributedWindow window = window_like(self, memory);
  const int other = 1 - self.rank;
  const Words two{1, 2};
  const double real = 1;
  Words fetched(2);
  error_code error;
  for (const std::uint64_t offset : {std::uint64_t{1}, UINT64_MAX - 7}) {
    window.write(other, offset, two, error);
    expect_error(error, Error::out_of_bounds, {"rank " + std::to_string(other)});
  }
  window.read(2, 0, fetched, error);
  EXPECT(error == Error::bad_argument);
  window.accumulate(other, 0, real, halyard::bit_or, error);
  expect_error(error, Error::bad_argument, {"bit_or", "float64"});
  window.fetch_accumulate(other, 0, two[0], halyard::sum, fetched, error);
  expect_error(error, Error::bad_argument, {"differ in size"});
  window.fetch_accumulate(other, 0, fetched, halyard::sum, fetched, error);
  expect_error(error, Error::bad_argument, {"overlap"});
  window.compare_swap(other, 0, two, two, fetched, error);
  expect_error(error, Error::bad_argument, {"one element"});
  EXPECT(thrown_by([&] { window.unlock(other); }).code == Error::bad_argument);

  window.lock(self.rank, LockMode::exclusive);
  window.lock(self.rank, LockMode::shared, error);
  EXPECT(error == Error::bad_argument);
  self.world.barrier();
  window.lock(other, LockMode::shared, {.timeout = 20ms}, error);
  EXPECT(error == asio::error::timed_out);
  self.world.barrier();
  window.unlock(self.rank);
  window.lock(other, LockMode::exclusive);
  window.unlock(other);
  self.world.barrier();
  EXPECT(own_words(window)[0] == 0 && own_words(window)[1] == 0);

  halyard::allocate_window(self.world, self.rank == 1 ? SIZE_MAX : 0, error);
  expect_error(error, Error::out_of_memory, {"rank 1"});
  self.rank == 0 ? halyard::allocate_window(self.world, 0, error)
                 : halyard::expose_window(self.world, fetched, error);
  EXPECT(error == Error::collective_mismatch);
  self.world.barrier();
}

TEST_CASE("A distributed window refuses bad accesses and survives a timeout of a lock") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  CHECK(Job{layout, 2, misuse_a_window, GENERATE(kAllocated, kExposed)}.succeeded());
}

// Rank 1 drops the window while it holds a lock, and stays in the job.
void outlast_a_closed_part(Rank& self) {
  Words memory(1);
  DistributedWindow window = window_like(self, memory);
  if (self.rank == 1) {
    window.lock(0, LockMode::shared);
    window = {};
  }
  self.world.barrier();
  if (self.rank != 1) {
    error_code error;
    window.write(1, 0, Words{1}, error);
    expect_error(error, Error::peer_closed, {"rank 1 has closed"});
    window.lock(1, LockMode::shared, error);
    expect_error(error, Error::peer_closed, {"rank 1 has closed"});
    window.lock(0, LockMode::exclusive, error);
    expect_error(error, Error::peer_closed, {"without giving back the lock on rank 0"});
    window.lock(0, LockMode::shared);
    window.unlock(0);
  }
  self.world.barrier();
  EXPECT(std::ranges::count(memory, 0) == std::ssize(memory));
}

TEST_CASE("A closed part of a distributed window and its locks are errors for the others") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  CHECK(Job{layout, 3, outlast_a_closed_part, GENERATE(kAllocated, kExposed)}.succeeded());
}

// Rank 1 is on the other host. It holds a lock on rank 0 and polls no more, until it is killed.
void outlast_a_remote_holder(Rank& self) {
  Words memory(1);
  DistributedWindow window = window_like(self, memory);
  if (self.rank == 1) window.lock(0, LockMode::exclusive);
  self.world.barrier();
  if (self.rank == 1) {
    self.parent.tell();
    self.parent.hear();
  }
  self.parent.hear();
  error_code error;
  Words fetched{7};
  window.read(1, 0, fetched, {.timeout = 20ms}, error);
  EXPECT(error == asio::error::timed_out);
  Outcome locking;
  window.async_lock(0, LockMode::shared, locking.handler());
  self.parent.tell();
  window.read(1, 0, fetched, error);
  expect_error(error, Error::peer_lost, {"rank 1"});
  self.run();
  EXPECT(locking.is(Error::peer_lost) && fetched[0] == 7);
  self.meet();
}

TEST_CASE("The death of a lock's holder on another host ends the waits of a distributed window") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 3, outlast_a_remote_holder};
  job[1].hear();
  job.tell_all(1);
  for (const int rank : {0, 2}) job[rank].hear();
  job[1].kill();
  for (const int rank : {0, 2}) job[rank].hear();
  job.tell_all(1);
  CHECK(job.succeeded(1));
}

void add_by_both_paths(Rank& self) {
  Words memory(1000);
  DistributedWindow window = window_like(self, memory);
  const Words ones(1000, 1);
  for (int i = 0; i < 300; ++i) window.accumulate(0, 0, ones, halyard::sum);
  self.world.barrier();
  EXPECT(std::ranges::count(own_words(window), self.rank == 0 ? 300 * self.size : 0) == 1000);
}

TEST_CASE("Accumulates are atomic between the ranks of a part's host and those of another") {
  REQUIRE_HOSTS();
  CHECK(Job{Layout::two_hosts, 4, add_by_both_paths, GENERATE(kAllocated, kExposed)}.succeeded());
}

// A handler on another thread has the worker lock, so the write has to wait for its turn.
void drop_a_window_behind_a_write(Rank& self) {
  Words memory(1);
  DistributedWindow window = window_like(self, memory);
  const Words one{1};
  const Words two{2};
  std::latch has_handler_begun{1};
  window.async_write(0, 0, one, [&](const error_code& /*error*/) {
    has_handler_begun.count_down();
    std::this_thread::sleep_for(100ms);
  });
  const std::jthread runner{[&] { self.run(); }};
  has_handler_begun.wait();
  window.async_write(0, 0, two, must_succeed);
  window = {};
  EXPECT(memory == two);
}

TEST_CASE("Nothing lands in exposed memory after the last handle of its window has gone") {
  CHECK(Job{Layout::shared_memory, 1, drop_a_window_behind_a_write, kExposed}.succeeded());
}

// The ranks poll in turns until one has its window. The other then cancels, in the last round.
void cancel_the_end_of_a_making(Rank& self) {
  Words memory(1);
  DistributedWindow window;
  Outcome making;
  asio::cancellation_signal signal;
  const auto keep = [&](const error_code& error, DistributedWindow made) {
    making.handler()(error);
    window = std::move(made);
  };
  self.parent.hear();
  halyard::async_expose_window(self.world, memory,
                               asio::bind_cancellation_slot(signal.slot(), keep));
  do {
    self.run_for(20ms);
    self.parent.tell(window ? "done" : "waiting");
  } while (self.parent.hear() == "poll");
  if (!window) {
    signal.emit(asio::cancellation_type::terminal);
    self.run();
    EXPECT(making.is(asio::error::operation_aborted));
  }
  self.meet();
  if (window) {
    error_code error;
    window.write(1 - self.rank, 0, Words{1}, error);
    expect_error(error, Error::peer_closed, {"has closed"});
  }
  self.meet();
  EXPECT(memory[0] == 0);
}

TEST_CASE("A rank that fails to make a window keeps its memory from one that has succeeded") {
  Job job{Layout::shared_memory, 2, cancel_the_end_of_a_making};
  int rank = 0;
  for (job[rank].tell("poll"); job[rank].hear() != "done"; job[rank].tell("poll")) rank = 1 - rank;
  job.tell_all();
  job.meet();
  job.meet();
  CHECK(job.succeeded());
}

// Rank 0 tries once for each serial number of a lock, and at first rank 1 does not poll.
void retry_a_lock(Rank& self) {
  DistributedWindow window = halyard::allocate_window(self.world, 8);
  error_code error;
  self.parent.tell();
  self.parent.hear();
  if (self.rank == 0) {
    for (int i = 0; i < 65'536; ++i) {
      window.lock(1, LockMode::exclusive, {.timeout = 0s}, error);
      EXPECT(error == asio::error::timed_out);
    }
    self.parent.tell();
  } else {
    self.run_for(1ms);
  }
  window.lock(1, LockMode::exclusive, {.timeout = 300ms}, error);
  const bool holds = !error;
  int holders = holds ? 1 : 0;
  self.world.allreduce(holders, halyard::sum);
  EXPECT(holders <= 1);
  if (holds) window.unlock(1);
  self.world.barrier();

  // The owner now polls, and makes each request wait until it is withdrawn.
  if (self.rank == 1) window.lock(1, LockMode::exclusive);
  self.world.barrier();
  for (int i = 0; i < 200 && self.rank == 0; ++i) {
    window.lock(1, LockMode::shared, {.timeout = 100us}, error);
    EXPECT(error == asio::error::timed_out);
  }
  self.world.barrier();
  self.rank == 1 ? window.unlock(1) : window.lock(1, LockMode::shared);
  self.world.barrier();
}

TEST_CASE("A late answer to a lock that timed out grants no later lock") {
  Job job{Layout::tcp, 2, retry_a_lock};
  job.hear_all();
  job[0].tell();
  job[0].hear();
  job[1].tell();
  CHECK(job.succeeded());
}

// Rank 1 does not poll until rank 0 has given up all its reads.
void retry_a_read(Rank& self) {
  Words memory{5};
  DistributedWindow window = window_like(self, memory);
  self.parent.tell();
  self.parent.hear();
  if (self.rank == 0) {
    Words fetched(1);
    error_code error;
    const std::size_t before = resident_bytes();
    for (int i = 0; i < 50'000; ++i) window.read(1, 0, fetched, {.timeout = 0s}, error);
    EXPECT(error == asio::error::timed_out);
    EXPECT(kSanitized || resident_bytes() < before + (4U << 20U));
    self.parent.tell();
    window.read(1, 0, fetched);
    EXPECT(fetched == memory);
  }
  self.world.barrier();
}

TEST_CASE("Accesses to a distributed window that time out unsent leave no memory behind") {
  Job job{Layout::tcp, 2, retry_a_read, kExposed};
  job.hear_all();
  job[0].tell();
  job[0].hear();
  job[1].tell();
  CHECK(job.succeeded());
}

// Rank 1 answers the write and offers its region, but polls no more when rank 0 opens that.
void write_much_once(Rank& self) {
  Words memory(4096);
  DistributedWindow window = window_like(self, memory);
  const Words ones(memory.size(), 1);
  Outcome writing;
  const auto pass_turn = [&] {
    self.parent.tell();
    self.parent.hear();
  };
  self.world.barrier();
  pass_turn();
  if (self.rank == 0) {
    window.async_write(1, 0, ones, writing.handler());
    self.run_for(20ms);
  }
  pass_turn();
  if (self.rank == 1) {
    EXPECT(self.run_until([&] { return memory == ones; }));
    self.run_for(20ms);
  }
  pass_turn();
  if (self.rank == 0) self.run();
  pass_turn();
  EXPECT(self.rank == 1 || writing.is({}));
  self.world.barrier();
}

TEST_CASE("An executor stops after a large write although the window's owner polls no more") {
  Job job{Layout::tcp, 2, write_much_once, kExposed};
  for (int turn = 0; turn < 4; ++turn) job.meet();
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
