// What communicators and their collectives cost in memory and in time.

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::Communicator;

constexpr std::size_t kOneMiB = std::size_t{1} << 20U;
constexpr std::size_t kMostForIdleCommunicator = std::size_t{256} << 10U;

std::vector<Communicator> duplicates_of(Communicator& world, std::size_t count) {
  std::vector<Communicator> all;
  while (all.size() < count) all.push_back(world.dup());
  return all;
}

long page_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;  // NOLINT(cppcoreguidelines-pro-type-union-access): glibc's layout
}

/// What the segments that this process maps take of the host's memory, whoever has used them.
std::size_t bytes_in_segments() {
  const auto page = static_cast<std::size_t>(::getpagesize());
  std::size_t total = 0;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (!contains(line, "memfd:halyard")) continue;
    void* start = nullptr;
    std::uintptr_t end = 0;
    char dash = 0;
    std::istringstream{line} >> start >> dash >> std::hex >> end;
    std::vector<unsigned char> pages((end - reinterpret_cast<std::uintptr_t>(start)) / page);
    EXPECT(::mincore(start, pages.size() * page, pages.data()) == 0);
    for (const unsigned char state : pages) total += (state & 1U) * page;
  }
  return total;
}

void sum_ones(Communicator& communicator, std::vector<std::int64_t>& data) {
  std::ranges::fill(data, 1);
  communicator.allreduce(data, halyard::sum);
  EXPECT(data.front() == communicator.size() && data.back() == communicator.size());
}

/// Runs the worker until `holds` on all ranks, or for a long time.
template <class Condition>
bool comes_true(Rank& self, Condition holds) {
  std::array all_hold{0};
  for (int round = 0; round < 100 && all_hold[0] == 0; ++round) {
    std::this_thread::sleep_for(100ms);
    all_hold[0] = holds() ? 1 : 0;
    self.world.allreduce(all_hold, halyard::min);
  }
  return all_hold[0] != 0;
}

void reduce_much_on_each(Rank& self) {
  constexpr std::size_t size = 16 * kOneMiB;
  std::vector<std::int64_t> data(size / 8, 1);
  std::vector<Communicator> all = duplicates_of(self.world, 4);
  const auto reduce_on_each = [&] {
    for (Communicator& communicator : all) {
      sum_ones(communicator, data);
      communicator.reduce(data, data, halyard::sum, 0);
      communicator.scan(data, data, halyard::sum);
    }
  };
  const std::size_t before = resident_bytes();
  reduce_on_each();
  EXPECT(kSanitized || resident_bytes() < before + (4 * size));
  EXPECT(kSanitized || comes_true(self, [&] { return resident_bytes() < before + (size / 2); }));
  reduce_on_each();
}

TEST_CASE("Communicators share their scratch memory and it goes back when no call needs it") {
  const Layout layout = GENERATE(Layout::tcp, Layout::two_hosts);
  if (layout == Layout::two_hosts) REQUIRE_HOSTS();
  CHECK(Job{layout, layout == Layout::tcp ? 2 : 4, reduce_much_on_each}.succeeded());
}

void take_turns(Rank& self) {
  std::vector<std::int64_t> data(2 * kOneMiB / 8);
  std::vector<Communicator> all = duplicates_of(self.world, 5);
  // The fewest of several rounds, since a loaded host may pause a rank until its memory expires.
  long fewest = LONG_MAX;
  for (int round = 0; round < 8; ++round) {
    const long before = page_faults();
    for (Communicator& communicator : all) sum_ones(communicator, data);
    fewest = std::min(fewest, page_faults() - before);
  }
  EXPECT(kSanitized || fewest < 100);
}

TEST_CASE("A loop of large collectives over a few communicators finds its pages mapped") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 2, take_turns}.succeeded());
}

void use_each_once(Rank& self) {
  std::vector<std::int64_t> data(kOneMiB / 8);
  std::vector<Communicator> all = duplicates_of(self.world, 100);
  for (Communicator& communicator : all) sum_ones(communicator, data);
  self.world.barrier();
  EXPECT(bytes_in_segments() < all.size() * kMostForIdleCommunicator);

  all.resize(1);
  sum_ones(all.front(), data);
  EXPECT(comes_true(self, [] { return bytes_in_segments() < kMostForIdleCommunicator; }));
  sum_ones(all.front(), data);
}

