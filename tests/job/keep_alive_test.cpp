// What the idle connections of a job cost, and that a silent host is noticed all the same.

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <vector>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/job.hpp"

namespace test {
namespace {

// -1 unless it is a TCP socket.
int tcp_option(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  ::getsockopt(socket, IPPROTO_TCP, name, &value, &size);
  return value;
}

// This process's sockets that probe once they have been idle for that long.
std::vector<int> sockets_probing_after(int seconds) {
  std::vector<int> sockets;
  for (int socket = 0; socket < 1024; ++socket) {
    if (tcp_option(socket, TCP_KEEPIDLE) == seconds) sockets.push_back(socket);
  }
  return sockets;
}

int unsent_bytes(int socket) {
  int bytes = 0;
  ::ioctl(socket, SIOCOUTQNSD, &bytes);
  return bytes;
}

// In a second job, whose settings come from the environment.
void connect_to_all(Rank& self) {
  self.world.barrier();
  self.world = {};
  self.worker = halyard::Worker{halyard::Runtime{}, self.io.get_executor()};
  self.world = halyard::join(self.worker);
  self.meet();  // So the connections from the join are the first, and become the probers.
  for (int other = 0; other < self.size; ++other) self.world.connect(other);
  self.meet();
}

void await_leave(Rank& self, int rank) {
  int never = 0;
  error_code error;
  self.world.receive(never, rank, 0, error);
  expect_error(error, Error::peer_closed);
}

// With a `peer_timeout` of ten minutes, the prober waits for 60 s, and the others for the longest
// time that is allowed. Rank 0 first probes on its connection to rank 7, which it has from the
// join.
TEST_CASE("A rank probes each other host on one connection and on another after that has closed") {
  REQUIRE_HOSTS()
  Job job{Layout::two_hosts, 8,
          [](Rank& self) {
            connect_to_all(self);
            if (self.rank != 0) return void(self.run_until_told(self.parent));
            std::vector<int> last_prober;
            std::size_t resting = 3;
            for (const int leaver : {7, 4, 5, 6}) {
              EXPECT(self.run_until([&] { return sockets_probing_after(60).size() == 1; }));
              EXPECT(sockets_probing_after(60) != last_prober);
              EXPECT(sockets_probing_after(200).size() == resting--);
              last_prober = sockets_probing_after(60);
              self.parent.tell();
              await_leave(self, leaver);
            }
          },
          0, Arguments(8, "HALYARD_PEER_TIMEOUT=10min")};
  job.meet();
  job.meet();
  for (const int leaver : {7, 4, 5, 6}) {
    job[0].hear();
    job[leaver].tell();
  }
  for (const int rank : {1, 2, 3}) job[rank].tell();
  CHECK(job.succeeded());
}

// Rank 0 first probes on its connection to rank 3.
TEST_CASE("Another connection takes over the probing while a send is stuck to a busy rank") {
  REQUIRE_HOSTS()
  Job job{Layout::two_hosts, 4,
          [](Rank& self) {
            connect_to_all(self);
            self.parent.tell();
            self.parent.hear();
            const std::vector<int> first = sockets_probing_after(1);
            const std::vector<int> resting = sockets_probing_after(4);
            EXPECT(first.size() == 1 && resting.size() == 1);
            const std::vector<char> data(200'000);
            for (int count = 0; count < 16; ++count)
              self.world.async_send(data, 3, 0, [](auto&&... /*outcome*/) {});
            EXPECT(self.run_until([&] { return sockets_probing_after(1) == resting; }));
            EXPECT(unsent_bytes(first[0]) > 0 && sockets_probing_after(4) == first);
            self.parent.tell("handed on");
            self.parent.hear();
          },
          0, Arguments(4, "HALYARD_PEER_TIMEOUT=10s")};
  job.meet();
  job.meet();
  job.hear_all();
  job[0].tell();
  CHECK(job[0].hear() == "handed on");
}

TEST_CASE("A goodbye on a lifeline beside UCX has a time limit") {
  REQUIRE_HOSTS()
  const ScopedVariable transport{"HALYARD_TRANSPORT", "ucx"};
  Job job{Layout::two_hosts, 6,
          [](Rank& self) {
            connect_to_all(self);
            self.parent.tell();
            self.parent.hear();
            const std::vector<int> resting = sockets_probing_after(200);
            EXPECT(resting.size() == 2);
            self.world = {};
            for (const int socket : resting)
              EXPECT(tcp_option(socket, TCP_USER_TIMEOUT) == 600'000);
            self.parent.tell("limited");
            self.parent.hear();
          },
          0, Arguments(6, "HALYARD_PEER_TIMEOUT=10min")};
  job.meet();
  job.meet();
  job.hear_all();
  job[0].tell();
  CHECK(job[0].hear() == "limited");
}

// Rank 0 first probes on its connection to rank 5, which it has from the join.
TEST_CASE("A silent host is noticed by a rank that waits while the others of its host compute") {
  REQUIRE_HOSTS()
  const ScopedVariable transport{"HALYARD_TRANSPORT", GENERATE("automatic", "ucx")};
  const bool prober_leaves = GENERATE(false, true);
  Job job{Layout::two_hosts, 6,
          [](Rank& self) {
            connect_to_all(self);
            if (self.argument != 0 && self.rank == 5) return;
            if (self.argument != 0 && self.rank == 0) await_leave(self, 5);
            // All of its connections to the second host rest, but for one.
            if (self.rank == 0) EXPECT(std::ssize(sockets_probing_after(6)) == 2 - self.argument);
            self.parent.tell();
            self.parent.hear();
            int never = 0;
            error_code error;
            self.world.receive(never, 4, 0, error);
            expect_error(error, Error::peer_lost, {"timed out"});
          },
          prober_leaves ? 1 : 0, Arguments(6, "HALYARD_PEER_TIMEOUT=2s")};
  job.meet();
  job.meet();
  for (int rank = 0; rank < 5; ++rank) job[rank].hear();
  // Frames in either direction now go to a hardware address that their receiver does not have.
  job.first_host().run("ip link set wire arp off address 02:00:00:00:00:99");
  job[0].tell();
  CHECK(job[0].succeeded());
}

}  // namespace
}  // namespace test
