#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <deque>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::Neighbourhood;
using halyard::null_rank;
using Halo = std::vector<int>;

/// The ranks in a line, whose ends have one neighbour.
Neighbourhood line_around(const Rank& self, int tag = 0) {
  const int left = self.rank > 0 ? self.rank - 1 : null_rank;
  const int right = self.rank + 1 < self.size ? self.rank + 1 : null_rank;
  return {self.world, {left, right}, {left, right}, tag};
}

Task exchange_in_every_form(Rank& self) {
  const int next = (self.rank + 1) % self.size;
  const int previous = (self.rank + self.size - 1) % self.size;
  Neighbourhood ring{
      self.world, {previous, null_rank, self.rank, previous}, {next, self.rank, next, null_rank}};
  Halo halo(4, -1);
  co_await ring.async_allgather(self.rank, halo);
  EXPECT(halo == Halo{previous, -1, self.rank, previous});

  const int own = 10 * self.rank;
  const Halo faces{own, own + 1, own + 2, own + 3};
  co_await ring.async_alltoall(faces, halo);
  EXPECT(halo == Halo{10 * previous, -1, own + 1, (10 * previous) + 2});

  const halyard::Parts backwards{{1, 0, 1, 1}, {2, 0, 1, 0}};
  ring.allgatherv(faces[3], halo, backwards);
  EXPECT(halo == Halo{(10 * previous) + 3, own + 3, (10 * previous) + 3, (10 * previous) + 2});

  // In one buffer. The large part must not be overtaken by the small one.
  constexpr std::size_t large = 3'000'000;
  Data both = pattern(large, self.rank);
  both.resize(2 * large);
  ring.alltoallv(both, {{large - 1, 0, 1, 0}, {1, 0, 0, 0}}, both,
                 {{large - 1, 0, 0, 1}, {large + 1, 0, 0, large}});
  EXPECT(Data(both.begin() + large, both.end()) == pattern(large, previous));
  self.world.barrier();
}

TEST_CASE("Neighbours may be repeated or absent or the rank itself") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, [](Rank& self) { self.run(exchange_in_every_form(self)); }}.succeeded());
}

void overlap_many_exchanges(Rank& self) {
  const int other = 1 - self.rank;
  Neighbourhood first{self.world, {other}, {other}};
  Neighbourhood second{self.world, {other}, {other}, 1};
  int message = 0;
  self.world.async_receive(message, halyard::any_source, halyard::any_tag, must_succeed);
  int tagged = -1;
  if (self.rank == 0) second.async_allgather(self.rank, tagged, must_succeed);
  std::deque<Data> sent;
  std::deque<Data> received;
  for (int i = 0; i < 200; ++i) {
    const std::size_t size = i % 20 == 0 ? 400'000 : 8;
    first.async_alltoall(sent.emplace_back(pattern(size, i + self.rank)),
                         received.emplace_back(size), must_succeed);
    if (i % 50 == 0) self.world.async_barrier(must_succeed);
  }
  if (self.rank == 1) second.async_allgather(self.rank, tagged, must_succeed);
  self.world.async_send(self.size, other, 0, must_succeed);
  self.run();
  EXPECT(message == 2 && tagged == other);
  for (int i = 0; const Data& data : received) EXPECT(data == pattern(data.size(), other + i++));
  self.world.barrier();
}

TEST_CASE("Many exchanges run beside collectives and tagged messages") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 2, overlap_many_exchanges}.succeeded());
}

Task repeat_deferred_operations(Rank& self) {
  Neighbourhood line = line_around(self);
  int value = 0;
  int total = 0;
  Halo halo(2, -1);
  const auto swap = line.async_allgather(value, halo, asio::deferred);
  const auto add = self.world.async_allreduce(value, total, halyard::sum, asio::deferred);
  Halo all(2);
  const auto gather = self.world.async_allgatherv(value, all, {{1, 1}, {1, 0}}, asio::deferred);
  for (int round = 0; round < 3; ++round) {
    value = round + self.rank;
    co_await swap(asio::use_awaitable);
    co_await add(asio::use_awaitable);
    co_await gather(asio::use_awaitable);
    EXPECT(halo == (self.rank == 0 ? Halo{-1, round + 1} : Halo{round, -1}));
    EXPECT(total == (2 * round) + 1 && all == Halo{round + 1, round});
  }
}

