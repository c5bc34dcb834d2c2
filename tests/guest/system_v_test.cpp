// The System V segments that UCX's queues live in.

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "guest/exchange.hpp"
#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/job.hpp"

namespace test {
namespace {

// The permissions of each segment that this process made, whoever has it attached.
std::vector<int> segments_of(pid_t process) {
  std::ifstream table{"/proc/sysvipc/shm"};
  std::vector<int> modes;
  for (std::string line; std::getline(table, line);) {
    std::string other;
    int mode = 0;
    pid_t creator = 0;
    std::istringstream{line} >> other >> other >> std::oct >> mode >> std::dec >> other >> creator;
    if (creator == process) modes.push_back(mode & 0777);
  }
  return modes;
}

TEST_CASE("A killed peer leaves no shared memory behind") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              for (const Data data(100'000);;) child.peer.send_data(1, data);
            }};
  receive_any_size(pair.peer, 1);
  REQUIRE(!segments_of(pair.child.id()).empty());
  pair.child.kill();
  CHECK(thrown_by([&] { pair.peer.wait_closed(); }).code == Error::peer_lost);
  CHECK(pair.run_until([&] { return segments_of(pair.child.id()).empty(); }));
}

TEST_CASE("Only their owner may open a connection's segments") {
  const Loopback ends;
  const std::vector<int> modes = segments_of(::getpid());
  REQUIRE(!modes.empty());
  CHECK(modes == std::vector(modes.size(), 0600));
}

TEST_CASE("What had arrived is delivered in order after a send to a vanished segment fails") {
  // The queue then lies in several segments, each of which a sender attaches at its first use.
  const ScopedVariable growth{"UCX_MM_RX_BUFS_GROW", "2"};
  Pair pair{Fabric::shared_memory, [](Child& child) {
              child.parent.hear();
              for (std::size_t i = 0; i < 20; ++i) child.peer.send_data(1, pattern(i * 300, i));
              child.parent.tell();
              child.parent.hear();
            }};
  pair.child.tell();
  pair.child.hear();
  pair.child.kill();
  const Data data(5000);
  std::array<Outcome, 20> sends;
  for (Outcome& send : sends) pair.peer.async_send_data(2, data, send.handler());
  pair.run();
  CHECK(sends.back().is(Error::peer_lost));
  CHECK(contains(pair.peer.describe(), "UCX reports"));
  for (std::size_t i = 0; i < 20; ++i) CHECK(receive_any_size(pair.peer, 1) == pattern(i * 300, i));
}

// The limit is that of a new IPC namespace.
bool succeeds_with_segments(int count, Process::Main main) {
  const std::string script =
      "echo " + std::to_string(count) + R"( >/proc/sys/kernel/shmmni && exec "$0" "$@")";
  return Process{main, {}, {"unshare", "--map-root-user", "--ipc", "sh", "-c", script}}.succeeded();
}

#define REQUIRE_OWN_LIMIT()                                               \
  if (!succeeds_with_segments(1, [](const Line&, const Arguments&) {})) { \
    WARN("SKIPPED because it takes leave to limit a new IPC namespace");  \
    return;                                                               \
  }

// A UCX worker takes two segments, so with two or three only the listener gets its own.
TEST_CASE("A connection goes over TCP and says why if either side lacks a segment") {
  REQUIRE_OWN_LIMIT()
  CHECK(succeeds_with_segments(GENERATE(0, 1, 2, 3), [](const Line&, const Arguments&) {
    Loopback ends;
    exchange_all_sizes(ends, halyard::Transport::tcp);
    EXPECT(contains(ends.peer.describe(), "no shared memory because it failed on the "));
  }));
}

TEST_CASE("A job runs however few segments are left") {
  REQUIRE_OWN_LIMIT()
  const int count = GENERATE(0, 2, 3, 4);
  CAPTURE(count);
  CHECK(succeeds_with_segments(count, [](const Line&, const Arguments&) {
    Job job{Layout::messages, 3, [](Rank& self) {
              std::vector<int> numbers(100'000, self.rank);
              self.world.allreduce(numbers, halyard::max);
              EXPECT(numbers.back() == 2);
            }};
    EXPECT(job.succeeded());
  }));
}

}  // namespace
}  // namespace test
