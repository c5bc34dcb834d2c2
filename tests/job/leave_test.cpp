// Ranks that leave in good order.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::any_source;
using halyard::Communicator;

void go_on_without_rank_2(Rank& self) {
  Communicator rest = self.world.split(self.rank == 2 ? halyard::no_color : 0, 0);
  self.meet();
  int number = self.rank;
  if (self.rank == 2) return self.world.send(number, 0, 0);
  if (self.rank == 0) EXPECT(self.world.receive(number, any_source, 0).source == 2);
  error_code error;
  self.world.receive(number, 2, 0, error);
  expect_error(error, Error::peer_closed, {"rank 2 has left"});
  self.world.barrier(error);
  expect_error(error, Error::peer_closed, {"rank 2 has left"});
  rest.barrier();
  if (self.rank != 0) return;
  self.world.receive(number, any_source, 0, error);
  expect_error(error, Error::peer_closed, {"all other ranks have left"});
}

TEST_CASE("A rank that leaves fails only what needs it") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, go_on_without_rank_2};
  job.meet();
  CHECK(job.succeeded());
}

void leave_right_after_the_own_part(Rank& self) {
  const Data expected = pattern(300'000, 1);
  Data data = self.rank == 0 ? expected : Data(expected.size());
  // Where the root need not wait for this rank, it is gone before the call starts.
  if (self.rank == 1) self.run_for(200ms);
  self.world.broadcast(data, 0);
  EXPECT(data == expected);
}

TEST_CASE("A collective succeeds although a rank has left after doing its part") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 2, leave_right_after_the_own_part}.succeeded());
}

void end_worker_under_collectives(Rank& self) {
  std::vector<Communicator> copies(40);
  for (Communicator& copy : copies) copy = self.world.dup();
  if (self.rank == 1) {
    error_code error;
    int number = 0;
    self.world.receive(number, 0, 0, error);
    EXPECT(error == Error::peer_closed);
    return;
  }
  std::size_t ended = 0;
  for (Communicator& copy : copies)
    copy.async_barrier([&](error_code error) {
      ended += error == halyard::asio::error::operation_aborted ? 1 : 0;
    });
  {
    const halyard::Worker last = std::move(self.worker);
  }
  self.run();
  EXPECT(ended == copies.size());
}

TEST_CASE("A worker may end while its communicators have collectives pending") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 2, end_worker_under_collectives}.succeeded());
}

constexpr std::size_t kPage = 4096;

// It stops this process at the first touch, and is readable once that runs on.
std::span<std::byte> page_that_stops() {
  static void* const page = ::mmap(nullptr, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    ::kill(::getpid(), SIGSTOP);
    ::mprotect(page, kPage, PROT_READ);
  };
  EXPECT(::sigaction(SIGSEGV, &action, nullptr) == 0);
  return {static_cast<std::byte*>(page), kPage};
}

void leave_behind_a_stalled_writer(Rank& self) {
  int number = self.rank;
  if (self.rank == 0) {
    for (const int other : {1, 2}) self.world.send(number, other, 0);
    self.parent.tell();
    self.world.receive(number, 2, 0);
    EXPECT(number == 2);
    Data data(kPage);
    self.world.receive(data, 1, 0);
    return;
  }
  self.world.receive(number, 0, 0);
  self.parent.tell();
  self.run_until_told(self.parent);
  if (self.rank == 1) self.world.send(page_that_stops(), 0, 0);
  if (self.rank == 2) self.world.send(self.rank, 0, 0);
}

TEST_CASE("What a rank sent before it left arrives although another has stalled the queue") {
  Job job{Layout::messages, 3, leave_behind_a_stalled_writer};
  job.hear_all();
  job[1].tell();
  job[1].await_stop();
  job[2].tell();
  CHECK(job[2].succeeded());
  std::this_thread::sleep_for(200ms);  // For rank 0 to see it go.
  job[1].resume();
  CHECK(job.succeeded(2));
}

void leave_with_both_queues_full(Rank& self) {
  const int other = 1 - self.rank;
  const Data data(8 << 10);
  self.world.barrier();
  self.parent.tell();
  self.parent.hear();
  std::array<Outcome, 400> sends;
  for (Outcome& send : sends) self.world.async_send(data, other, 0, send.handler());
  self.parent.tell();
  self.parent.hear();
  if (self.rank == 1) {
    // Without an exception, its end would wait for room in rank 0's queue.
    thrown_by([&] {
      const halyard::Worker ended = std::move(self.worker);
      throw halyard::system_error{Error::bad_argument};
    });
    self.parent.tell();
    self.parent.hear();
    return;
  }
  int number = 0;
  error_code error;
  self.world.receive(number, other, 1, {.timeout = 10s}, error);
  expect_error(error, Error::peer_closed, {"rank 1 has left"});
  self.run();
  expect_error(sends.back().error, Error::peer_closed);
}

TEST_CASE("A rank is seen to leave although the queues to and from it are full") {
  Job job{Layout::messages, 2, leave_with_both_queues_full};
  job.hear_all();
  // In turn, because a rank that is short of credit reads its queue, and so makes room in it.
  for (const int rank : {0, 1}) {
    job[rank].tell();
    job[rank].hear();
  }
  job[1].tell();
  job[1].hear();
  job[0].tell();
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job[1].succeeded());
}

void gather_from_a_late_rank_and_one_that_left(Rank& self) {
  self.world.barrier();
  self.meet();
  if (self.rank == 2) return;
  std::array<int, 3> all{};
  error_code error;
  if (self.rank == 1) std::this_thread::sleep_for(300ms);
  self.world.gather(self.rank, all, 0, error);
  if (self.rank == 1) return static_cast<void>(self.run_until_told(self.parent));
  expect_error(error, Error::peer_closed, {"rank 2 has left"});
}

TEST_CASE("A rank that has left is noticed behind one that is late") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, gather_from_a_late_rank_and_one_that_left};
  job.meet();
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job.succeeded(0));
}

void leave_while_being_dialled(Rank& self) {
  const int last = self.size - 1;
  for (int round = 0; round < 100; ++round) {
    Communicator job = halyard::join(self.worker);
    job.barrier();
    int never = 0;
    Outcome waiting;
    if (self.rank == last) job.async_receive(never, any_source, 0, waiting.handler());
    for (int i = 0; i <= round % 6; ++i) job.barrier();
    if (self.rank != last) continue;
    self.run();
    expect_error(waiting.error, Error::peer_closed, {"all other ranks have left"});
  }
  self.world.barrier();
}

TEST_CASE("A rank that leaves in the middle of a handshake is not taken for dead") {
  REQUIRE_HOSTS();
  CHECK(Job{Layout::two_hosts, 6, leave_while_being_dialled}.succeeded());
}

void send_and_leave(Rank& self) {
  self.world.barrier();
  self.parent.tell();
  self.parent.hear();
  Data data(200'000);
  for (std::size_t i = 0; i < 12; ++i) {
    if (self.rank == 0) {
      self.world.send(pattern(data.size(), i), 1, 0);
    } else {
      self.world.receive(data, 0, 0);
      EXPECT(data == pattern(data.size(), i));
    }
  }
}

TEST_CASE("What a rank sent before it left arrives over a slow link") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 2, send_and_leave};
  job.hear_all();
  try {
    job.first_host().run("tc qdisc add dev wire root tbf rate 8mbit burst 32k latency 200ms");
  } catch (const std::runtime_error& error) {
    WARN("SKIPPED because the link cannot be slowed: " << error.what());
    return;
  }
  job.tell_all();
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