TEST_CASE("A deferred collective can be started again and again") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  CHECK(Job{layout, 2, [](Rank& self) { self.run(repeat_deferred_operations(self)); }}.succeeded());
}

void give_bad_neighbours(Rank& self) {
  const auto make = [&](int source, int tag) {
    return thrown_by([&] { return Neighbourhood{self.world, {source}, {}, tag}; }).code;
  };
  EXPECT(make(2, 0) == Error::bad_argument && make(halyard::any_source, 0) == Error::bad_argument);
  EXPECT(make(0, -1) == Error::bad_argument);
  error_code error;
  Halo halo(2, -1);
  Halo odd(3);
  Neighbourhood{}.allgather(self.rank, halo, error);
  EXPECT(error == Error::empty_handle);
  Neighbourhood{self.world, {self.rank}, {}}.allgather(self.rank, halo, error);
  expect_error(error, Error::bad_argument, {"its own source"});
  Neighbourhood{self.world, {self.rank}, {self.rank}}.allgather(self.rank, halo, error);
  expect_error(error, Error::bad_argument, {"sends itself 4 bytes"});

  const int other = 1 - self.rank;
  Neighbourhood twice{self.world, {other, other}, {other, other}};
  twice.allgatherv(self.rank, halo, {1, 1, 0}, error);
  expect_error(error, Error::bad_argument, {"3 parts for 2 neighbours"});
  twice.allgatherv(self.rank, halo, {1, 2}, error);
  expect_error(error, Error::bad_argument, {"part 1 does not lie within"});
  twice.allgatherv(self.rank, halo, {{1, 1}, {1, 1}}, error);
  expect_error(error, Error::bad_argument, {"two parts of the output overlap"});
  twice.allgather(halo[1], halo, error);
  expect_error(error, Error::bad_argument, {"input overlaps"});
  const float real = 0;
  twice.allgather(real, halo, error);
  expect_error(error, Error::bad_argument, {"float"});
  Outcome uneven;
  twice.async_alltoall(odd, halo, uneven.handler());
  self.run();
  EXPECT(uneven.is(Error::bad_argument));

  twice.allgather(self.rank, halo);
  EXPECT(halo == Halo{other, other});
}

TEST_CASE("An exchange with bad arguments is refused and does not count") {
  CHECK(Job{Layout::shared_memory, 2, give_bad_neighbours}.succeeded());
}

enum class Upset : std::uint8_t { timeout, cancellation, drop, mismatch, collective, revocation };

/// Rank 0's part. Rank 1 has yet to call the exchange.
void upset_the_line(Rank& self, Neighbourhood& line, const Data& own, Data& halo) {
  asio::cancellation_signal signal;
  Outcome outcome;
  error_code error;
  const auto upset = static_cast<Upset>(self.argument);
  if (upset == Upset::timeout) {
    line.allgather(own, halo, {.timeout = 20ms}, error);
    return expect_error(error, asio::error::timed_out, {"exchange", "waiting for rank 1"});
  }
  line.async_allgather(own, halo, asio::bind_cancellation_slot(signal.slot(), outcome.handler()));
  if (upset == Upset::collective) {
    self.world.barrier({.timeout = 20ms}, error);
    error = asio::error::timed_out;
  } else if (upset == Upset::revocation) {
    self.world.revoke();
    error = Error::revoked;
  } else if (upset == Upset::drop) {
    line = {};
    self.world = {};
    error = asio::error::operation_aborted;
  } else {
    signal.emit(asio::cancellation_type::terminal);
    error = asio::error::operation_aborted;
  }
  self.run();
  EXPECT(outcome.is(error));
}

