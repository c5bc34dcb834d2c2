#include <sys/mount.h>
#include <sys/resource.h>

#include <algorithm>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::Communicator;
using halyard::LockMode;
using halyard::WindowLock;
using Window = halyard::SharedWindow<std::int64_t>;

Task share_parts(Rank& self) {
  error_code error;
  if (self.layout == Layout::two_hosts) {
    Window::allocate(self.world, 1, error);
    expect_error(error, Error::bad_argument, {"split_shared"});
  }
  Communicator node = co_await self.world.async_split_shared();
  const auto count_of = [](int rank) {
    return static_cast<std::size_t>(rank == 1 ? 0 : 1000 + rank);
  };
  Window window = co_await Window::async_allocate(node, count_of(node.rank()));
  EXPECT(std::ranges::count(window.all(), 0) == std::ssize(window.all()));
  for (std::int64_t round = 1; round <= 100; ++round) {
    co_await window.async_fence();
    std::ranges::fill(window.local(), round * node.rank());
    co_await window.async_fence();
    const std::int64_t* next = window.all().data();
    for (int rank = 0; rank < node.size(); ++rank) {
      const auto part = window.of(rank);
      EXPECT(part.data() == next && part.size() == count_of(rank));
      EXPECT(std::ranges::count(part, round * rank) == std::ssize(part));
      next += part.size();
    }
  }
  EXPECT(thrown_by([&] { return window.of(node.size()); }).code == Error::bad_argument);
  EXPECT(thrown_by([&] { return window.atomic(1, 0); }).code == Error::bad_argument);
  co_await self.world.async_barrier();
}

TEST_CASE("A window's parts follow each other and a fence shows what was written") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 5, [](Rank& self) { self.run(share_parts(self)); }}.succeeded());
}

// Each part has two counters that differ only while its lock is held, and one for atomics.
void count_under_locks(Rank& self) {
  constexpr int rounds = 3000;
  Window window = Window::allocate(self.world, 3);
  const auto add = [&](int rank) {
    ++window.of(rank)[0];
    if (window.of(rank)[0] % 50 == 0) std::this_thread::sleep_for(200us);
    ++window.of(rank)[1];
  };
  for (int i = 0; i < rounds; ++i) {
    const int rank = (self.rank + i) % 2;
    ++window.atomic(0, 2);
    if (i % 10 == 0) {
      const WindowLock lock = window.lock_all(LockMode::exclusive);
      add(rank);
    } else {
      const WindowLock lock = window.lock(rank, LockMode::exclusive);
      add(rank);
    }
    const WindowLock lock =
        i % 7 == 0 ? window.lock_all(LockMode::shared) : window.lock(rank, LockMode::shared);
    EXPECT(window.of(rank)[0] == window.of(rank)[1]);
  }
  window.fence();
  EXPECT(window.of(0)[0] + window.of(1)[0] == std::int64_t{rounds} * self.size);
  EXPECT(window.of(0)[2] == std::int64_t{rounds} * self.size);
}

TEST_CASE("Locks exclude each other and atomics lose no update") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 4, count_under_locks}.succeeded());
}

void lock_a_stopped_rank(Rank& self) {
  Window window = Window::allocate(self.world, 1);
  WindowLock lock = window.lock(0, LockMode::shared);
  window.fence();
  self.parent.tell();
  self.parent.hear();
  window.lock(1, LockMode::exclusive).unlock();
  error_code error;
  EXPECT(!window.lock_all(LockMode::exclusive, {.timeout = 20ms}, error));
  expect_error(error, asio::error::timed_out, {"on rank 0, which is shared"});
  lock = window.lock(1, LockMode::exclusive);
  EXPECT(!window.lock(1, LockMode::shared, {.timeout = 20ms}, error));
  expect_error(error, asio::error::timed_out, {"which rank 0 holds"});

  Outcome waiting;
  window.async_lock(1, LockMode::exclusive, waiting.handler());
  const std::jthread unlocking{[&] {
    std::this_thread::sleep_for(20ms);
    lock.unlock();
  }};
  self.run();
  EXPECT(waiting.is({}));
}

TEST_CASE("A lock needs no help from its rank and a wait for one names the holder") {
  Job job{Layout::shared_memory, 2, lock_a_stopped_rank};
  job.hear_all();
  job[1].stop();
  job[0].tell();
  CHECK(job[0].succeeded());
}

void wait_for_a_holder(Rank& self) {
  Window window = Window::allocate(self.world, 1);
  WindowLock lock;
  if (self.rank == 2) lock = window.lock(0, LockMode::exclusive);
  window.fence();
  self.parent.tell();
  if (self.rank == 2) {
    self.parent.hear();
    {
      const halyard::Worker ended = std::move(self.worker);
    }
    self.parent.hear();
  }
  error_code error;
  EXPECT(!window.lock(0, self.rank == 0 ? LockMode::shared : LockMode::exclusive, error));
  expect_error(error, Error::peer_lost, {"rank 2"});
}

TEST_CASE("The end of a lock's holder is an error for those who wait") {
  Job job{GENERATE(Layout::shared_memory, Layout::tcp), 3, wait_for_a_holder};
  job.hear_all();
  GENERATE(true, false) ? job[2].kill() : job[2].tell();
  CHECK(job.succeeded(2));
}

void ask_for_much(Rank& self) {
  if (self.rank == 0) EXPECT(::mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m") == 0);
  Communicator node = self.world.split_shared();
  if (self.host_of(self.rank) == 0) {
    auto window = halyard::SharedWindow<char>::allocate(node, 64 << 20);
    std::ranges::fill(window.local(), 'x');
    window.fence();
    EXPECT(window.all().size() == 128 << 20 && window.all().front() == window.all().back());
  }

  error_code error;
  Window::allocate(node, node.rank() == 1 ? std::size_t{1} << 42U : 0, error);
  expect_error(error, Error::out_of_memory, {"35184372092928 bytes", "the host has "});
  Window::allocate(node, SIZE_MAX, error);
  EXPECT(error == Error::out_of_memory);
  if (node.rank() == 0) {
    halyard::SharedWindow<char>::allocate(node, 1, error);
  } else {
    Window::allocate(node, 1, error);
  }
  expect_error(error, Error::collective_mismatch, {"elements of 1 bytes", "rank 1 of 8"});

  // With no room for a segment, a new communicator goes by messages.
  const rlimit limit{4096, RLIM_INFINITY};
  EXPECT(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
  Window::allocate(node, 1000, error);
  expect_error(error, Error::out_of_memory, {"ulimit -f allows 4096"});
  self.world.dup().barrier();
  // Long enough for both slots of the status page to be due.
  self.world.probe(self.rank, 0, {.timeout = 600ms}, error);
  self.world.barrier();
  // A build for coverage writes its counts at exit.
  const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  EXPECT(::setrlimit(RLIMIT_FSIZE, &none) == 0);
}

TEST_CASE("A window may be larger than dev shm and one that cannot fit fails on every rank") {
  REQUIRE_HOSTS();
  CHECK(Job{Layout::two_hosts, 4, ask_for_much}.succeeded());
}

}  // namespace
}  // namespace test
