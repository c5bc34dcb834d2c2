// Making communicators, tagged messages, and the ways to call.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <cmath>
#include <numeric>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::any_source;
using halyard::any_tag;
using halyard::Communicator;
using halyard::Status;

std::vector<int> job_ranks_of(Communicator& group, const Rank& self) {
  std::vector<int> ranks(static_cast<std::size_t>(group.size()));
  group.allgather(self.rank, ranks);
  return ranks;
}

void split_every_way(Rank& self) {
  Communicator odd_or_even = self.world.split(self.rank % 2, -self.rank);
  EXPECT(job_ranks_of(odd_or_even, self) ==
         (self.rank % 2 == 0 ? std::vector{4, 2, 0} : std::vector{3, 1}));

  Communicator some = self.world.split(self.rank == 1 ? halyard::no_color : 7, 0);
  EXPECT(static_cast<bool>(some) == (self.rank != 1));
  if (some) {
    Communicator twin = some.dup();
    EXPECT(job_ranks_of(twin, self) == std::vector{0, 2, 3, 4});
  }

  Communicator node = self.world.split_shared();
  std::vector<int> neighbours;
  for (int rank = 0; rank < self.size; ++rank) {
    if (self.host_of(rank) == self.host_of(self.rank)) neighbours.push_back(rank);
  }
  EXPECT(job_ranks_of(node, self) == neighbours);
  EXPECT(node.rank() == self.world.local_rank() && node.size() == self.world.local_size());

  // The job lasts as long as any of its communicators.
  self.world = {};
  int count = 1;
  odd_or_even.allreduce(count, halyard::sum);
  EXPECT(count == odd_or_even.size());
}

TEST_CASE("Communicators split by color and key and by host") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 5, split_every_way}.succeeded());
}

void make_and_drop(Rank& self) {
  const auto cycle = [&] {
    Communicator twin = self.world.dup();
    twin.send(self.rank, 1 - self.rank, 0);  // Never received.
    twin.barrier();
  };
  for (int i = 0; i < 20; ++i) cycle();
  const std::size_t descriptors = open_descriptors();
  const std::size_t memory = resident_bytes();
  for (int i = 0; i < 1000; ++i) cycle();
  EXPECT(open_descriptors() == descriptors);
  EXPECT(kSanitized || resident_bytes() < memory + (2 << 20));
  self.world.barrier();
}

TEST_CASE("A thousand communicators that are made and dropped leave nothing behind") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 2, make_and_drop}.succeeded());
}

constexpr std::size_t kBig = 300'000;

void send_in_order_to_rank_0(Rank& self) {
  Communicator twin = self.world.dup();
  const auto message = [](int rank, int number) {
    return pattern(number % 3 == 1 ? kBig : 16,
                   (10 * static_cast<std::size_t>(rank)) + static_cast<std::size_t>(number));
  };
  // Also from rank 0 to itself.
  std::deque<Data> sent;
  twin.async_send(sent.emplace_back(5), 0, 0, must_succeed);
  for (int number = 0; number < 6; ++number) {
    self.world.async_send(sent.emplace_back(message(self.rank, number)), 0, number % 2,
                          must_succeed);
  }
  if (self.rank == 0) {
    Data data(kBig);
    const Status seen = self.world.probe(2, 1);
    EXPECT(seen.source == 2 && seen.tag == 1 && seen.size == kBig);
    error_code error;
    const Status too_big = self.world.receive(std::span{data}.first(10), 2, 1, error);
    EXPECT(error == Error::buffer_too_small && too_big.size == kBig);

    std::vector<int> next(3);
    for (int i = 0; i < 18; ++i) {
      const Status status = self.world.receive(data, any_source, any_tag);
      const int number = next.at(static_cast<std::size_t>(status.source))++;
      const Data expected = message(status.source, number);
      EXPECT(status.tag == number % 2 && status.size == expected.size());
      EXPECT(std::equal(expected.begin(), expected.end(), data.begin()));
    }
    for (int rank = 0; rank < 3; ++rank) EXPECT(twin.receive(data, rank, any_tag).size == 5);
    self.world.probe(any_source, any_tag, {.timeout = 0s}, error);
    EXPECT(error == asio::error::timed_out);
  }
  self.run();
  self.world.barrier();
}

