// What collectives in two levels send between hosts, how their stages overlap, and how they fail.

#include <algorithm>
#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <numeric>

#include "collective/affine.hpp"
#include "collective/many_hosts.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using halyard::Communicator;

enum class Staged : std::uint8_t {
  broadcast,
  reduce,
  allreduce,
  allgather,
  reduce_scatter,
  alltoall
};

/// The buffers of a call whose larger one has `size` bytes. Its root is rank 0.
class StagedCall {
 public:
  StagedCall(Communicator group, Staged what, std::size_t size)
      : group_{std::move(group)},
        what_{what},
        input_(what == Staged::allgather ? size / group_.size() : size),
        output_(what == Staged::reduce_scatter ? size / group_.size() : size) {}

  template <class Handler>
  void start(Handler handler, halyard::Timeout timeout = {}) {
    const auto by = halyard::max;
    switch (what_) {
      case Staged::broadcast:
        return group_.async_broadcast(output_, 0, {.timeout = timeout}, handler);
      case Staged::reduce:
        return group_.async_reduce(input_, output_, by, 0, {.timeout = timeout}, handler);
      case Staged::allreduce:
        return group_.async_allreduce(input_, output_, by, {.timeout = timeout}, handler);
      case Staged::allgather:
        return group_.async_allgather(input_, output_, {.timeout = timeout}, handler);
      case Staged::reduce_scatter:
        return group_.async_reduce_scatter(input_, output_, by, {.timeout = timeout}, handler);
      case Staged::alltoall:
        return group_.async_alltoall(input_, output_, {.timeout = timeout}, handler);
    }
  }

  error_code run(Side& side, halyard::Timeout timeout = {}) {
    error_code result = asio::error::in_progress;
    start([&](const error_code& error) { result = error; }, timeout);
    side.run();
    return result;
  }

  /// Overwrites both buffers, as their owner may once the handler has run. No result has the
  /// output's new value.
  void reuse_buffers() {
    std::ranges::fill(input_, 1);
    std::ranges::fill(output_, 2);
  }
  [[nodiscard]] bool is_untouched_since_reuse() const {
    return input_ == Data(input_.size(), 1) && output_ == Data(output_.size(), 2);
  }

 private:
  Communicator group_;
  Staged what_;
  Data input_;
  Data output_;
};

using Sent = std::vector<std::uint64_t>;

/// Counts the payload that this rank sends to each rank of the other hosts.
class Meter {
 public:
  Meter(Communicator& world, std::string_view hosts) {
    for (int rank = 0; rank < world.size(); ++rank) {
      const bool is_remote = hosts[rank] != hosts[world.rank()];
      peers_.push_back(is_remote ? std::optional{world.connect(rank)} : std::nullopt);
    }
    world.barrier();
    restart();
  }

  void restart() { start_ = totals(); }

  [[nodiscard]] Sent sent() const {
    Sent bytes = totals();
    for (std::size_t rank = 0; rank < bytes.size(); ++rank) bytes[rank] -= start_[rank];
    return bytes;
  }

  [[nodiscard]] std::uint64_t sum() const {
    const Sent bytes = sent();
    return std::reduce(bytes.begin(), bytes.end());
  }

  Sent of(ManyHosts& job, Staged what, std::size_t size) {
    restart();
    EXPECT(!StagedCall(job.world, what, size).run(job));
    return sent();
  }

 private:
  [[nodiscard]] Sent totals() const {
    Sent bytes;
    for (const auto& peer : peers_) bytes.push_back(peer ? peer->counters().bytes_sent : 0);
    return bytes;
  }

  std::vector<std::optional<halyard::Endpoint>> peers_;
  Sent start_;
};

// Every count below divides it, and so do its slices.
constexpr std::size_t kSliced = std::size_t{3} << 20U;

