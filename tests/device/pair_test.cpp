// CUDA IPC between the ranks of a host, for which each pair has UCX workers of its own.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "device/gpu.hpp"

namespace test {
namespace {

constexpr std::size_t kPairPayload = 400'000;

void pass_between_devices(Rank& me, int from, int to) {
  if (me.rank != from && me.rank != to) return;
  const Data expected = pattern(kPairPayload, from);
  Buffer buffer = buffer_of(MemoryKind::device, me.rank == from ? expected : Data(kPairPayload));
  me.rank == from ? me.world.send(buffer, to, 0) : void(me.world.receive(buffer, from, 0));
  EXPECT(bytes_of(buffer) == expected);
}

bool has_gone_directly(Rank& me, int other, std::size_t least) {
  const halyard::Counters counters = me.world.connect(other).counters();
  return counters.bytes_direct >= least && counters.bytes_staged == 0;
}

// Only UCX's workers have System V segments.
std::vector<std::span<std::byte>> ucx_segments() {
  std::vector<std::span<std::byte>> segments;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (!contains(line, "/SYSV")) continue;
    void* start = nullptr;
    void* end = nullptr;
    std::istringstream range{line};
    (range >> start).ignore() >> end;
    segments.emplace_back(static_cast<std::byte*>(start), static_cast<std::byte*>(end));
  }
  return segments;
}

bool maps_a_ucx_queue() { return !ucx_segments().empty(); }

// A writer takes an entry of UCX's queue by a counter in the segment's first page, and then fills
// it. With the other pages read-only it dies in between, and that entry hides all later ones.
void die_in_the_next_write_to_ucx() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { ::kill(::getpid(), SIGKILL); };
  EXPECT(::sigaction(SIGSEGV, &action, nullptr) == 0);
  for (const std::span<std::byte> segment : ucx_segments()) {
    const std::span<std::byte> entries = segment.subspan(::getpagesize());
    EXPECT(::mprotect(entries.data(), entries.size(), PROT_READ) == 0);
  }
}

TEST_CASE("Only ranks that pass device memory make UCX workers and their first message is direct") {
  Job job{Layout::shared_memory, 3, [](Rank& me) {
            const Data out(kPairPayload);
            Buffer in{MemoryKind::device, kPairPayload};
            if (me.rank == 0) me.world.send(out, 2, 1);
            if (me.rank == 2) me.world.receive(in, 0, 1);
            EXPECT(!maps_a_ucx_queue());
            me.world.barrier();
            pass_between_devices(me, 0, 1);
            EXPECT(maps_a_ucx_queue() == (me.rank != 2));
            EXPECT(me.rank == 2 || has_gone_directly(me, 1 - me.rank, kPairPayload));
            me.world.barrier();
          }};
  CHECK(job.succeeded());
}

TEST_CASE("A rank that is both ends of a pair gets its own device memory") {
  Job job{Layout::shared_memory, 2, [](Rank& me) {
            const Buffer out = buffer_of(MemoryKind::device, pattern(kPairPayload));
            Buffer in{MemoryKind::device, kPairPayload};
            me.world.sendrecv(out, me.rank, 0, in, me.rank, 0);
            EXPECT(bytes_of(in) == pattern(kPairPayload));
          }};
  CHECK(job.succeeded());
}

void carry_on_without_rank_1(Rank& me) {
  const bool dies_sending = me.argument != 0;
  for (int from = 0; from < me.size; ++from) {
    for (const int step : {1, 2}) pass_between_devices(me, from, (from + step) % me.size);
  }
  me.meet();
  if (me.rank != 2) {
    Buffer buffer{MemoryKind::device, kPairPayload};
    if (me.rank == 1) die_in_the_next_write_to_ucx();
    error_code error;
    if ((me.rank == 1) == dies_sending) {
      me.world.send(buffer, 1 - me.rank, 0, error);
    } else {
      me.world.receive(buffer, 1 - me.rank, 0, error);
    }
    expect_error(error, Error::peer_lost, {"rank 1"});
  }
  pass_between_devices(me, 2, 0);
  pass_between_devices(me, 0, 2);
  EXPECT(has_gone_directly(me, 2 - me.rank, 4 * kPairPayload));

  halyard::Communicator rest = me.world.shrink();
  constexpr std::size_t count = kPairPayload / sizeof(float);
  Buffer numbers = buffer_of(MemoryKind::device, std::vector<float>(count, 1.5F));
  rest.allreduce(halyard::elements_of<float>(numbers), halyard::sum);
  EXPECT(bytes_of(numbers) == bytes_of(std::vector<float>(count, 3)));
  EXPECT(has_gone_directly(me, 2 - me.rank, 5 * kPairPayload));
  EXPECT(me.world.failed_ranks() == std::vector{1});
  rest.barrier();
}

TEST_CASE("The survivors go on directly after a rank is killed inside a device transfer") {
  const int dies_sending = GENERATE(1, 0);
  CAPTURE(dies_sending);
  Job job{Layout::shared_memory, 3, carry_on_without_rank_1, dies_sending};
  job.meet();
  CHECK(job.succeeded(1));
}

// Rank 0 has room for one pair's worker.
void stage_between_0_and_2(Rank& me, const char* reason) {
  pass_between_devices(me, me.argument, 2 - me.argument);
  pass_between_devices(me, 2 - me.argument, me.argument);
  if (me.rank != 1) {
    const halyard::Endpoint peer = me.world.connect(2 - me.rank);
    EXPECT(peer.counters().bytes_staged == 2 * kPairPayload);
    EXPECT(me.run_until([&] { return peer.device_path() == halyard::DevicePath::staged; }));
    EXPECT(contains(peer.describe(), reason));
  }
  if (me.rank == 2) EXPECT(me.run_until([] { return !maps_a_ucx_queue(); }));
  pass_between_devices(me, 1, 0);
  pass_between_devices(me, 1, 2);
  EXPECT(me.rank == 1 || has_gone_directly(me, 1, kPairPayload));
  me.world.barrier();
}

TEST_CASE("A pair beyond a rank's limit of peers is staged and both ranks say why") {
  const int first_sender = GENERATE(0, 2);
  CAPTURE(first_sender);
  Job job{Layout::shared_memory,
          3,
          [](Rank& me) {
            if (me.rank == 0)
              EXPECT(me.world.connect(1).device_path() == halyard::DevicePath::unknown);
            pass_between_devices(me, 0, 1);
            stage_between_0_and_2(me, "limit of 1 (HALYARD_SHARED_MEMORY_PEERS)");
          },
          first_sender,
          {"HALYARD_SHARED_MEMORY_PEERS=1", "HALYARD_SHARED_MEMORY_PEERS=64",
           "HALYARD_SHARED_MEMORY_PEERS=64"}};
  CHECK(job.succeeded());
}

TEST_CASE("A pair for which a rank lacks descriptors is staged and both ranks say why",
          "[stand-in]") {
  const int first_sender = GENERATE(0, 2);
  CAPTURE(first_sender);
  Job job{Layout::shared_memory, 3,
          [](Rank& me) {
            pass_between_devices(me, 0, 1);
            const rlimit few{open_descriptors() + 20, open_descriptors() + 20};
            if (me.rank == 0) EXPECT(::setrlimit(RLIMIT_NOFILE, &few) == 0);
            stage_between_0_and_2(me, "free descriptors");
          },
          first_sender};
  CHECK(job.succeeded());
}

}  // namespace
}  // namespace test