TEST_CASE("Tagged messages keep their order under wildcards and stay in their communicator") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, send_in_order_to_rank_0}.succeeded());
}

// All ranks dial each other at the same moment.
void shift_and_call(Rank& self) {
  Data data(kBig);
  for (int distance = 0; distance < self.size; ++distance) {
    const int source = (self.rank + self.size - distance) % self.size;
    const Status status =
        self.world.sendrecv(pattern(kBig, static_cast<std::size_t>(self.rank)),
                            (self.rank + distance) % self.size, 3, data, source, 3);
    EXPECT(status.source == source && data == pattern(kBig, static_cast<std::size_t>(source)));
  }
  const int left = (self.rank + self.size - 1) % self.size;
  for (const std::size_t size : {std::size_t{100}, kBig}) {
    data = pattern(size, static_cast<std::size_t>(self.rank));
    self.world.sendrecv(data, (self.rank + 1) % self.size, 4, data, left, 4);
    EXPECT(data == pattern(size, static_cast<std::size_t>(left)));
  }
  for (int rank = 0; rank < self.size; ++rank) {
    halyard::Endpoint peer = self.world.connect(rank);
    const bool near = !is_tcp(self.layout) && self.host_of(rank) == self.host_of(self.rank);
    EXPECT(peer.transport() ==
           (near ? halyard::Transport::shared_memory : halyard::Transport::tcp));
    peer.send_data(3, halyard::view_of(self.rank));
  }
  for (int rank = 0, sender = -1; rank < self.size; ++rank) {
    self.world.connect(rank).receive_data(3, halyard::view_of(sender));
    EXPECT(sender == rank);
  }
  self.world.barrier();
}

TEST_CASE("Each rank has one endpoint to every rank for sendrecv and active messages") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 6, shift_and_call}.succeeded());
}

void shift_along_a_line(Rank& self) {
  using halyard::null_rank;
  const auto is_from_nobody = [](const Status& status) {
    return status.source == null_rank && status.tag == any_tag && status.size == 0;
  };
  const int left = self.rank > 0 ? self.rank - 1 : null_rank;
  const int right = self.rank + 1 < self.size ? self.rank + 1 : null_rank;
  int halo = -7;
  const Status shifted = self.world.sendrecv(self.rank, right, 0, halo, left, 0);
  EXPECT(self.rank == 0 ? halo == -7 && is_from_nobody(shifted)
                        : halo == left && shifted.source == left);

  halo = -7;
  self.world.send(self.rank, self.rank, 1);
  self.world.send(Data(1'000'000), null_rank, 1);
  EXPECT(is_from_nobody(self.world.receive(halo, null_rank, 1)));
  EXPECT(is_from_nobody(self.world.probe(null_rank, any_tag)));
  EXPECT(is_from_nobody(self.world.sendrecv(halo, null_rank, 1, halo, null_rank, 1)));

  void* const unreadable = ::mmap(nullptr, 100, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::span<char> in_place{static_cast<char*>(unreadable), 100};
  EXPECT(is_from_nobody(self.world.sendrecv(in_place, null_rank, 1, in_place, null_rank, 1)));
  ::munmap(unreadable, 100);

  // With a cancellation slot, a receive has to be able to give its message back.
  asio::cancellation_signal signal;
  Outcome sent;
  Outcome received;
  self.world.async_send(halo, null_rank, 1, sent.handler());
  self.world.async_receive(halo, null_rank, 1,
                           asio::bind_cancellation_slot(signal.slot(), received.handler()));
  EXPECT(sent.calls == 0 && received.calls == 0);
  signal.emit(asio::cancellation_type::terminal);
  self.run();
  EXPECT(sent.is({}) && received.is({}) && halo == -7);
  EXPECT(self.world.receive(halo, any_source, any_tag).source == self.rank && halo == self.rank);

  error_code error;
  self.world.send(halo, null_rank, -5, error);
  expect_error(error, Error::bad_argument, {"the tag -5"});
  self.world.receive(halo, -2, 0, error);
  expect_error(error, Error::bad_argument, {"the source is -2"});
  self.world.broadcast(halo, null_rank, error);
  expect_error(error, Error::bad_argument, {"the root is -3"});
  self.world.barrier();
}

TEST_CASE("Tagged messages to and from the null rank succeed at once and move nothing") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, shift_along_a_line}.succeeded());
}