void send_shares(Rank& self) {
  constexpr std::string_view hosts = "abcabc";
  ManyHosts job{self, hosts};
  Meter meter{job.world, hosts};
  // Ranks 0 to 2 carry the first share, and 3 to 5 the second.
  const auto to_carriers = [&](std::array<std::uint64_t, 3> bytes) {
    Sent expected(hosts.size());
    for (int host = 0; host < 3; ++host) {
      if (host != self.rank % 3) expected[(self.rank / 3 * 3) + host] = bytes.at(host);
    }
    return expected;
  };
  const auto to_each = [&](std::uint64_t bytes) { return to_carriers({bytes, bytes, bytes}); };
  const bool is_with_root = self.rank % 3 == 0;
  constexpr std::size_t share = kSliced / 2;
  EXPECT(meter.of(job, Staged::broadcast, kSliced) == to_carriers({0, share / 2, share / 2}));
  EXPECT(meter.of(job, Staged::reduce, kSliced) == to_each(is_with_root ? 0 : share / 2));
  EXPECT(meter.of(job, Staged::allreduce, kSliced) == to_each(2 * share / 3));
  EXPECT(meter.of(job, Staged::allgather, kSliced) == to_each(share / 3));
  EXPECT(meter.of(job, Staged::reduce_scatter, kSliced) == to_each(share / 3));

  constexpr std::size_t block = 10;
  const std::size_t of_leader = self.rank < 3 ? 2 * block : 0;
  EXPECT(meter.of(job, Staged::allgather, 6 * block) == to_each(of_leader));
  EXPECT(meter.of(job, Staged::reduce_scatter, 6 * block) == to_each(of_leader));
  EXPECT(meter.of(job, Staged::alltoall, 6 * block) == to_each(2 * of_leader));
  job.world.barrier();
}

TEST_CASE("Across hosts each rank carries its share of much data, and one rank all of a little") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(6, send_shares).succeeded());
}

void carry_in_turns(Rank& self) {
  constexpr std::string_view hosts = "aabab";
  ManyHosts job{self, hosts};
  Meter meter{job.world, hosts};
  meter.of(job, Staged::allreduce, kSliced);
  std::array sums{meter.sum()};
  const std::uint64_t fair = kSliced / job.world.local_size();
  EXPECT(sums[0] > fair * 9 / 10 && sums[0] < fair * 11 / 10);
  job.world.allreduce(sums, halyard::sum);
  EXPECT(sums[0] == 2 * kSliced);
}

TEST_CASE("On a host with more ranks than another, all take turns to carry a share") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(5, carry_in_turns).succeeded());
}

void bundle_blocks(Rank& self) {
  const Meter meter{self.world, "aaaaaabbbbbb"};
  EXPECT(!StagedCall(self.world, Staged::alltoall, 12'000).run(self));
  Sent expected(12);
  expected[(self.rank + 6) % 12] = 6000;
  EXPECT(meter.sent() == expected);
  self.world.barrier();
}

TEST_CASE("In an alltoall of many small blocks each rank sends to one rank of the other host") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(12, bundle_blocks).succeeded());
}

// Some ranks hold back, so that no slice can finish. The others must get four slices of sixteen
// through their first stage and onto the network, and no more.
void run_ahead(Rank& self) {
  const auto what = static_cast<Staged>(self.argument);
  const Meter meter{self.world, "aabb"};
  StagedCall call{self.world, what, kSliced};
  Outcome outcome;
  const bool is_ahead = self.rank < 2;
  const std::size_t all = kSliced / (what == Staged::allreduce ? 2 : 4);
  if (is_ahead) {
    call.start(outcome.handler());
    while (meter.sum() < all / 4) self.run_for(1ms);
  }
  self.meet();
  if (is_ahead) EXPECT(meter.sum() == all / 4 && outcome.calls == 0);
  self.meet();
  if (!is_ahead) call.start(outcome.handler());
  self.run();
  EXPECT(outcome.is({}) && meter.sum() == all);
  self.world.barrier();
}

TEST_CASE("A few later slices pass through a host while the first is still on the network") {
  REQUIRE_HOSTS();
  const Staged what = GENERATE(Staged::allreduce, Staged::allgather, Staged::reduce_scatter);
  CAPTURE(what);
  Job job = job_without_devices(4, run_ahead, static_cast<int>(what));
  job.meet();
  job.meet();
  CHECK(job.succeeded());
}

// Rank 1 holds back, and the data is more than the ring holds. So the stage on the root's host
// cannot end, and yet the root must send.
void send_before_the_host_is_done(Rank& self) {
  const Meter meter{self.world, "aabb"};
  StagedCall call{self.world, Staged::broadcast, 2 * kSliced};
  Outcome outcome;
  if (self.rank != 1) call.start(outcome.handler());
  while (self.rank == 0 && meter.sum() == 0) self.run_for(1ms);
  EXPECT(outcome.calls == 0);
  self.meet();
  if (self.rank == 1) call.start(outcome.handler());
  self.run();
  EXPECT(outcome.is({}));
  self.world.barrier();
}

TEST_CASE("A large broadcast reaches the network before the root's host has all of it") {
  REQUIRE_HOSTS();
  Job job = job_without_devices(4, send_before_the_host_is_done);
  job.meet();
  CHECK(job.succeeded());
}

