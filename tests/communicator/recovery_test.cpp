// What the survivors of a death can do.
#include <unistd.h>

#include <csignal>
#include <numeric>
#include <random>
#include <thread>

#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

using halyard::Communicator;
using Ranks = std::vector<int>;

void die() { ::raise(SIGKILL); }

void await_failures(Rank& me, const Communicator& communicator, std::size_t count) {
  EXPECT(me.run_until([&] { return communicator.failed_ranks().size() >= count; }));
}

Ranks members_of(Communicator& communicator, int own) {
  Ranks members(static_cast<std::size_t>(communicator.size()));
  communicator.allgather(own, members);
  return members;
}

TEST_CASE("A death fails only what needs the dead rank") {
  EACH_LAYOUT(layout);
  Job job{layout, 4, [](Rank& me) {
            Communicator others = me.world.split(me.rank == 2 ? halyard::no_color : 0, 0);
            const Data sent = pattern(1 << 20, me.rank);
            Data received(sent.size());
            Outcome send;
            const int next = me.rank == 1 ? 3 : (me.rank + 1) % 4;
            if (me.rank != 2) me.world.async_send(sent, next, 1, send.handler());
            me.meet();
            if (me.rank == 2) die();
            error_code error;
            me.world.barrier(error);
            expect_error(error, Error::peer_lost, {"rank 2"});
            me.world.receive(received, 2, 0, error);
            expect_error(error, Error::peer_lost, {"rank 2"});
            me.world.send(me.rank, 2, 0, error);
            expect_error(error, Error::peer_lost, {"rank 2"});
            EXPECT(me.world.failed_ranks() == Ranks{2} && others.failed_ranks().empty());

            const int previous = me.rank == 3 ? 1 : (me.rank + 3) % 4;
            me.world.receive(received, previous, 1);
            me.run();
            EXPECT(send.is({}) && received == pattern(1 << 20, previous));
            Communicator copy = others.dup();
            EXPECT(members_of(copy, me.rank) == (Ranks{0, 1, 3}));
          }};
  job.meet();
  CHECK(job.succeeded(2));
}

TEST_CASE("A receive from any source fails until the death is acknowledged") {
  EACH_LAYOUT(layout);
  Job job{layout, 3, [](Rank& me) {
            me.meet();
            if (me.rank == 1) die();
            int value = me.rank;
            if (me.rank == 2) {
              me.world.receive(value, 0, 0);
              return me.world.send(me.rank, 0, 0);
            }
            error_code error;
            for (int again = 0; again < 2; ++again) {
              me.world.receive(value, halyard::any_source, 0, error);
              expect_error(error, Error::peer_lost, {"rank 1"});
            }
            EXPECT(me.world.acknowledge_failures(0) == 0 && me.world.acknowledge_failures() == 1);
            me.world.send(value, 2, 0);
            EXPECT(me.world.receive(value, halyard::any_source, 0).source == 2 && value == 2);
            me.world.receive(value, halyard::any_source, 0, error);
            expect_error(error, Error::peer_lost, {"rank 1"});
          }};
  job.meet();
  CHECK(job.succeeded(1));
}