Task keep_many_in_flight(Rank& self) {
  Communicator twin = co_await self.world.async_dup();
  std::vector<std::vector<int>> sums;
  sums.reserve(200);
  std::vector<int> order;
  // The two communicators' collectives start in another order on each rank.
  for (Communicator* group :
       {self.rank % 2 == 0 ? &twin : &self.world, self.rank % 2 == 0 ? &self.world : &twin}) {
    for (int i = 0; i < 100; ++i) {
      auto& numbers = sums.emplace_back(i % 10 == 0 ? 50'000 : 3, i);
      group->async_allreduce(numbers, halyard::sum,
                             [&, i, in_world = group == &self.world](error_code error) {
                               EXPECT(!error && numbers.back() == self.size * i);
                               if (in_world) order.push_back(i);
                             });
    }
  }
  co_await twin.async_barrier();
  co_await self.world.async_barrier({.timeout = 100s});
  EXPECT(order.size() == 100 && std::ranges::is_sorted(order));
}

TEST_CASE("Many collectives are in flight at once and end in order") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, [](Rank& self) { self.run(keep_many_in_flight(self)); }}.succeeded());
}

struct Matrix {
  std::array<std::uint32_t, 300> cells;
};

void reduce_other_types(Rank& self) {
  halyard::Located<double> nearest{std::abs(self.rank - 2.4), self.rank};
  self.world.allreduce(nearest, halyard::minloc);
  EXPECT(nearest.index == 2);
  nearest = {NAN, self.rank};
  self.world.allreduce(nearest, halyard::maxloc);
  EXPECT(nearest.index == 0);

  std::vector halves(5000, halyard::Float16{0.25F});
  self.world.allreduce(halves, halyard::sum);
  EXPECT(halves.back() == 1.25F);

  // Elements that divide no piece, and some that are too large for the shared ring.
  using Triple = std::array<int, 3>;
  std::vector<Triple> triples(20'000, {self.rank, 1, -self.rank});
  const auto span = [](Triple left, Triple right) {
    return Triple{left[0], left[1] + right[1], right[2]};
  };
  self.world.allreduce(triples, halyard::Reduction::of<Triple>(span));
  EXPECT(std::ranges::count(triples, Triple{0, 5, -4}) == 20'000);
  Matrix matrix{};
  matrix.cells.back() = 1;
  const auto add = [](Matrix left, const Matrix& right) {
    left.cells.back() += right.cells.back();
    return left;
  };
  self.world.allreduce(matrix, halyard::Reduction::of<Matrix>(add, halyard::Commutative::yes));
  EXPECT(matrix.cells.back() == 5);

  // Sums that depend on the order of their terms still have the same bits everywhere, each time.
  for (const std::size_t count : {7UL, 100'000UL}) {
    std::vector<float> terms(count);
    for (std::size_t i = 0; i < count; ++i)
      terms[i] =
          std::exp(static_cast<float>((i + (7UL * static_cast<std::size_t>(self.rank))) % 23));
    std::vector<float> own(count);
    std::vector<float> firsts(count);
    self.world.allreduce(terms, own, halyard::sum);
    self.world.allreduce(terms, firsts, halyard::sum);
    self.world.broadcast(firsts, 0);
    EXPECT(own == firsts);
  }
}

TEST_CASE("Reductions take located and half and own types and give all ranks the same bits") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 5, reduce_other_types}.succeeded());
}

