// What is special to grants that a peer maps.

#include "transfer/gate.hpp"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include "transfer/described.hpp"
#include "transfer/pages.hpp"

namespace test {
namespace {

using halyard::transfer::Gate;

/// Lets a traced process run until it is about to enter the kernel's copy, after all its checks.
void run_up_to_the_copy(pid_t process) {
  for (long call = -1; call != SYS_process_vm_readv;) {
    ::ptrace(PTRACE_SYSCALL, process, nullptr, nullptr);
    REQUIRE(::waitpid(process, nullptr, 0) == process);
    std::ifstream{"/proc/" + std::to_string(process) + "/syscall"} >> call;
  }
}

void write_once_when_told(Child& child) {
  RemoteRegion remote = open_next(child);
  const Data data(remote.size(), 'w');
  child.parent.tell();
  child.parent.hear();
  child.parent.tell(thrown_by([&] { remote.write(0, data); }).code == Error::no_such_region
                        ? "refused"
                        : "written");
}

TEST_CASE("A writer that was stopped between its last check and its copy writes nothing") {
  const std::string end = GENERATE("revoke", "drop", "deregister", "abort", "none");
  CAPTURE(end);
  if (is_on_rdma()) return;
  Pair pair{Fabric::shared_memory, write_once_when_told, static_cast<int>(TransferPath::mapped)};
  Region pool = Region::allocate(pair.worker, 30 * kPageSize);
  const std::vector<Extent> pages = every_third_page(pool, 0);
  Grant grant = pool.grant(pair.peer, pages);
  send_handle(pair.peer, grant.handle());
  pair.run_until_told(pair.child);
  if (::ptrace(PTRACE_SEIZE, pair.child.id(), nullptr, nullptr) != 0) {
    WARN("SKIPPED because a child may not be traced");
    return;
  }
  ::ptrace(PTRACE_INTERRUPT, pair.child.id(), nullptr, nullptr);
  REQUIRE(::waitpid(pair.child.id(), nullptr, 0) == pair.child.id());
  pair.child.tell();
  run_up_to_the_copy(pair.child.id());

  if (end == "revoke") grant.revoke();
  if (end == "drop") grant = {};
  if (end == "deregister") pool.deregister();
  if (end == "abort") pair.peer.abort();
  ::ptrace(PTRACE_DETACH, pair.child.id(), nullptr, nullptr);
  CHECK(pair.child.hear() == (end == "none" ? "written" : "refused"));
  CHECK(is_filled(pool, pages, end == "none" ? 'w' : 0));
}

// The new program has the thread id of the writer, which the exec has ended in mid-write.
void write_until_another_thread_execs(Child& child) {
  RemoteRegion remote = open_next(child);
  const Data data(remote.size(), 'w');
  const std::jthread other{[&] {
    child.parent.hear();
    ::execl("/bin/sleep", "sleep", "60", nullptr);
  }};
  remote.write(0, data);
  child.parent.tell();
  for (;;) remote.write(0, data);
}

TEST_CASE("A revocation does not wait for a program that has taken over a dead writer's id") {
  if (is_on_rdma()) return;
  Pair pair{{.peer_timeout = 2s},
            Fabric::shared_memory,
            write_until_another_thread_execs,
            static_cast<int>(TransferPath::mapped)};
  Region pool = Region::allocate(pair.worker, 1200 * kPageSize);
  Grant grant = pool.grant(pair.peer, every_third_page(pool, 0));
  send_handle(pair.peer, grant.handle());
  pair.run_until_told(pair.child);
  pair.child.tell();
  CHECK(pair.run_until([&] {
    std::string program;
    std::ifstream{"/proc/" + std::to_string(pair.child.id()) + "/comm"} >> program;
    return program == "sleep";
  }));
  CHECK_NOTHROW(grant.revoke());
  pair.child.kill();
}

void write_until_parked_by_a_signal(Child& child) {
  RemoteRegion remote = open_next(child);
  const Data data(remote.size(), 'w');
  static const Line* parent = nullptr;
  parent = &child.parent;
  std::signal(SIGUSR1, [](int /*signal*/) {
    parent->tell();
    parent->hear();
  });
  remote.write(0, data);
  child.parent.tell();
  EXPECT(thrown_by([&] {
           for (;;) remote.write(0, data);
         }).code == Error::no_such_region);
}

TEST_CASE("A revocation does not wait for a writer's signal handler") {
  if (is_on_rdma()) return;
  Pair pair{{.peer_timeout = 2s},
            Fabric::shared_memory,
            write_until_parked_by_a_signal,
            static_cast<int>(TransferPath::mapped)};
  Region pool = Region::allocate(pair.worker, 1200 * kPageSize);
  const std::vector<Extent> pages = every_third_page(pool, 0);
  Grant grant = pool.grant(pair.peer, pages);
  send_handle(pair.peer, grant.handle());
  pair.run_until_told(pair.child);
  pair.run_for(10ms);
  ::kill(pair.child.id(), SIGUSR1);
  pair.child.hear();
  CHECK_NOTHROW(grant.revoke());
  halyard::copy(pool.view(), Data(pool.view().size()));
  pair.child.tell();
  CHECK(pair.child.succeeded());
  CHECK(is_filled(pool, pages, 0));
}

struct Mapped : Loopback {
  explicit Mapped(const halyard::Settings& settings = {}) : Loopback{settings} {}

