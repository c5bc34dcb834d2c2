// Deaths, mismatches, timeouts and cancellation.

#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/post.hpp>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::any_source;
using halyard::Communicator;

void reduce_until_a_death(Rank& self) {
  Communicator alone = self.world.split(self.rank, 0);
  std::vector<float> data(1 << 20);
  self.world.allreduce(data, halyard::max);
  error_code waiting;
  int never = 0;
  self.world.async_receive(never, any_source, 0, [&](error_code error, auto) { waiting = error; });
  self.parent.tell();
  error_code error;
  while (!error) self.world.allreduce(data, halyard::max, error);

  const std::string victim = "rank " + std::to_string(self.argument);
  expect_error(error, Error::peer_lost, {victim + " died"});
  EXPECT(self.world.failure().rank == self.argument);
  self.run();
  expect_error(waiting, Error::peer_lost, {victim});
  alone.barrier();
  self.world.send(never, self.rank, 0);
  self.world.send(never, self.argument, 0, error);
  expect_error(error, Error::peer_lost, {victim});
}

TEST_CASE("A rank killed inside an allreduce is named by every survivor") {
  EACH_LAYOUT(layout);
  const int victim = GENERATE(0, 2);
  CAPTURE(victim);
  Job job{layout, 4, reduce_until_a_death, victim};
  job.hear_all();
  std::this_thread::sleep_for(20ms);
  job[victim].kill();
  CHECK(job.succeeded(victim));
}

void outlive_rank_1(Rank& self) {
  const int last_words = 42;
  if (self.rank == 1) {
    self.world.send(last_words, 0, 0);
    self.world.connect(0).flush();
  }
  self.parent.tell();
  if (self.rank == 1) self.parent.hear();
  int words = 0;
  error_code error;
  self.world.receive(words, 1, 1, error);
  expect_error(error, Error::peer_lost, {"rank 1"});
  if (self.rank != 0) return;
  self.world.receive(words, 1, 0);
  EXPECT(words == last_words);
}

TEST_CASE("A death ends a receive and what had arrived can still be received") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, outlive_rank_1};
  job.hear_all();  // A rank that is still joining would fail there.
  job[1].kill();
  CHECK(job.succeeded(1));
}

void start_more_after_a_failure(Rank& self) {
  if (self.rank == 1) return static_cast<void>(self.run_until_told(self.parent));
  std::vector<error_code> errors;
  const auto note = [&](error_code error) { errors.push_back(error); };
  asio::cancellation_signal signal;
  self.world.async_barrier(asio::bind_cancellation_slot(signal.slot(), note));
  self.run_for(10ms);
  asio::post(self.io, [&] {
    signal.emit(asio::cancellation_type::terminal);
    self.world.async_barrier(note);
  });
  self.run();
  EXPECT(errors ==
         std::vector<error_code>{asio::error::operation_aborted, Error::collective_cancelled});
}

TEST_CASE("A collective that starts after a failure does not overtake earlier ones") {
  Job job{GENERATE(Layout::shared_memory, Layout::messages), 2, start_more_after_a_failure};
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job[1].succeeded());
}

/// Rank 1 calls with `odd` set. The error must have both texts.
struct Mismatch {
  void (*call)(Communicator& group, bool odd, error_code& error);
  const char* usual;
  const char* odd;
};

template <class T>
void reduce(Communicator& group, std::size_t count, halyard::Operator op, error_code& error) {
  std::vector<T> data(count + 1, T{1});
  group.allreduce(std::span{data}.first(count), op, error);
  EXPECT(data.back() == T{1});
}

void broadcast(Communicator& group, std::size_t count, int root, error_code& error) {
  Data data(count + 1, static_cast<std::uint8_t>(group.rank()));
  group.broadcast(std::span{data}.first(count), root, error);
  EXPECT(data.back() == group.rank());
}

constexpr std::array kMismatches{
    Mismatch{[](auto& group, bool odd, auto& error) {
               reduce<int>(group, odd ? 5 : 4, halyard::sum, error);
             },
             "allreduce of 4 int32", "allreduce of 5 int32"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               reduce<int>(group, odd ? 400'000 : 4, halyard::sum, error);
             },
             "of 4 int32", "of 400000 int32"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               odd ? reduce<float>(group, 4, halyard::sum, error)
                   : reduce<int>(group, 4, halyard::sum, error);
             },
             "4 int32", "4 float32"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               reduce<int>(group, 4, odd ? halyard::max : halyard::sum, error);
             },
             "with sum", "with max"},
    // Both roots only send; two ranks wait for each other; a root sends more than fits.
    Mismatch{[](auto& group, bool odd, auto& error) { broadcast(group, 8, odd ? 1 : 0, error); },
             "at root 0", "at root 1"},
    Mismatch{[](auto& group, bool odd, auto& error) { broadcast(group, 8, odd ? 0 : 1, error); },
             "at root 1", "at root 0"},
    Mismatch{
        [](auto& group, bool odd, auto& error) { broadcast(group, odd ? 900'000 : 8, 1, error); },
        "of 8 bytes", "of 900000 bytes"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               odd ? group.barrier(error) : reduce<int>(group, 4, halyard::sum, error);
             },
             "allreduce", "barrier"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               odd ? broadcast(group, 8, 0, error) : static_cast<void>(group.dup(error));
             },
             "dup", "broadcast"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               int number = 0;
               odd ? group.permute(number, number, {{0, 1}, {1, 0}}, error)
                   : group.permute(number, number, {{0, 1}}, error);
             },
             "permute of 4 bytes", "by routes"},
    Mismatch{[](auto& group, bool odd, auto& error) {
               const Data input(odd ? 3 : 2);
               Data output(6);
               group.gatherv(input, output, {2, 2, 2}, 0, error);
             },
             "rank 0 expected 2", "rank 1 sent 3 bytes"},
};

