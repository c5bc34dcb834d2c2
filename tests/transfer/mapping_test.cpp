// What is special to regions that peers map.

#include <linux/capability.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/file_descriptor.hpp"
#include "transfer/owner.hpp"

namespace test {
namespace {

constexpr std::size_t kStalledRegionSize = std::size_t{16} << 20U;
constexpr std::size_t kStalledWriteSize = std::size_t{64} << 10U;

// Writes the start of "data", and is stopped before the first byte by a fault in its source.
void stand_still_in_a_write(Child& child) {
  child.parent.hear();
  RemoteRegion remote = halyard::open_region(child.peer, "data", {.path = TransferPath::mapped});
  static void* const source = ::mmap(nullptr, kStalledWriteSize, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::fill_n(static_cast<char*>(source), kStalledWriteSize, 'w');
  ::mprotect(source, kStalledWriteSize, PROT_NONE);
  std::signal(SIGSEGV, [](int /*signal*/) {
    std::raise(SIGSTOP);
    ::mprotect(source, kStalledWriteSize, PROT_READ);  // NOLINT(bugprone-signal-handler)
  });
  child.parent.tell();
  error_code error;
  remote.write(0, {source, kStalledWriteSize}, error);
  EXPECT(!error || error == Error::no_such_region);
  child.parent.tell(error ? "refused" : "written");
}

struct Stalled : Pair {
  explicit Stalled(const halyard::Settings& settings = {})
      : Pair{settings, Fabric::shared_memory, stand_still_in_a_write} {
    region.publish("data");
    child.tell();
    run_until_told(child);
    child.await_stop();
  }

  std::string finish_write() {
    child.resume();
    return child.hear();
  }

  [[nodiscard]] long bytes_written() const {
    return std::ranges::count(region.view().subview(0, kStalledWriteSize).as_span<char>(), 'w');
  }

  Region region = Region::allocate(worker, kStalledRegionSize);
};

TEST_CASE("The owner's threads lose no write while a region is taken from a stopped writer") {
  Stalled stalled;
  const auto words = stalled.region.view().subview(kStalledWriteSize).as_span<std::uint64_t>();
  constexpr std::size_t stride = 512;
  std::atomic<bool> is_over = false;
  std::uint64_t rounds = 0;
  std::thread counting{[&] {
    for (; !is_over; ++rounds) {
      for (std::size_t i = 0; i < words.size(); i += stride) ++std::atomic_ref{words[i]};
    }
  }};
  const bool may_lock = ::mlock(words.data(), words.size_bytes()) == 0;
  ::munlockall();
  if (GENERATE(false, true) && may_lock) ::mlockall(MCL_FUTURE);
  stalled.region.deregister();
  ::munlockall();
  is_over = true;
  counting.join();
  CHECK(stalled.finish_write() == "refused");
  CHECK(stalled.bytes_written() == 0);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < words.size(); i += stride) wrong += words[i] != rounds ? 1 : 0;
  CHECK(wrong == 0);
}

TEST_CASE("A deregistration that waits for a writer can time out or outlast its worker") {
  Stalled stalled;
  error_code error;
  stalled.region.deregister({.timeout = 1ms}, error);
  CHECK(error == asio::error::timed_out);
  Outcome outcome;
  stalled.region.async_deregister(outcome.handler());
  {
    const halyard::Worker ended = std::move(stalled.worker);
  }
  stalled.run();
  CHECK(outcome.is({}));
  CHECK((stalled.finish_write() == "refused" && stalled.bytes_written() == 0));
}

TEST_CASE("A stopped writer cannot reach a region that was made after its own was dropped") {
  Stalled stalled;
  stalled.region = {};
  stalled.region = Region::allocate(stalled.worker, kStalledRegionSize);
  CHECK((stalled.finish_write() == "refused" && stalled.bytes_written() == 0));
}

std::size_t bytes_in_shared_files() {
  std::size_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    struct stat status{};
    if (contains(std::filesystem::read_symlink(entry).string(), "memfd:halyard") &&
        ::stat(entry.path().c_str(), &status) == 0) {
      total += static_cast<std::size_t>(status.st_blocks) * S_BLKSIZE;
    }
  }
  return total;
}

TEST_CASE("The pages that a late peer has touched in a dropped region are freed again") {
  Stalled stalled;
  stalled.region = {};
  const std::size_t before = bytes_in_shared_files();
  CHECK(stalled.finish_write() == "refused");
  CHECK(bytes_in_shared_files() >= before + kStalledWriteSize);
  std::this_thread::sleep_for(200ms);
  Region::allocate(stalled.worker, 1);
  CHECK(bytes_in_shared_files() <= before);
}

/// Pins the first page for as long as the result is open. Closed if that is not allowed.
halyard::FileDescriptor pin(halyard::MutableView memory) {
  halyard::FileDescriptor pinning;
  // The kernel does not count what io_uring pins for a thread with capabilities.
  std::thread{[&] {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    const std::array<__user_cap_data_struct, 2> none{};
    ::syscall(SYS_capset, &header, none.data());
    io_uring_params parameters{};
    const auto result = static_cast<int>(::syscall(SYS_io_uring_setup, 1, &parameters));
    if (result < 0) return;
    halyard::FileDescriptor ring{result, "io_uring_setup"};
    const iovec page{memory.data(), 1};
    if (::syscall(SYS_io_uring_register, result, IORING_REGISTER_BUFFERS, &page, 1) == 0)
      pinning = std::move(ring);
  }}.join();
  return pinning;
}

TEST_CASE("Pinned pages stay in place and only a writer that lives is waited for") {
  Stalled stalled{{.peer_timeout = 2s}};
  const halyard::FileDescriptor pinning = pin(stalled.region.view());
  if (!pinning.is_open()) {
    WARN("SKIPPED because io_uring may not pin memory");
    return;
  }
  error_code error;
  stalled.region.deregister(error);
  CHECK((error == asio::error::timed_out && contains(error.message(), "pinned")));
  if (GENERATE(true, false)) {
    stalled.child.kill();
  } else {
    CHECK(stalled.finish_write() == "written");
  }
  stalled.region.deregister();
  // Now, since a closed ring unpins its pages some time later.
  ::syscall(SYS_io_uring_register, pinning.number(), IORING_UNREGISTER_BUFFERS, nullptr, 0);
}

std::size_t bytes_of_mapped_regions() {
  std::size_t total = 0;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (!contains(line, "memfd:halyard")) continue;
    total +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return total;
}

TEST_CASE("Thousands of regions take a few descriptors and a peer maps only those that it opens") {
  constexpr std::uint64_t count = 2000;
  Pair pair{Fabric::shared_memory, [](Child& child) {
              child.parent.hear();
              const std::size_t before = open_descriptors();
              std::vector<RemoteRegion> remotes;
              for (std::uint64_t i = 0; i < count; ++i) {
                remotes.push_back(halyard::open_region(child.peer, std::to_string(i),
                                                       {.path = TransferPath::mapped}));
                EXPECT(remotes.back().fetch_add(0, i) == 0);
                if (i == 0) EXPECT(std::cmp_equal(bytes_of_mapped_regions(), 2 * ::getpagesize()));
              }
              EXPECT(open_descriptors() <= before + 2);
              child.parent.tell();
            }};
  const std::size_t before = open_descriptors();
  std::vector<Region> regions;
  for (std::uint64_t i = 0; i < count; ++i)
    regions.emplace_back(Region::allocate(pair.worker, 8)).publish(std::to_string(i));
  CHECK(open_descriptors() <= before + 2);
  pair.child.tell();
  pair.run_until_told(pair.child);
  CHECK(pair.child.succeeded());
  CHECK(std::ranges::all_of(regions, [i = std::uint64_t{}](const Region& region) mutable {
    return region.view().as_span<std::uint64_t>()[0] == i++;
  }));
}

TEST_CASE("A limit on file sizes bounds one region and not their sum") {
  Process child{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
    Loopback both;
    const rlimit limit{1 << 20, RLIM_INFINITY};
    EXPECT(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
    std::vector<Region> regions;
    while (regions.size() < 10) regions.push_back(Region::allocate(both.worker, 400'000));
    for (const Region& region : regions) {
      EXPECT(halyard::open_region(both.peer, region.handle(), {.path = TransferPath::mapped})
                 .fetch_add(0, 1) == 0);
    }
    EXPECT(thrown_by([&] { Region::allocate(both.worker, 2 << 20); }).code == Error::out_of_memory);
  }};
  CHECK(child.succeeded());
}

TEST_CASE("A forked child that drops a region leaves it to its parent") {
  Loopback both;
  Region region = Region::allocate(both.worker, 1000);
  RemoteRegion remote = halyard::open_region(both.peer, region.handle());
  remote.write(0, pattern(1000));
  const pid_t child = ::fork();
  if (child == 0) {
    region = {};
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  Data back(1000);
  remote.read(0, back);
  CHECK((status == 0 && back == pattern(1000)));
}

}  // namespace
}  // namespace test