TEST_CASE("A revocation ends all operations of its communicator and no other") {
  EACH_LAYOUT(layout);
  Job job{layout, 5, [](Rank& me) {
            Communicator doomed = me.world.dup();
            Data large(1 << 20);
            int value = 0;
            std::array<Outcome, 3> pending;
            doomed.send(value, me.rank, 7);
            doomed.async_receive(value, (me.rank + 1) % me.size, 0, pending[0].handler());
            doomed.async_send(large, (me.rank + 1) % me.size, 1, pending[1].handler());
            if (me.rank != 3) doomed.async_barrier(pending[2].handler());
            EXPECT(!doomed.is_revoked());
            me.meet();
            if (me.rank == 3) doomed.revoke();
            me.run();
            EXPECT(pending[0].is(Error::revoked) && pending[1].is(Error::revoked));
            EXPECT(me.rank == 3 || pending[2].is(Error::revoked));
            EXPECT(doomed.is_revoked() && !me.world.is_revoked());
            error_code error;
            doomed.receive(value, me.rank, 7, error);
            expect_error(error, Error::revoked, {"rank 3"});
            doomed.barrier(error);
            expect_error(error, Error::revoked, {"rank 3"});
            EXPECT(doomed.agree(5).value == 5);
            Communicator again = doomed.shrink();
            EXPECT(!again.is_revoked() && members_of(again, me.rank) == (Ranks{0, 1, 2, 3, 4}));
            me.world.barrier();
          }};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A revocation passes messages that have used up the credit and gives that back") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  Job job{layout, 2, [](Rank& me) {
            Communicator doomed = me.world.dup();
            const halyard::Endpoint other = me.world.connect(1 - me.rank);
            static const Data small(100);
            if (me.rank == 0) {
              while (other.counters().credit_shortages == 0) {
                doomed.async_send(small, 1, 0, [](const error_code& /*error*/) {});
                me.io.poll();
                me.io.restart();
              }
              me.run_for(100ms);
              doomed.revoke();
              me.parent.hear();
            } else {
              EXPECT(me.run_until([&] { return doomed.is_revoked(); }));
              EXPECT(other.counters().stored_bytes < 1 << 20);
              me.parent.tell();
            }
            me.world.barrier();
          }};
  job[1].hear();
  job[0].tell();
  CHECK(job.succeeded());
}

TEST_CASE("A revocation passes ranks that die or have dropped the communicator") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp);
  // Rank 0 tells ranks 1, 2 and 4 first.
  Job job{layout, 8, [](Rank& me) {
            Communicator doomed = me.world.dup();
            if (me.rank == 2) doomed = {};
            me.parent.tell();
            me.parent.hear();
            if (me.rank == 0) doomed.revoke();
            if (me.rank == 0) me.parent.tell();
            if (me.rank != 2) EXPECT(me.run_until([&] { return doomed.is_revoked(); }));
            me.world.agree(0);
          }};
  job.hear_all();
  job[0].tell();
  job[0].hear();
  for (const int rank : {1, 4}) job[rank].kill();
  for (const int rank : {2, 3, 5, 6, 7}) job[rank].tell();
  for (const int rank : {0, 2, 3, 5, 6, 7}) CHECK(job[rank].succeeded());
}

TEST_CASE("An agreement names the ranks that took no part until all have acknowledged them") {
  EACH_LAYOUT(layout);
  Job job{layout, 5, [](Rank& me) {
            Communicator group = me.world.dup();
            const std::uint64_t own = ~(std::uint64_t{1} << me.rank);
            halyard::Agreed agreed = group.agree(own);
            EXPECT(~agreed.value == 0b11111 && agreed.failed_ranks.empty());
            me.meet();
            if (me.rank == 0) die();
            if (me.rank == 3) return;
            if (me.rank == 4) group = {};
            for (int round = 0; round < 3 && group; ++round) {
              agreed = group.agree(own);
              EXPECT(~agreed.value == 0b00110 && agreed.failed_ranks == (Ranks{0, 3, 4}));
              EXPECT(agreed.has_new_failures == (round < 2));
              if (me.rank == round + 1) EXPECT(group.acknowledge_failures() == 3);
            }
            me.world.agree(0);
          }};
  job.meet();
  CHECK(job.succeeded(0));
}

TEST_CASE("An agreement that times out names the late rank and still counts") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            error_code error;
            if (me.rank == 0) {
              me.world.agree(1, {.timeout = 100ms}, error);
              expect_error(error, asio::error::timed_out, {"rank 1"});
              me.world.shrink({.timeout = 1ms}, error);
              expect_error(error, asio::error::timed_out);
            }
            me.meet();
            if (me.rank != 0) EXPECT(me.world.agree(3).value == 1 && me.world.shrink().size() == 3);
            me.rank == 2 ? void(me.world.shrink(error)) : void(me.world.agree(0, error));
            expect_error(error, Error::collective_mismatch);
            EXPECT(me.world.agree(6).value == 6);
          }};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("Dropping a communicator aborts its shrink and the others go on without that rank") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            Communicator group = me.world.dup();
            Outcome shrunk;
            if (me.rank == 0) {
              group.async_shrink(shrunk.handler());
              me.run_for(20ms);
              group = {};
              me.run();
              EXPECT(shrunk.is(asio::error::operation_aborted));
            }
            me.meet();
            if (me.rank != 0) group = group.shrink();
            if (me.rank != 0) EXPECT(members_of(group, me.rank) == (Ranks{1, 2}));
            me.world.barrier();
          }};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A shrunken communicator has shared memory and a window lock's dead holder is named") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            auto window = halyard::SharedWindow<int>::allocate(me.world, 1);
            halyard::WindowLock lock;
            if (me.rank == 0) lock = window.lock(1, halyard::LockMode::exclusive);
            me.meet();
            if (me.rank == 0) die();
            error_code error;
            lock = window.lock(1, halyard::LockMode::shared, error);
            expect_error(error, Error::peer_lost, {"rank 0"});
            Communicator rest = me.world.shrink();
            window = halyard::SharedWindow<int>::allocate(rest, 1);
            window.local()[0] = me.rank;
            window.fence();
            EXPECT(window.of(1 - rest.rank())[0] == 3 - me.rank);
            lock = window.lock(0, halyard::LockMode::exclusive);
            lock = {};
            rest.barrier();
          }};
  job.meet();
  CHECK(job.succeeded(0));
}