  Region pool = Region::allocate(worker, 60 * kPageSize);
  std::vector<Extent> pages = every_third_page(pool, 0);
  Grant grant = pool.grant(other, pages);
  RemoteRegion remote = halyard::open_region(peer, grant.handle());
};

TEST_CASE(
    "A revocation waits for a writer that is not stopped and can be repeated after a timeout") {
  if (is_on_rdma()) return;
  Mapped both{{.peer_timeout = 2s}};
  const auto handle = described(both.remote).grant.value_or(halyard::transfer::GrantTerms{}).gate;
  const auto size = static_cast<std::size_t>(::getpagesize());
  void* const page = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, handle.descriptor,
                            static_cast<off_t>(handle.size - size));
  REQUIRE(page != MAP_FAILED);
  Gate::Slot& slot = static_cast<Gate*>(page)->slots.back();
  slot.thread = ::getpid();
  CHECK(thrown_by([&] { both.grant.revoke({.timeout = 1ms}); }).code == asio::error::timed_out);
  CHECK(slot.targets.front().iov_len == Gate::kSpoilt);
  CHECK(contains(thrown_by([&] { both.grant.revoke(); }).what, "does not finish its write"));
  CHECK(thrown_by([&] { both.pool.deregister(); }).code == asio::error::timed_out);

  Outcome revoked;
  Outcome deregistered;
  both.pool.async_deregister(deregistered.handler());
  both.grant.async_revoke(revoked.handler());
  slot.thread = 0;
  both.run();
  CHECK((revoked.is({}) && deregistered.is({})));
  ::munmap(page, size);
}

TEST_CASE("More threads than a gate has slots write through one grant") {
  const Mapped both;
  std::vector<std::future<void>> threads;
  Data expected;
  for (std::size_t page = 0; page < both.pages.size(); ++page) {
    const Data data = pattern(kPageSize, page);
    expected.insert(expected.end(), data.begin(), data.end());
    threads.push_back(std::async(std::launch::async, [remote = both.remote, page, data]() mutable {
      for (int round = 0; round < 100; ++round) remote.write(page * kPageSize, data);
    }));
  }
  for (auto& thread : threads) thread.get();
  CHECK(contents_of(both.pool, both.pages) == expected);
}

TEST_CASE("Memory that the kernel cannot pin is written through a grant") {
  constexpr long memfd_secret = 447;
  const auto file = static_cast<int>(::syscall(memfd_secret, 0));
  void* const memory = file >= 0 && ::ftruncate(file, 1000) == 0
                           ? ::mmap(nullptr, 1000, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                           : MAP_FAILED;
  if (file >= 0) ::close(file);
  if (memory == MAP_FAILED || is_on_rdma()) {
    WARN("SKIPPED because there is no secret memory, or no mapping");
    return;
  }
  Mapped both;
  const halyard::MutableView secret{memory, 1000};
  halyard::copy(secret, pattern(1000));
  both.remote.write(0, secret);
  CHECK(contents_of(both.pool, {{both.pages[0].offset, 1000}}) == pattern(1000));
  ::munmap(memory, 1000);
}

std::size_t count_mappings() {
  std::size_t count = 0;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);)
    count += contains(line, "memfd:halyard") ? 1 : 0;
  return count;
}

TEST_CASE("A grant for each of many requests maps the region once and leaves nothing behind") {
  if (is_on_rdma()) return;
  Mapped both;
  const std::size_t descriptors = open_descriptors();
  both.remote = {};
  both.grant = {};
  const std::size_t mappings = count_mappings();
  for (std::uint64_t request = 0; request < 1000; ++request) {
    const Grant grant = both.pool.grant(both.other, both.pages);
    halyard::open_region(both.peer, grant.handle(), {.path = TransferPath::mapped})
        .write(0, halyard::view_of(request));
  }
  CHECK(both.pool.view().subview(both.pages[0].offset, 8).as_span<std::uint64_t>()[0] == 999);
  CHECK((count_mappings() == mappings && open_descriptors() == descriptors));
  both.peer.abort();
  CHECK(both.run_until([&] { return count_mappings() < mappings; }));
}

}  // namespace
}  // namespace test