void give_bad_arguments(Rank& self) {
  Communicator& world = self.world;
  std::vector<int> four(4);
  std::vector<int> five(5);
  std::vector<float> floats(4);
  error_code error;
  const auto refused = [&](const std::string& words) {
    expect_error(error, Error::bad_argument, {words});
  };
  // Only one rank makes these mistakes, and the communicator is none the worse.
  if (self.rank == 1) {
    world.broadcast(four, 2, error);
    refused("the root is 2, but the ranks are 0 to 1");
    world.allreduce(four, five, halyard::sum, error);
    refused("20 bytes instead of 16");
    world.allreduce(four, floats, halyard::sum, error);
    refused("the input has int32, but the output has float32");
    world.allgather(std::span{four}.first(2), floats, error);
    refused("the input has int32, but the output has float32");
    world.allreduce(halyard::MutableView{floats}, halyard::sum, error);
    refused("sum is given bytes");
    world.allgatherv(four, five, {{2, 4}, {3, 0}}, error);
    refused("two parts of the output overlap");
    world.allreduce(floats, halyard::bit_or, error);
    refused("bit_or is given float32");
    world.allreduce(floats, halyard::Reduction::of<int>(std::plus{}), error);
    refused("a function is given float32");
    world.allreduce(std::span{five}.first(4), std::span{five}.last(4), halyard::sum, error);
    refused("overlaps");
    world.allgather(four, five, error);
    refused("not 2 parts");
    world.alltoall(five, five, error);
    refused("not 2 parts");
    world.allgatherv(four, five, std::array{2, 4}, error);
    refused("rank 1's part does not lie within the 5 elements");
    world.allgatherv(four, five, std::array{-1, 4}, error);
    refused("rank 0's part");
    world.scatterv(five, std::array{5}, four, 1, error);
    refused("1 parts for 2 ranks");
    world.reduce_scatterv(five, {std::array{1, 4}, std::array{4, 0}}, four, halyard::sum, error);
    refused("do not follow each other");
    world.permute(four, four, std::array{halyard::Route{0, 1}, halyard::Route{1, 1}}, error);
    refused("rank 1 is a target twice");
    world.broadcast(halyard::MutableView{nullptr, 4}, 0, error);
    refused("no address");
    world.send(four, any_source, 0, error);
    refused("the destination is -1");
    world.receive(four, 0, -5, error);
    refused("the tag -5");
    world.split(-2, 0, error);
    refused("the color -2");
    world.connect(2, error);
    refused("the peer is 2");
    Communicator{}.barrier(error);
    EXPECT(error == Error::empty_handle);
  }
  int count = 1;
  world.allreduce(count, halyard::sum);
  EXPECT(count == 2 && !world.failure().error);
}

TEST_CASE("A bad argument is named at once and leaves the communicator working") {
  CHECK(Job{Layout::shared_memory, 2, give_bad_arguments}.succeeded());
}

// Ranks that spun through their slices of some milliseconds would need minutes.
void run_small_collectives(Rank& self) {
  const auto cpu_before = cpu_time();
  constexpr int rounds = 2000;
  for (int i = 0; i < rounds; ++i) {
    int count = 1;
    self.world.allreduce(count, halyard::sum);
    EXPECT(count == self.size);
  }
  EXPECT((cpu_time() - cpu_before) / rounds < (kSanitized ? 1ms : 250us));
}

TEST_CASE("With more ranks than cores no step spins through a scheduler slice") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::messages);
  const int ranks = GENERATE(3, 5, 8);
  CAPTURE(layout, ranks);
  CHECK(Job{layout, ranks, run_small_collectives}.succeeded());
}

// Nothing here has a timeout, so a lost wake-up hangs the test.
void meet_around_the_point_of_sleep(Rank& self) {
  const auto spin = halyard::Settings{}.spin;
  for (int i = 0; i < 3000; ++i) {
    const auto until = std::chrono::steady_clock::now() + spin * (60 + (i * 7 % 80)) / 100;
    while (i % self.size == self.rank && std::chrono::steady_clock::now() < until) {
    }
    int number = self.rank == i % self.size ? i : -1;
    self.world.broadcast(number, i % self.size);
    EXPECT(number == i);
  }
  if (self.rank == 0) std::this_thread::sleep_for(1s);
  const auto cpu_before = cpu_time();
  self.world.barrier();
  EXPECT(cpu_time() - cpu_before < 100ms);
}

TEST_CASE("A rank that waits in shared memory sleeps and is always woken") {
  CHECK(Job{Layout::shared_memory, GENERATE(2, 3), meet_around_the_point_of_sleep}.succeeded());
}

}  // namespace
}  // namespace test
