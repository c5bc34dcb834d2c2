// Messages between the ranks of one host.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <random>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

void send_first_and_leave(Rank& self) {
  const std::array<std::size_t, 3> sizes{8, 3000, 40'000};
  if (self.rank == 1) self.parent.hear();
  for (const std::size_t size : sizes) {
    Data data = self.rank == 0 ? pattern(size) : Data(size);
    self.rank == 0 ? self.world.send(data, 1, 0) : void(self.world.receive(data, 0, 0));
    EXPECT(data == pattern(size));
  }
  if (self.rank == 0) return;
  error_code error;
  int number = 0;
  self.world.receive(number, 0, 0, error);
  expect_error(error, Error::peer_closed, {"rank 0 has left"});
}

TEST_CASE("A rank's first sends need no poll of their receiver, and outlast the rank") {
  Job job{Layout::shared_memory, 2, send_first_and_leave};
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job[1].succeeded());
}

void give_up_many_sends_and_leave(Rank& self) {
  int number = 7;
  if (self.rank == 1) {
    self.parent.hear();
    self.world.receive(number = 0, 0, 0);
    EXPECT(number == 7);
    return;
  }
  const Data large(1 << 20);
  for (int i = 0; i < 3000; ++i) {
    error_code error;
    self.world.send(large, 1, 1, {.timeout = 1us}, error);
    EXPECT(error == asio::error::timed_out);
  }
  self.world.send(number, 1, 0);
}

TEST_CASE("A departed rank's last message is found behind thousands of withdrawn ones") {
  Job job{Layout::shared_memory, 2, give_up_many_sends_and_leave};
  CHECK(job[0].succeeded());
  job[1].tell();
  CHECK(job[1].succeeded());
}

void send_much_before_a_barrier(Rank& self) {
  Data data = pattern(16'000);
  if (self.rank == 1) std::this_thread::sleep_for(50ms);
  for (int i = 0; self.rank == 0 && i < 50; ++i) self.world.send(data, 1, 0);
  self.world.barrier();
  for (int i = 0; self.rank == 1 && i < 50; ++i) self.world.receive(data, 0, 0);
  EXPECT(data == pattern(data.size()));
}

TEST_CASE("Small sends need no receive, also beyond the credit that a new queue starts with") {
  CHECK(Job{Layout::shared_memory, 2, send_much_before_a_barrier}.succeeded());
}

void send_to_one_that_leaves(Rank& self) {
  if (self.rank == 1) return void(self.parent.hear());
  const Data data(self.argument == 0 ? 8 << 20 : 8);
  Outcome sent;
  if (self.argument == 0) self.world.async_send(data, 1, 0, sent.handler());
  self.parent.tell();
  self.parent.hear();
  if (self.argument != 0) self.world.async_send(data, 1, 0, sent.handler());
  self.run();
  expect_error(sent.error, Error::peer_closed, {"rank 1 has left"});
}

TEST_CASE("A send fails if its receiver leaves without ever having read its queue") {
  Job job{Layout::shared_memory, 2, send_to_one_that_leaves, GENERATE(0, 1)};
  job[0].hear();
  job[1].tell();
  CHECK(job[1].succeeded());
  job[0].tell();
  CHECK(job[0].succeeded());
}

void flood_rank_0(Rank& self) {
  Data data = pattern(50'000);
  if (self.rank == 2) {
    self.parent.hear();
    self.world.send(self.rank, 0, 1);
  }
  if (self.rank != 0) self.parent.tell();
  if (self.rank == 2) return void(self.parent.hear());
  while (self.rank == 1) self.world.send(data, 0, 0);
  int number = 0;
  self.world.receive(number, 2, 1);
  EXPECT(number == 2);
  self.parent.tell();
  error_code error;
  while (!error) {
    EXPECT(data == pattern(data.size()));
    self.world.receive(data, 1, 0, error);
  }
  expect_error(error, Error::peer_lost, {"rank 1"});
}

TEST_CASE("A rank that stands still or dies in mid-write holds up no other rank's messages") {
  Job job{Layout::shared_memory, 3, flood_rank_0};
  job[1].hear();
  std::this_thread::sleep_for(GENERATE(0us, 100us, 300us));
  job[1].stop();
  job[2].tell();
  job[0].hear();
  job[1].kill();
  CHECK(job[0].succeeded());
}

// The pauses are about as long as a rank spins before it sleeps, or polls an idle peer.
void talk_with_pauses(Rank& self) {
  std::minstd_rand random{static_cast<unsigned>(self.rank) + 1};
  for (int round = 0; round < 150; ++round) {
    for (int other = 1; other < self.size; ++other) {
      int number = round;
      if (self.rank == 0) {
        self.world.send(number, other, 0);
        self.world.receive(number, halyard::any_source, 0);
        EXPECT(number == round + other);
      } else if (self.rank == other) {
        self.world.receive(number, 0, 0);
        std::this_thread::sleep_for(
            std::chrono::microseconds{random() % (round % 10 == 0 ? 5000 : 200)});
        self.world.send(number += other, 0, 0);
      }
    }
  }
  // A wait that is spent off the processor ends before the rank can sleep.
  long slept = 0;
  for (int waits = 0; waits < 5 && slept == 0; ++waits) {
    const long before = times_slept();
    int number = 0;
    error_code error;
    self.world.receive(number, self.rank, 1, {.timeout = 300ms}, error);
    slept = times_slept() - before;
    EXPECT(error == asio::error::timed_out && slept < 30);
  }
  EXPECT(slept > 0);
  self.parent.tell();  // Ranks in a barrier would wake this one with questions.
  self.parent.hear();
}

TEST_CASE("A rank hears from peers that it has stopped polling, and sleeps while they are idle") {
  Job job{Layout::shared_memory, 8, talk_with_pauses};
  job.meet();
  CHECK(job.succeeded());
}

void forbid_reading_other_processes() {
  std::array<sock_filter, 4> code{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_process_vm_readv},
                                   {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                   {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{code.size(), code.data()};
  EXPECT(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

// Often enough for both ways to be tried.
void exchange_large_data(Rank& self) {
  if (self.argument != 0 && self.rank == 1) forbid_reading_other_processes();
  constexpr std::size_t size = 1'300'000;
  const auto data_of = [](int rank, int round) { return pattern(size, rank + (round % 2)); };
  const int other = 1 - self.rank;
  for (int round = 0; round < 30; ++round) {
    const Data own = data_of(self.rank, round);
    const Data expected = data_of(other, round);
    Data theirs(size);
    self.world.sendrecv(own, other, 0, theirs, other, 0);
    EXPECT(theirs == expected);
    Data all(2 * size);
    self.world.allgather(own, all);
    EXPECT(std::ranges::equal(std::span{all}.subspan(other * size, size), expected));
  }
}

TEST_CASE("Large messages and collectives arrive whether or not the kernel may copy them") {
  CHECK(Job{Layout::shared_memory, 2, exchange_large_data, GENERATE(0, 1)}.succeeded());
}

}  // namespace
}  // namespace test