void reduce_slice_by_slice(Rank& self) {
  // Each element counts its operands, so only the stage between the hosts sees a 2.
  std::vector<std::uint64_t> data(kSliced / 8, 1);
  std::uint64_t last = 1;
  int returns_to_host = 0;
  const auto add = [&](std::uint64_t left, std::uint64_t right) {
    returns_to_host += std::exchange(last, left) > left ? 1 : 0;
    return left + right;
  };
  self.world.reduce(data, data,
                    halyard::Reduction::of<std::uint64_t>(add, halyard::Commutative::yes), 0);
  EXPECT(self.rank >= 2 || returns_to_host >= 3);
  EXPECT(self.rank != 0 || std::ranges::count(data, 4) == std::ssize(data));
  self.world.barrier();
}

TEST_CASE("In a large reduce all ranks of the root's host work on both stages by turns") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(4, reduce_slice_by_slice).succeeded());
}

void sum_inexactly(Rank& self) {
  ManyHosts job{self, "abcabca"};
  for (const std::size_t count : {100, 10'000, 300'001}) {
    std::vector<float> input(count);
    for (std::size_t i = 0; i < count; ++i)
      input[i] = 1 / static_cast<float>(1 + (scramble(self.rank, i) % 1000));
    std::vector<float> first(count);
    job.world.allreduce(input, first, halyard::sum);
    job.world.broadcast(first, 0);
    job.world.allreduce(input, halyard::sum);
    EXPECT(input == first);
  }
  job.world.barrier();
}

TEST_CASE("A sum across hosts has the same bits on every rank and in every call") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(7, sum_inexactly).succeeded());
}

void use_little_scratch(Rank& self) {
  constexpr std::size_t size = std::size_t{64} << 20U;
  for (const Staged what : {Staged::reduce, Staged::allgather, Staged::reduce_scatter}) {
    StagedCall call{self.world, what, size};
    const std::size_t before = resident_bytes();
    EXPECT(!call.run(self));
    EXPECT(kSanitized || resident_bytes() < before + (size * 3 / 8));
  }
  self.world.barrier();
}

TEST_CASE("A huge collective across hosts takes scratch memory for a few slices only") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(4, use_little_scratch).succeeded());
}

constexpr std::array kAllStaged{Staged::broadcast, Staged::reduce,         Staged::allreduce,
                                Staged::allgather, Staged::reduce_scatter, Staged::alltoall};

error_code run_with_barrier(Rank& self, Communicator& group, Staged what, std::size_t size) {
  error_code error = StagedCall{group, what, size}.run(self);
  if (!error) group.barrier(error);
  return error;
}

void differ_in_size(Rank& self) {
  for (const Staged what : kAllStaged) {
    // A whole host differs in its slices, and then one rank in having any.
    for (const std::size_t odd : {self.rank >= 2 ? kSliced / 2 : 0, self.rank == 3 ? 400UL : 0}) {
      Communicator group = self.world.dup();
      expect_error(run_with_barrier(self, group, what, odd != 0 ? odd : kSliced),
                   Error::collective_mismatch);
      self.world.barrier();
    }
  }
}

TEST_CASE("Ranks that divide a collective into different slices are told that they differ") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(4, differ_in_size).succeeded());
}

void give_up_between_slices(Rank& self) {
  const bool times_out = self.argument == 1;
  Meter meter{self.world, "aabb"};
  Communicator group = self.world.dup();
  self.world.barrier();
  meter.restart();
  StagedCall call{group, Staged::allreduce, kSliced};
  asio::cancellation_signal signal;
  error_code error;
  const auto handler = asio::bind_cancellation_slot(signal.slot(), [&](error_code got) {
    error = got;
    call.reuse_buffers();
  });
  if (self.rank != 3)
    call.start(handler, times_out && self.rank == 1 ? halyard::Timeout{500ms} : halyard::Timeout{});
  if (!times_out && self.rank == 1) {
    while (meter.sum() < kSliced / 8) self.run_for(1ms);
    signal.emit(asio::cancellation_type::terminal);
  }
  self.run();
  self.meet();
  if (self.rank == 3) call.start(handler);
  self.run();
  if (times_out) {
    expect_error(error, asio::error::timed_out, {"allreduce timed out on rank 1"});
  } else if (self.rank == 1) {
    expect_error(error, asio::error::operation_aborted);
  } else {
    expect_error(error, Error::collective_cancelled, {"rank 1 cancelled allreduce"});
  }
  // This uses the same connections and scratch memory, so it follows any late data.
  EXPECT(!run_with_barrier(self, self.world, Staged::allreduce, kSliced));
  EXPECT(call.is_untouched_since_reuse());
}

TEST_CASE("A cancellation or a timeout ends all slices that are under way, on all ranks") {
  REQUIRE_HOSTS();
  Job job = job_without_devices(4, give_up_between_slices, GENERATE(0, 1));
  job.meet();
  CHECK(job.succeeded());
}

