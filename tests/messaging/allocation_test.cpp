// Counts every call of the C allocator on this thread: Halyard's, Asio's and UCX's.

#include <array>
#include <boost/asio/use_awaitable.hpp>
#include <cstddef>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace {
thread_local std::size_t allocations = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name):
// glibc's names
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* block, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return ++allocations, __libc_calloc(count, size);
}
void* realloc(void* block, std::size_t size) noexcept {
  return ++allocations, __libc_realloc(block, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace test {
namespace {

constexpr int kWarmUp = 5000;
constexpr int kRounds = 20'000;
constexpr int kBurst = 30;

// Each round has every kind of small message: awaited, in pieces, with a header and a timeout,
// stored before its receive, in a burst, and a call with its reply.
Task lead(halyard::Endpoint peer, std::size_t& counted) {
  std::array<char, 8> first{};
  std::array<char, 200> second{};
  for (int round = 0; round < kWarmUp + kRounds; ++round) {
    if (round == kWarmUp) counted = allocations;
    co_await peer.async_send_data(1, first);
    co_await peer.async_receive_data(1, first);
    co_await peer.async_send_data(2, {first, second}, {.header = first, .timeout = 100s});
    for (int i = 0; i < kBurst; ++i) peer.async_send_data(3, first, must_succeed);
    halyard::Message reply = co_await peer.async_call(4, first);
    co_await reply.async_fetch(second);
  }
  counted = allocations - counted;
}

void follow(Child& child) {
  std::array<char, 256> data{};
  const auto eight = std::span{data}.first(8);
  std::size_t before = 0;
  for (int round = 0; round < kWarmUp + kRounds; ++round) {
    if (round == kWarmUp) before = allocations;
    child.peer.receive_data(1, data);
    child.peer.send_data(1, eight);
    halyard::Message call = child.worker.receive(4);
    child.peer.receive_data(2, data);
    for (int i = 0; i < kBurst; ++i) child.peer.receive_data(3, data);
    call.reply(eight);
  }
  child.parent.tell(std::to_string(allocations - before));
  child.peer.wait_closed();
}

TEST_CASE("The counter sees allocations") {
  const std::size_t before = allocations;
  const Data data = pattern(100);
  CHECK(allocations == before + 1);
}

TEST_CASE("Small messages allocate nothing in the steady state", "[busy]") {
  const Fabric fabric = EACH_LINK;
  CAPTURE(fabric);
  Pair pair{fabric, follow};
  std::size_t counted = 0;
  pair.run(lead(pair.peer, counted));
  // 700,000 messages. A cache may still meet a new peak, such as the first wait on a full queue.
  CHECK(counted <= 10);
  CHECK(std::stoi(pair.child.hear()) <= 10);
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

}  // namespace
}  // namespace test