void differ_in_every_way(Rank& self) {
  for (const Mismatch& mismatch : kMismatches) {
    Communicator group = self.world.dup();
    error_code error;
    mismatch.call(group, self.rank == 1, error);
    if (!error) group.barrier(error);
    expect_error(error, Error::collective_mismatch, {"rank 1", mismatch.usual, mismatch.odd});
    EXPECT(contains(error.message(), "rank 0") || contains(error.message(), "rank 2"));

    // Its collectives are over, but not its tagged messages, nor other communicators.
    group.barrier(error);
    EXPECT(error == Error::collective_mismatch && group.failure().error == error);
    int neighbour = -1;
    group.sendrecv(self.rank, (self.rank + 2) % 3, 0, neighbour, any_source, 0);
    EXPECT(neighbour == (self.rank + 1) % 3);
  }
  self.world.barrier();
}

TEST_CASE("Ranks whose calls differ all get an error with both ranks and both values") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, differ_in_every_way}.succeeded());
}

void drop_a_communicator_too_soon(Rank& self) {
  Communicator group = self.world.dup();
  if (self.rank == 0) {
    int number = 0;
    error_code error;
    group.broadcast(number, 1, error);
    expect_error(error, Error::collective_mismatch, {"rank 1 went on without it"});
  }
  group = {};
  self.world.barrier();
}

TEST_CASE("A collective that another rank has dropped the communicator for is an error") {
  CHECK(Job{GENERATE(Layout::shared_memory, Layout::tcp), 2, drop_a_communicator_too_soon}
            .succeeded());
}

void wait_for_a_late_rank(Rank& self) {
  const int late = self.size - 2;
  int count = 1;
  if (self.rank == late) std::this_thread::sleep_for(3s);
  self.world.allreduce(count, halyard::sum, {.timeout = 10s});
  EXPECT(count == self.size);

  self.parent.tell();
  self.parent.hear();
  if (self.rank == late) self.parent.hear();
  const Thrown thrown =
      thrown_by([&] { self.world.allreduce(count, halyard::sum, {.timeout = 2s}); });
  expect_error(thrown.code, asio::error::timed_out,
               {"allreduce timed out", "waiting for rank " + std::to_string(late)});
  EXPECT(self.world.failure().rank == late && contains(thrown.what, thrown.code.message()));
  self.parent.tell();
}

TEST_CASE("A late rank is waited for until the timeout and then named by all") {
  EACH_LAYOUT(layout);
  Job job{layout, 4, wait_for_a_late_rank};
  job.meet();
  for (const int rank : {0, 1, 3}) job[rank].hear();
  job[2].tell();
  CHECK(job.succeeded());
}

void come_after_the_timeout(Rank& self) {
  int count = 1;
  int mark = 0;
  self.world.barrier();
  self.meet();
  if (self.rank == 0) {
    Outcome outcome;
    self.world.async_allreduce(count, halyard::sum, {.timeout = 100ms}, outcome.handler());
    self.world.send(mark, 1, 0);
    self.parent.hear();
    self.run();
    EXPECT(outcome.is(asio::error::timed_out));
    self.parent.tell();
  } else {
    // The mark follows rank 0's operand, so the late call has nothing to wait for.
    self.world.receive(mark, 0, 0);
    self.parent.tell();
    self.parent.hear();
    error_code error;
    self.world.allreduce(count, halyard::sum, error);
    expect_error(error, asio::error::timed_out, {"allreduce timed out", "waiting for rank 1"});
  }
  self.run_until_told(self.parent);
}

TEST_CASE("A rank that comes after the timeout fails too although all its data is there") {
  EACH_LAYOUT(layout);
  Job job{layout, 2, come_after_the_timeout};
  job.meet();
  job[1].hear();
  job[0].tell();
  job[0].hear();
  job[1].tell();
  job.tell_all();
  CHECK(job.succeeded());
}