void fail_along_the_line(Rank& self) {
  const halyard::Communicator stays_in_the_job = self.world.dup();
  Neighbourhood line = line_around(self);
  const auto upset = static_cast<Upset>(self.argument);
  const Data own = pattern(upset == Upset::mismatch && self.rank == 0 ? 8 : 400'000);
  Data halo(2 * own.size());
  self.meet();
  // The last rank waits from the start, and is no neighbour of rank 0.
  const bool is_last = self.rank == self.size - 1;
  Outcome outcome;
  if (is_last) line.async_allgather(own, halo, outcome.handler());
  if (self.rank == 0 && upset != Upset::mismatch) upset_the_line(self, line, own, halo);
  self.meet();
  if (is_last) self.run();
  if (self.rank != 0 || upset == Upset::mismatch) {
    error_code error = outcome.error;
    while (!error) line.allgather(own, halo, error);
    const std::array<error_code, 6> expected{
        asio::error::timed_out,     Error::collective_cancelled, Error::collective_cancelled,
        Error::collective_mismatch, asio::error::timed_out,      Error::revoked};
    expect_error(error, expected.at(static_cast<std::size_t>(upset)), {"rank 0"});
    EXPECT(self.world.failure().error == error);
  }
  self.meet();
}

TEST_CASE("A failed exchange fails all ranks with one cause") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  const Upset upset = GENERATE(Upset::timeout, Upset::cancellation, Upset::drop, Upset::mismatch,
                               Upset::collective, Upset::revocation);
  CAPTURE(layout, upset);
  Job job{layout, 4, fail_along_the_line, static_cast<int>(upset)};
  for (int i = 0; i < 3; ++i) job.meet();
  CHECK(job.succeeded());
}

void wait_for_a_rank_without_the_communicator(Rank& self) {
  halyard::Communicator copy = self.world.dup();
  const bool receives = self.argument != 0;
  if (self.rank == 0) {
    Neighbourhood{copy, {}, {1}}.allgather(self.rank, std::span<int>{});
    copy = {};
  } else {
    // What the other has sent before it dropped the communicator still arrives.
    self.world.barrier();
    int got = -1;
    Neighbourhood from_zero{copy, {0}, {}};
    from_zero.allgather(self.rank, got);
    EXPECT(got == 0);
    error_code error;
    if (receives) {
      from_zero.allgather(self.rank, got, error);
    } else {
      Neighbourhood{copy, {}, {0}}.allgather(pattern(3'000'000), halyard::MutableView{}, error);
    }
    expect_error(error, Error::peer_closed, {"rank 0"});
  }
  if (self.rank == 0) self.world.barrier();
  self.world.barrier();
}

TEST_CASE("An exchange does not wait for a neighbour that has dropped the communicator") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  const int receives = GENERATE(0, 1);
  CAPTURE(layout, receives);
  CHECK(Job{layout, 2, wait_for_a_rank_without_the_communicator, receives}.succeeded());
}

void lose_a_neighbour(Rank& self) {
  Neighbourhood line = line_around(self);
  const Data own = pattern(400'000);
  Data halo(2 * own.size());
  self.world.barrier();
  Outcome outcome;
  if (self.rank != 0) line.async_allgather(own, halo, outcome.handler());
  self.parent.tell();
  if (self.rank == 0) {
    self.parent.hear();
    return;
  }
  self.run();
  error_code error = outcome.error;
  while (!error) line.allgather(own, halo, error);
  expect_error(error, self.argument != 0 ? Error::peer_lost : Error::peer_closed, {"rank 0"});
}

TEST_CASE("A neighbour that dies or leaves fails the exchange by name") {
  EACH_LAYOUT(layout);
  const int dies = GENERATE(0, 1);
  CAPTURE(dies);
  Job job{layout, 3, lose_a_neighbour, dies};
  job.hear_all();
  dies != 0 ? job[0].kill() : job[0].tell();
  CHECK(job.succeeded(dies != 0 ? 0 : -1));
}

}  // namespace
}  // namespace test
