// How a rank of another host is told to have left or crashed.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "messaging/handles.hpp"
#include "support/catch.hpp"
#include "support/job.hpp"

namespace test {
namespace {

TEST_CASE("A rank of another host that was never connected is told to have left or crashed") {
  REQUIRE_HOSTS();
  const bool crashes = GENERATE(false, true);
  // Rank 0 is connected to 1 and 5, and none of the others polls.
  Job job{Layout::two_hosts, 6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank != 0) return;
            error_code error;
            me.world.send(me.rank, 4, 0, error);
            expect_error(error, me.argument != 0 ? Error::peer_lost : Error::peer_closed,
                         {"rank 4"});
          },
          crashes ? 1 : 0};
  job.hear_all();
  crashes ? job[4].kill() : job[4].tell();
  CHECK((crashes || job[4].succeeded()));
  job[0].tell();
  CHECK(job[0].succeeded());
}

TEST_CASE("A host's last rank is told to have left or crashed when no datagram arrives") {
  REQUIRE_HOSTS();
  enum Ending : std::uint8_t { kLeaves, kCrashes, kLeavesAndExitsAtOnce };
  const int ending = GENERATE(kLeaves, kCrashes, kLeavesAndExitsAtOnce);
  const bool crashes = ending == kCrashes;
  CAPTURE(ending);
  // Of the first host only ranks 0 and 2 are connected to the second. They leave before rank 1
  // ends, and nobody polls meanwhile.
  Job job{Layout::two_hosts,
          6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank == 1 && me.argument == kLeavesAndExitsAtOnce) {
              me.world = {};
              ::_exit(0);
            }
            if (me.rank != 3 && me.rank != 4) return;
            const bool has_crashed = me.argument == kCrashes;
            int value = 0;
            error_code error;
            if (me.rank == 4) {
              me.world.receive(value, halyard::any_source, 0, error);
              return has_crashed ? expect_error(error, Error::peer_lost) : EXPECT(!error);
            }
            me.world.receive(value, halyard::any_source, 0, {.timeout = has_crashed ? 100s : 2s},
                             error);
            if (has_crashed) return expect_error(error, Error::peer_lost);
            expect_error(error, asio::error::timed_out);
            me.world.send(value, 4, 0);
          },
          ending,
          {},
          "ip rule add ipproto udp prohibit"};
  job.hear_all();
  for (const int rank : {0, 2, 5}) {
    job[rank].tell();
    CHECK(job[rank].succeeded());
  }
  crashes ? job[1].kill() : job[1].tell();
  CHECK((crashes || job[1].succeeded()));
  for (const int rank : {3, 4}) job[rank].tell();
  for (const int rank : {3, 4}) CHECK(job[rank].succeeded());
}

TEST_CASE("A rank that has gone is found so although its host's first address stays silent") {
  REQUIRE_HOSTS();
  const bool crashes = GENERATE(false, true);
  const Arguments variables(6, "HALYARD_CONNECT_TIMEOUT=2s");
  Job job{Layout::two_hosts,
          6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank != 4) return;
            error_code error;
            me.world.send(me.rank, 1, 0, error);
            expect_error(error, Error::peer_lost, {"rank 1"});
          },
          0,
          variables,
          "ip address flush dev wire; ip address add 10.1.0.9/32 dev wire;"
          "ip address add 10.1.0.1/24 dev wire; ip rule add from 10.1.0.9 blackhole;"
          "ip rule add ipproto udp prohibit"};
  job.hear_all();
  crashes ? job[1].kill() : job[1].tell();
  CHECK((crashes || job[1].succeeded()));
  // The last of these dials rank 1 again, to say goodbye.
  for (const int rank : {3, 5, 4}) job[rank].tell();
  for (const int rank : {3, 5, 4}) CHECK(job[rank].succeeded());
}