void give_up_in_every_way(Rank& self) {
  std::array<Communicator, 3> groups{self.world.dup(), self.world.dup(), self.world.dup()};
  std::vector<int> data(500'000);
  error_code error;
  if (self.rank == 1) {
    std::array<Outcome, 2> outcomes;
    asio::cancellation_signal signal;
    groups[0].async_allreduce(data, halyard::sum,
                              asio::bind_cancellation_slot(signal.slot(), outcomes[0].handler()));
    groups[1].async_barrier(outcomes[1].handler());
    self.run_for(20ms);
    signal.emit(asio::cancellation_type::terminal);
    groups[1] = {};
    self.run();
    for (const Outcome& outcome : outcomes) EXPECT(outcome.is(asio::error::operation_aborted));
  }
  self.world.barrier();
  if (self.rank != 1) {
    groups[0].allreduce(data, halyard::sum, error);
    expect_error(error, Error::collective_cancelled, {"rank 1 cancelled allreduce"});
    groups[1].barrier(error);
    expect_error(error, Error::collective_cancelled, {"rank 1 cancelled barrier"});
  }

  const auto throwing = [](int, int) -> int { throw std::runtime_error{"no luck"}; };
  groups[2].reduce(data, data, halyard::Reduction::of<int>(throwing), 0, error);
  if (!error) groups[2].barrier(error);
  expect_error(error, Error::collective_cancelled, {"gave up reduce: no luck"});
  self.world.barrier();
}

TEST_CASE("A collective that one rank cancels or drops or throws in fails on the others") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, give_up_in_every_way}.succeeded());
}

void end_the_worker_with_work_pending(Rank& self) {
  auto window = halyard::SharedWindow<int>::allocate(self.world, 1);
  halyard::WindowLock lock;
  if (self.rank == 1) lock = window.lock(0, halyard::LockMode::exclusive);
  self.world.barrier();
  self.meet();
  if (self.rank == 1) return static_cast<void>(self.run_until_told(self.parent));

  Data data(1 << 20);
  Data other(1 << 20);
  std::array<Outcome, 5> outcomes;
  self.world.async_allreduce(data, halyard::max, outcomes[0].handler());
  self.world.async_dup(outcomes[1].handler());
  self.world.async_send(other, 1, 0, outcomes[2].handler());
  self.world.async_probe(1, 0, outcomes[3].handler());
  window.async_lock_all(halyard::LockMode::shared, outcomes[4].handler());
  self.run_for(20ms);
  {
    const halyard::Worker ended = std::move(self.worker);
  }
  self.run();
  for (const Outcome& outcome : outcomes) EXPECT(outcome.is(asio::error::operation_aborted));
  error_code error;
  self.world.barrier(error);
  EXPECT(error == Error::worker_closed);
  self.world.receive(data, 1, 0, error);
  EXPECT(error == Error::worker_closed);
  window.local()[0] = 1;
}

TEST_CASE("The end of a worker aborts each kind of a job's operations once") {
  Job job{GENERATE(Layout::shared_memory, Layout::messages, Layout::tcp), 2,
          end_the_worker_with_work_pending};
  job.meet();
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job[1].succeeded());
}

void time_out_on_a_stopped_rank(Rank& self) {
  Communicator group = self.world.dup();
  Data data(8 << 20);
  group.barrier();
  self.parent.tell();
  const halyard::Timeout timeout = self.rank == 0 ? halyard::Timeout{2s} : halyard::Timeout{};
  error_code error;
  while (!error) group.broadcast(data, self.argument, {.timeout = timeout}, error);
  expect_error(error, asio::error::timed_out, {"waiting for rank 1"});
  data = Data{};
  self.parent.tell();
  self.world.barrier();
}

TEST_CASE("A timeout on a rank that has stopped in mid transfer ends only that communicator") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::messages, Layout::tcp);
  CAPTURE(layout);
  Job sending{layout, 2, time_out_on_a_stopped_rank, 0};
  Job receiving{layout, 2, time_out_on_a_stopped_rank, 1};
  for (Job* job : {&sending, &receiving}) {
    job->hear_all();
    std::this_thread::sleep_for(30ms);
    (*job)[1].stop();
  }
  for (Job* job : {&sending, &receiving}) {
    (*job)[0].hear();
    (*job)[1].resume();
    CHECK(job->succeeded());
  }
}

void reuse_the_input_after_a_timeout(Rank& self) {
  halyard::Buffer shared{halyard::MemoryKind::shared, 64 << 10};
  const std::span input = shared.as_span<int>();
  std::ranges::fill(input, 1);
  std::vector<int> sums(input.size());
  error_code error;
  if (self.rank == 1) {
    self.world.async_allreduce(input, sums, halyard::sum, [&](error_code got) { error = got; });
    self.run_for(10ms);
  } else {
    self.parent.hear();
    self.world.allreduce(input, sums, halyard::sum, {.timeout = 100ms}, error);
    std::ranges::fill(input, 100);
  }
  self.parent.tell();
  self.parent.hear();
  self.run();
  expect_error(error, asio::error::timed_out);
}

TEST_CASE("A rank that comes back late does not succeed with an input that has been reused") {
  Job job{Layout::shared_memory, 2, reuse_the_input_after_a_timeout};
  job[1].hear();
  job[0].tell();
  job[0].hear();
  job.tell_all();
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