TEST_CASE("An idle communicator holds little shared memory") {
  CHECK(Job{Layout::shared_memory, 3, use_each_once}.succeeded());
}

void fill_all_queues(Rank& self) {
  const std::size_t before = bytes_in_segments();
  self.parent.tell();  // Ranks that waited in the barrier would open queues for their questions.
  self.parent.hear();
  Data data(40'000);
  self.world.barrier();
  EXPECT(before < static_cast<std::size_t>(self.size) * 16'384);
  for (int step = 1; step < self.size; ++step) {
    const int source = (self.rank + self.size - step) % self.size;
    self.world.sendrecv(pattern(data.size(), self.rank), (self.rank + step) % self.size, 0, data,
                        source, 0);
    EXPECT(data == pattern(data.size(), source));
  }
  self.world.barrier();
  if (self.rank == 0)
    EXPECT(bytes_in_segments() < static_cast<std::size_t>(self.size) * 8 * kOneMiB);
}

TEST_CASE("Queues take memory once they are used, and at most 8 MiB a rank") {
  Job job{Layout::shared_memory, kSanitized ? 16 : 128, fill_all_queues};
  job.meet();
  CHECK(job.succeeded());
}

// Ranks free their communicators in different orders, and at different times.
void make_and_free(Rank& self) {
  std::vector<std::int64_t> data(4);
  Communicator kept;
  long faults = 0;
  for (int round = 0; round < 300; ++round) {
    if (round == 200) faults = page_faults();
    const bool varies = round < 150;
    Communicator whole = self.world.split(0, varies && round % 3 == 0 ? -self.rank : self.rank);
    Communicator half =
        self.world.split(varies && round % 4 == 0 ? self.rank / 2 : self.rank % 2, 0);
    sum_ones(whole, data);
    sum_ones(half, data);
    int number = whole.rank();
    whole.broadcast(number, round % whole.size());
    EXPECT(number == round % whole.size());
    if (varies && round % 5 == self.rank) kept = whole;
    if (self.rank % 2 == 0) whole = {};
  }
  EXPECT(kSanitized || page_faults() - faults < 50);
}

TEST_CASE("A new communicator goes on with the ring of one that was freed") {
  CHECK(Job{Layout::shared_memory, 4, make_and_free}.succeeded());
}

void broadcast_far_ahead(Rank& self) {
  std::vector<Communicator> all = duplicates_of(self.world, 20);
  if (self.rank != 0) self.parent.hear();
  for (std::size_t i = 0; i < all.size(); ++i) {
    Data data = pattern(200'000, self.rank == 0 ? i : 99);
    all[i].broadcast(data, 0);
    EXPECT(data == pattern(data.size(), i));
  }
  if (self.rank == 0) {
    self.parent.tell();
    self.run_until_told(self.parent);
  }
  EXPECT(comes_true(self, [] { return bytes_in_segments() < kOneMiB; }));
}

TEST_CASE("An idle communicator keeps what a late rank has yet to read") {
  Job job{Layout::shared_memory, 3, broadcast_far_ahead};
  job[0].hear();
  std::this_thread::sleep_for(1500ms);
  job.tell_all();
  CHECK(job.succeeded());
}

/// The least processor time of several stretches of messages and barriers.
std::chrono::duration<double> cost_of_traffic(Rank& self) {
  auto least = std::chrono::duration<double>::max();
  for (int stretch = 0; stretch < 5; ++stretch) {
    const auto before = cpu_time();
    for (int i = 0; i < 100; ++i) {
      std::array word{i};
      if (self.rank == 0) self.world.send(word, 1, 0);
      self.world.receive(word, 1 - self.rank, 0);
      if (self.rank == 1) self.world.send(word, 0, 0);
      self.world.barrier();
      // The other rank falls asleep, and so is woken once for each round.
      if (self.rank == 1) std::this_thread::sleep_for(500us);
    }
    least = std::min(least, cpu_time() - before);
  }
  return least;
}

void wait_on_thousands(Rank& self) {
  constexpr int count = 2000;
  auto window = halyard::SharedWindow<int>::allocate(self.world, 1);
  halyard::WindowLock lock;
  if (self.rank == 1) lock = window.lock(0, halyard::LockMode::exclusive);
  const auto alone = cost_of_traffic(self);
  std::vector<Communicator> all = duplicates_of(self.world, count);
  int done = 0;
  const auto on_done = [&](const error_code& error, const auto&... /*results*/) {
    done += error ? 0 : 1;
  };
  const auto start_all = [&] {
    for (Communicator& communicator : all) {
      communicator.async_barrier(on_done);
      window.async_lock(0, halyard::LockMode::shared, on_done);
    }
  };
  if (self.rank == 0) start_all();
  EXPECT(cost_of_traffic(self) < 5 * alone);
  if (self.rank == 1) {
    lock.unlock();
    std::ranges::reverse(all);
    start_all();
  }
  self.run();
  EXPECT(done == 2 * count);
}

TEST_CASE("Thousands of waiting collectives and locks cost other traffic little and then all end") {
  const Arguments short_spin(2, "HALYARD_SPIN=20us");
  CHECK(Job{Layout::shared_memory, 2, wait_on_thousands, 0, short_spin}.succeeded());
}

void differ_beside_many(Rank& self) {
  std::vector<Communicator> all = duplicates_of(self.world, 100);
  std::vector<Outcome> outcomes(all.size());
  std::array word{0};
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i].async_broadcast(word, 1 - self.rank, outcomes[i].handler());
  self.run();
  for (const Outcome& outcome : outcomes) EXPECT(outcome.is(Error::collective_mismatch));
}

TEST_CASE("Ranks that wait for each other on many communicators find every mismatch") {
  CHECK(Job{Layout::shared_memory, 2, differ_beside_many}.succeeded());
}

void work_while_not_dumpable(Rank& self) {
  // With its capabilities, root could open the others' descriptors anyway.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> none{};
  EXPECT(::syscall(SYS_capset, &header, none.data()) == 0 && ::prctl(PR_SET_DUMPABLE, 0) == 0);
  std::array first{::getpid()};
  self.world.broadcast(first, 0);
  std::error_code refusal;
  const bool is_open =
      std::filesystem::exists("/proc/" + std::to_string(first[0]) + "/fd/1", refusal);
  EXPECT(self.rank == 0 || !is_open);

  Communicator world = halyard::join(self.worker);
  Communicator half = world.split(self.rank % 2, -self.rank);
  halyard::Buffer buffer{halyard::MemoryKind::shared, kOneMiB};
  for (Communicator communicator : {world, half}) {
    auto window = halyard::SharedWindow<int>::allocate(communicator, 1);
    window.local()[0] = 7;
    window.fence();
    EXPECT(std::ranges::count(window.all(), 7) == communicator.size());
    std::ranges::fill(buffer.as_span<int>(), 1);
    communicator.allreduce(halyard::elements_of<int>(buffer), halyard::sum);
    EXPECT(buffer.as_span<int>().back() == communicator.size());
  }
  halyard::copy(buffer, pattern(kOneMiB, static_cast<std::size_t>(self.rank)));
  half.broadcast(halyard::elements_of<std::uint8_t>(buffer), 0);
  EXPECT(std::ranges::equal(buffer.as_span<std::uint8_t>(),
                            pattern(kOneMiB, 2 + (static_cast<std::size_t>(self.rank) % 2))));

  const auto region = halyard::Region::allocate(self.worker, 8);
  halyard::RegionHandle handle = region.handle();
  world.broadcast(handle, 0);
  halyard::open_region(world.connect(0), handle).fetch_add(0, 1);
  world.barrier();
  EXPECT(self.rank != 0 || region.view().as_span<std::int64_t>()[0] == self.size);
  ::prctl(PR_SET_DUMPABLE, 1);  // The leak checker traces its own process.
}

TEST_CASE("Ranks that are not dumpable have communicators and windows and buffers and regions") {
  CHECK(Job{Layout::shared_memory, 4, work_while_not_dumpable}.succeeded());
}

void fork_with_a_lock(Rank& self) {
  auto window = halyard::SharedWindow<int>::allocate(self.world, 1);
  halyard::WindowLock lock = window.lock(self.rank, halyard::LockMode::exclusive);
  const pid_t child = ::fork();
  if (child == 0) {
    lock.unlock();
    ::_exit(0);
  }
  ::waitpid(child, nullptr, 0);
  window.fence();
  error_code error;
  EXPECT(!window.lock(1 - self.rank, halyard::LockMode::shared, {.timeout = 10ms}, error));
  window.fence();
}

TEST_CASE("A forked child does not unlock its parent's window") {
  CHECK(Job{Layout::shared_memory, 2, fork_with_a_lock}.succeeded());
}

}  // namespace
}  // namespace test