// No rank holds back, so slices are on the network in both directions when the call fails.
void throw_between_hosts(Rank& self) {
  Communicator group = self.world.dup();
  // Each element counts its operands, so only the stage between the hosts sees a 2.
  std::vector<std::uint64_t> data(kSliced / 8, 1);
  const auto add = [&](std::uint64_t left, std::uint64_t right) {
    if (self.rank == 1 && left == 2) throw std::runtime_error{"no luck"};
    return left + right;
  };
  constexpr std::uint64_t reused = 100;
  error_code error;
  group.async_allreduce(data, halyard::Reduction::of<std::uint64_t>(add, halyard::Commutative::yes),
                        [&](error_code got) {
                          error = got;
                          std::ranges::fill(data, reused);
                        });
  self.run();
  expect_error(error, Error::collective_cancelled, {"rank 1", "no luck"});
  EXPECT(!run_with_barrier(self, self.world, Staged::allreduce, kSliced));
  EXPECT(std::ranges::count(data, reused) == std::ssize(data));
}

TEST_CASE("No slice writes to a buffer after its collective has failed in mid transfer") {
  REQUIRE_HOSTS();
  CHECK(job_without_devices(4, throw_between_hosts).succeeded());
}

// Rank 3 holds back, so ranks 0 and 1 have four slices on the network when `lost` dies or leaves.
void lose_a_rank(Rank& self, int lost, const error_code& expected, const std::string& cause) {
  const Meter meter{self.world, "aabb"};
  StagedCall call{self.world, Staged::allreduce, kSliced};
  Outcome outcome;
  const auto handler = [&](const error_code& error) {
    outcome.handler()(error);
    call.reuse_buffers();
  };
  if (self.rank != 3) call.start(handler);
  while (self.rank < 2 && meter.sum() < kSliced / 8) self.run_for(1ms);
  EXPECT(outcome.calls == 0);
  self.meet();
  if (self.rank == lost) return;
  if (self.rank == 3) call.start(handler);
  self.run();
  expect_error(outcome.error, expected, {"rank " + std::to_string(lost) + cause});
  self.meet();
  EXPECT(outcome.calls == 1 && call.is_untouched_since_reuse());
}

bool survivors_succeed(Job& job, int lost) {
  job.tell_all(lost);
  for (int rank = 0; rank < 4; ++rank) {
    if (rank != lost) job[rank].hear();
  }
  job.tell_all(lost);
  return job.succeeded(lost);
}

void outlive_a_death(Rank& self) { lose_a_rank(self, self.argument, Error::peer_lost, " died"); }
void outlive_a_leave(Rank& self) { lose_a_rank(self, 3, Error::peer_closed, " has left"); }

TEST_CASE("A death ends all slices that are under way, on all survivors") {
  REQUIRE_HOSTS();
  const int victim = GENERATE(1, 3);
  CAPTURE(victim);
  Job job = job_without_devices(4, outlive_a_death, victim);
  job.hear_all();
  job[victim].kill();
  CHECK(survivors_succeed(job, victim));
}

TEST_CASE("A rank that leaves ends all slices that wait for it") {
  REQUIRE_HOSTS();
  Job job = job_without_devices(4, outlive_a_leave);
  job.hear_all();
  job[3].tell();
  CHECK(survivors_succeed(job, 3));
  CHECK(job[3].succeeded());
}

// The other host holds back until rank 0's worker sleeps, which is when `poll` runs out of
// handlers.
void wait_for_another_host(Rank& self) {
  constexpr auto spin = 20ms;
  halyard::Settings settings = halyard::Settings::from_environment();
  if (self.rank == 0) settings.spin = spin;
  Side side{settings};
  Communicator world = halyard::join(side.worker, {.timeout = 120s});
  world.barrier();
  // The worker counts from when it last read the clock, which it does while it waits in `dup`.
  const auto start = std::chrono::steady_clock::now();
  Communicator group = world.dup();
  Outcome outcome;
  if (self.rank < 2) group.async_barrier(outcome.handler());
  if (self.rank == 0) {
    side.io.restart();
    side.io.poll();
    EXPECT(std::chrono::steady_clock::now() - start >= 8 * spin && outcome.calls == 0);
  }
  self.parent.tell();
  side.run_until_told(self.parent);
  if (self.rank >= 2) group.async_barrier(outcome.handler());
  side.run();
  EXPECT(outcome.is({}));
  world.barrier();
}

TEST_CASE("A worker whose collective waits for another host polls for eight spins, then sleeps") {
  REQUIRE_HOSTS();
  Job job = job_without_devices(4, wait_for_another_host);
  job.meet();
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
