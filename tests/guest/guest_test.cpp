// What Halyard does to the process that it lives in.

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <sstream>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

bool handler_is_default(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 &&
         (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
}

TEST_CASE("Halyard leaves no signal handler and prints nothing even when things fail") {
  Pair pair{BOTH_FABRICS, [](Child& child) {
              for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGILL, SIGSEGV, SIGBUS}) {
                EXPECT(kSanitized || handler_is_default(signal));
              }
              const int output = ::memfd_create("output", 0);
              const int real_errors = ::dup(STDERR_FILENO);
              ::dup2(output, STDOUT_FILENO);
              ::dup2(output, STDERR_FILENO);
              child.parent.tell();
              error_code error;
              for (const Data data(5000); !error;) child.peer.send_data(1, data, error);
              child.worker.connect("nonsense", error);
              std::optional{std::move(child.worker)}.reset();
              EXPECT(std::fflush(nullptr) == 0);
              ::dup2(real_errors, STDERR_FILENO);
              EXPECT(::lseek(output, 0, SEEK_END) == 0);
            }};
  pair.child.hear();
  pair.peer.receive(1);
  pair.peer.abort();
  CHECK(pair.child.succeeded());
}

// System V segments that this process made, whoever has them attached.
int segments_of(pid_t creator) {
  std::ifstream table{"/proc/sysvipc/shm"};
  int count = 0;
  for (std::string line; std::getline(table, line);) {
    std::string column;
    std::istringstream{line} >> column >> column >> column >> column >> column;
    count += column == std::to_string(creator) ? 1 : 0;
  }
  return count;
}

TEST_CASE("A killed peer leaves no shared memory behind") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              for (const Data data(100'000);;) child.peer.send_data(1, data);
            }};
  receive_any_size(pair.peer, 1);
  REQUIRE(segments_of(pair.child.id()) > 0);
  pair.child.kill();
  CHECK(thrown_by([&] { pair.peer.wait_closed(); }).code == Error::peer_lost);
  pair.run_for(100ms);
  CHECK(segments_of(pair.child.id()) == 0);
}

}  // namespace
}  // namespace test
