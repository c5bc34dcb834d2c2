#pragma once

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/job.hpp"

namespace test {

/// A job on two hosts whose ranks see no GPU, which would make the slices longer.
inline Job job_without_devices(int ranks, RankMain main, int argument = 0) {
  return {Layout::two_hosts, ranks, main, argument, Arguments(ranks, "CUDA_VISIBLE_DEVICES=")};
}

/// Moves the ranks of a job on two hosts to any number of hosts, and joins a second job there. The
/// letters of `hosts` name each rank's host, which is an IPC namespace.
struct ManyHosts : Side {
  ManyHosts(Rank& self, std::string_view hosts)
      : Side{move(self, hosts)}, world{halyard::join(worker, {.timeout = 120s})} {
    EXPECT(world.local_size() == std::ranges::count(hosts, hosts[self.rank]));
  }

  halyard::Communicator world;

 private:
  static halyard::Settings move(Rank& self, std::string_view hosts) {
    const std::size_t first = hosts.find(hosts[self.rank]);
    const bool is_first = std::cmp_equal(first, self.rank);
    if (is_first) EXPECT(::unshare(CLONE_NEWIPC) == 0);
    std::vector<pid_t> processes(hosts.size());
    self.world.allgather(std::array{::getpid()}, processes);
    for (const char* kind : {"/ns/net", "/ns/ipc"}) {
      if (is_first) break;
      const int file =
          ::open(("/proc/" + std::to_string(processes[first]) + kind).c_str(), O_RDONLY);
      EXPECT(::setns(file, 0) == 0 && ::close(file) == 0);
    }
    self.world.barrier();
    halyard::Settings settings;
    settings.connect_timeout = halyard::Settings::from_environment().connect_timeout;
    return settings;
  }
};

}  // namespace test