// Sums and passes data round until only `argument` ranks are left, and reports each communicator
// that it has had.
void carry_on(Rank& me) {
  Communicator group = me.world.dup();
  std::string history;
  me.meet();
  for (std::size_t round = 0;; ++round) {
    error_code error;
    std::vector<int> ones(round % 4 == 0 ? 100'000 : 1, 1);
    group.allreduce(ones, halyard::sum, error);
    if (!error) EXPECT(ones.front() == group.size() && ones.back() == group.size());
    if (!error)
      group.sendrecv(ones, (group.rank() + 1) % group.size(), 0, ones, halyard::any_source, 0,
                     error);
    if (error) group.revoke();
    const bool is_done = group.size() <= me.argument;
    if (!error && !is_done && round % 8 != 7) continue;
    const halyard::Agreed agreed = group.agree(error ? 0 : 1);
    if (agreed.value == 1 && agreed.failed_ranks.empty()) {
      if (is_done) break;
      continue;
    }
    group = group.shrink();
    history += std::to_string(group.size()) + ' ';
    round = SIZE_MAX;
  }
  for (const int member : members_of(group, me.rank)) history += '/' + std::to_string(member);
  me.parent.tell(history);
}

TEST_CASE("The survivors of random kills all shrink to the same communicators") {
  EACH_LAYOUT(layout);
  const unsigned seed = GENERATE(1U, 2U);
  CAPTURE(seed);
  constexpr int size = 6;
  constexpr int survivors = 2;
  std::mt19937 random{seed + (10 * static_cast<unsigned>(layout))};
  Ranks order(size);
  std::iota(order.begin(), order.end(), 0);
  // The first two victims lead the job and the second host, and later ones die in mid-recovery.
  std::swap(order[1], order[3]);
  std::shuffle(order.begin() + (seed == 1 ? 2 : 0), order.end(), random);
  Job job{layout, size, carry_on, survivors};
  job.meet();
  for (int victim = 0; victim < size - survivors; ++victim) {
    std::this_thread::sleep_for(
        std::chrono::microseconds{random() % (victim % 2 == 0 ? 100'000 : 5000)});
    job[order[victim]].kill();
  }
  const auto [first, second] = std::minmax(order[4], order[5]);
  const std::string history = job[first].hear();
  CHECK(history.ends_with("2 /" + std::to_string(first) + '/' + std::to_string(second)));
  CHECK(job[second].hear() == history);
  CHECK((job[first].succeeded() && job[second].succeeded()));
}

TEST_CASE("A host's last goodbye reports its deaths and blames no rank that has left") {
  REQUIRE_HOSTS();
  // Rank 4 has no connection to the first host, and polls only once that is empty.
  Job job{Layout::two_hosts,
          6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank < 3 || me.rank == 4) await_failures(me, me.world, 1);
            if (me.rank != 4) return;
            me.run_for(1500ms);
            EXPECT(me.world.failed_ranks() == Ranks{1});
          },
          0,
          {},
          "ip rule add ipproto udp prohibit"};
  job.hear_all();
  job[1].kill();
  for (const int rank : {3, 5, 0, 2, 4}) {
    job[rank].tell();
    CHECK(job[rank].succeeded());
  }
}

}  // namespace
}  // namespace test