// A rank of the other host would otherwise take the empty host for a crash, after a second.
void expect_no_crash(Rank& me, int partner) {
  int value = 0;
  error_code error;
  me.world.receive(value, halyard::any_source, 0, {.timeout = me.rank < partner ? 2s : 100s},
                   error);
  if (me.rank > partner) return EXPECT(!error);
  expect_error(error, asio::error::timed_out);
  me.world.send(value, partner, 0);
}

TEST_CASE("A last goodbye arrives although its rank exits early or has no descriptor") {
  REQUIRE_HOSTS();
  const bool exits = GENERATE(true, false);
  CAPTURE(exits);
  if (!exits && kSanitized) return;  // The sanitizer needs descriptors of its own.
  Job job{Layout::two_hosts,
          6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank == 3 || me.rank == 4) return expect_no_crash(me, 7 - me.rank);
            if (me.rank != 1) return;
            if (me.argument == 0) {
              const rlimit few{128, 128};
              ::setrlimit(RLIMIT_NOFILE, &few);
              while (::dup(STDERR_FILENO) >= 0) {
              }
              return;
            }
            me.world = {};
            me.parent.tell();
            std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the case under test
          },
          exits ? 1 : 0,
          {},
          "ip rule add ipproto udp prohibit"};
  job.hear_all();
  for (const int rank : {0, 2, 5}) {
    job[rank].tell();
    CHECK(job[rank].succeeded());
  }
  if (exits) job.first_host().run("ip neigh replace 10.1.0.2 lladdr 2:0:0:0:0:9 dev wire");
  job[1].tell();
  if (exits) {
    job[1].hear();
    job.first_host().run("ip neigh del 10.1.0.2 dev wire");
  }
  CHECK(job[1].succeeded());
  for (const int rank : {3, 4}) job[rank].tell();
  for (const int rank : {3, 4}) CHECK(job[rank].succeeded());
}

TEST_CASE("A host that stays silent does not keep the last rank of another from leaving") {
  REQUIRE_HOSTS();
  Job job{Layout::two_hosts, 6,
          [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
          },
          0, Arguments(6, "HALYARD_CONNECT_TIMEOUT=1s")};
  job.hear_all();
  for (const int rank : {0, 2}) {
    job[rank].tell();
    CHECK(job[rank].succeeded());
  }
  job.first_host().run("ip neigh replace 10.1.0.2 lladdr 2:0:0:0:0:9 dev wire");
  job[1].tell();
  CHECK(job[1].succeeded());
  for (const int rank : {3, 4, 5}) job[rank].kill();
}

TEST_CASE("A rank with no descriptors to spare still notices that another host is empty") {
  REQUIRE_HOSTS();
  if (kSanitized) {
    WARN("SKIPPED because the sanitizer needs descriptors of its own");
    return;
  }
  // Rank 4 has no connection to the first host, and no other rank polls.
  Job job{Layout::two_hosts, 6, [](Rank& me) {
            me.parent.tell();
            me.parent.hear();
            if (me.rank != 4) return;
            // A quarter of this limit leaves no room for a connection that only watches.
            const rlimit few{3, 3};
            ::setrlimit(RLIMIT_NOFILE, &few);
            ::close(STDIN_FILENO);
            ::close(STDOUT_FILENO);
            error_code error;
            me.world.send(me.rank, 1, 0, error);
            expect_error(error, Error::peer_lost, {"rank 1"});
            me.run_for(1500ms);
            EXPECT(me.world.failed_ranks().empty());
            me.parent.tell();
            EXPECT(me.run_until([&] { return me.world.failed_ranks().size() == 3; }));
            ::_exit(0);
          }};
  job.hear_all();
  job[1].kill();
  job[4].tell();
  job[4].hear();
  for (const int rank : {0, 2}) job[rank].kill();
  CHECK(job[4].succeeded());
  for (const int rank : {3, 5}) job[rank].kill();
}

halyard::messaging::Connection& connection_to(const halyard::Endpoint& other) {
  return halyard::messaging::connection_of(*halyard::detail::HandleAccess::state_of(other));
}

