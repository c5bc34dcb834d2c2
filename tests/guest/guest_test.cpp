// What Halyard does to the process that it lives in.

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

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
  Pair pair{EACH_LINK, [](Child& child) {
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

std::size_t address_space() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  return pages * static_cast<std::size_t>(::getpagesize());
}

void connect_on_one_core(const Line& /*parent*/, const Arguments& /*arguments*/) {
  cpu_set_t core{};
  CPU_SET(::sched_getcpu(), &core);
  EXPECT(::sched_setaffinity(0, sizeof core, &core) == 0);
  const Loopback loop;
  const std::size_t connected = address_space();
  std::this_thread::sleep_for(100ms);
  EXPECT(connected != 0 && address_space() < connected + (4U << 20U));
}

TEST_CASE("Once a process is connected, no late thread takes more of its address space") {
  CHECK(Process{connect_on_one_core}.succeeded());
}

}  // namespace
}  // namespace test
