// What the idle connections of a job cost, and that a silent host is noticed all the same.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <thread>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/job.hpp"

namespace test {
namespace {

// The keep-alive timers, in seconds, of the connections between the two hosts, as the kernel of
// that process's host shows them. Those of sockets with data under way are missing.
std::vector<long> keep_alive_timers(pid_t process) {
  std::vector<long> timers;
  for (const char* table : {"/net/tcp", "/net/tcp6"}) {
    std::ifstream sockets{"/proc/" + std::to_string(process) + table};
    for (std::string line; std::getline(sockets, line);) {
      std::array<std::string, 6> fields;
      std::istringstream words{line};
      for (std::string& field : fields) words >> field;
      const auto& [slot, local, remote, state, queues, timer] = fields;
      if (state == "01" && contains(remote, "0200010A:") && timer.starts_with("02:"))
        timers.push_back(std::stol(timer.substr(3), nullptr, 16) / ::sysconf(_SC_CLK_TCK));
    }
  }
  return timers;
}

// With a `peer_timeout` of ten minutes, a socket that probes does so each minute.
long await_probing_sockets(pid_t process, std::size_t connections) {
  for (;; std::this_thread::sleep_for(10ms)) {
    const std::vector<long> timers = keep_alive_timers(process);
    if (timers.size() == connections)
      return std::ranges::count_if(timers, [](long seconds) { return seconds <= 60; });
  }
}

// In a second job, whose settings come from the environment.
void connect_to_all(Rank& self) {
  self.world.barrier();
  self.world = {};
  self.worker = halyard::Worker{halyard::Runtime{}, self.io.get_executor()};
  self.world = halyard::join(self.worker);
  for (int other = 0; other < self.size; ++other) self.world.connect(other);
  self.meet();
}

void await_leave(Rank& self, int rank) {
  int never = 0;
  error_code error;
  self.world.receive(never, rank, 0, error);
  expect_error(error, Error::peer_closed);
}

TEST_CASE("A rank probes each other host on one connection and on another after that has closed") {
  REQUIRE_HOSTS()
  Job job{Layout::two_hosts, 12,
          [](Rank& self) {
            connect_to_all(self);
            self.meet();
            // Of the second host's ranks, only 8 and 9 stay.
            if (self.host_of(self.rank) == 1 && self.rank != 8 && self.rank != 9) return;
            for (const int rank : {6, 7, 10, 11}) await_leave(self, rank);
            self.meet();
          },
          0, Arguments(12, "HALYARD_PEER_TIMEOUT=10min")};
  job.meet();
  job.hear_all();
  CHECK(await_probing_sockets(job[0].id(), 36) == 6);
  job.tell_all();
  const std::array stayers{0, 1, 2, 3, 4, 5, 8, 9};
  for (const int rank : stayers) job[rank].hear();
  CHECK(await_probing_sockets(job[0].id(), 12) == 6);
  for (const int rank : stayers) job[rank].tell();
  CHECK(job.succeeded());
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
            self.parent.tell();
            self.parent.hear();
            int never = 0;
            error_code error;
            self.world.receive(never, 4, 0, error);
            expect_error(error, Error::peer_lost, {"timed out"});
          },
          prober_leaves ? 1 : 0, Arguments(6, "HALYARD_PEER_TIMEOUT=2s")};
  job.meet();
  for (int rank = 0; rank < 5; ++rank) job[rank].hear();
  // Frames in either direction now go to a hardware address that their receiver does not have.
  job.first_host().run("ip link set wire arp off address 02:00:00:00:00:99");
  job[0].tell();
  CHECK(job[0].succeeded());
}

}  // namespace
}  // namespace test