// Ends a connection as a device's fault in a direct transfer does, which needs RDMA between hosts.
void cut_off(const halyard::Endpoint& other) {
  connection_to(other).channel().fail(Error::device_failure);
}

TEST_CASE("A shrink does without the rank whose device has cut it off") {
  Job job{Layout::tcp, 3, [](Rank& me) {
            const halyard::Endpoint other = me.world.connect(me.rank == 1 ? 0 : 1);
            me.meet();
            if (me.rank == 1) cut_off(other);
            error_code error;
            halyard::Communicator rest = me.world.shrink(error);
            if (me.rank == 1) return expect_error(error, Error::peer_lost, {"given up on rank 1"});
            EXPECT(!error && rest.size() == 2);
            rest.barrier();
          }};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("A rank that a device's fault has cut off is told to have left or crashed") {
  REQUIRE_HOSTS();
  const bool crashes = GENERATE(false, true);
  CAPTURE(crashes);
  // Rank 1 is alone on its host.
  Job job{Layout::two_hosts, 3,
          [](Rank& me) {
            std::vector<halyard::Endpoint> across;
            for (int other = 0; other < me.size; ++other) {
              if (me.host_of(other) != me.host_of(me.rank))
                across.push_back(me.world.connect(other));
            }
            me.meet();
            for (const halyard::Endpoint& other : across) cut_off(other);
            me.meet();
            if (me.rank == 1) return void(me.run_until_told(me.parent));
            if (me.argument == 0) return expect_no_crash(me, 2 - me.rank);
            EXPECT(me.run_until([&] { return me.world.failed_ranks() == std::vector{1}; }));
          },
          crashes ? 1 : 0};
  job.meet();
  job.meet();
  crashes ? job[1].kill() : job[1].tell();
  CHECK(job.succeeded(crashes ? 1 : -1));
}

void leave_with_dead_lifelines(Rank& me) {
  const halyard::Endpoint other = me.world.connect(me.rank == 1 ? 0 : 1);
  const halyard::Endpoint second = me.rank == 1 ? me.world.connect(2) : halyard::Endpoint{};
  me.meet();
  me.parent.tell();
  if (me.rank == 1) return void(me.parent.hear());
  me.run_until_told(me.parent);
  cut_off(other);
  halyard::Resource& connection = connection_to(other);
  connection.destroy();  // Closes the lifeline.
  me.meet();
  expect_no_crash(me, 2 - me.rank);
}

TEST_CASE("A rank's goodbye arrives although its lifelines have ended since its last poll") {
  REQUIRE_HOSTS();
  // Rank 1 is alone on its host. As with RDMA, the lifelines are sockets beside UCX's links.
  Job job{Layout::two_hosts, 3, leave_with_dead_lifelines, 0,
          Arguments(3, "HALYARD_TRANSPORT=ucx")};
  job.meet();
  job.hear_all();
  job.tell_all(1);
  for (const int rank : {0, 2}) job[rank].hear();
  job[1].tell();
  CHECK(job[1].succeeded());
  job.tell_all(1);
  CHECK(job.succeeded(1));
}

void read_the_close_before_the_goodbye(Rank& me) {
  const halyard::Endpoint other = me.world.connect(1 - me.rank);
  me.meet();
  me.parent.tell();
  me.parent.hear();
  if (me.rank == 1) return;
  halyard::messaging::Connection& connection = connection_to(other);
  connection.lifeline().stop_watching();  // Otherwise the socket might be read first.
  EXPECT(me.run_until([&] { return connection.channel().peer_has_closed(); }));
  EXPECT(connection.lifeline().heard_goodbye());
}

TEST_CASE("A goodbye is heard although its rank has exited before its close can be confirmed") {
  Job job{Layout::shared_memory_by_ucx, 2, read_the_close_before_the_goodbye};
  job.meet();
  job.hear_all();
  job[1].tell();
  CHECK(job[1].succeeded());
  job[0].tell();
  CHECK(job[0].succeeded());
}

}  // namespace
}  // namespace test
