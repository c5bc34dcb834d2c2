// How much freed memory the block cache keeps from the program.

#include <malloc.h>

#include <halyard/core/detail/block.hpp>
#include <latch>
#include <thread>

#include "support/catch.hpp"
#include "support/process.hpp"

namespace test {
namespace {

constexpr std::size_t kMiB = 1 << 20;

// A sanitizer's allocator reports nothing here.
std::size_t allocated_bytes() {
  // mallinfo2 is younger than conda's glibc.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return static_cast<unsigned>(::mallinfo().uordblks);  // NOLINT(concurrency-mt-unsafe)
#pragma GCC diagnostic pop
}

std::vector<halyard::detail::Block> take_blocks(std::size_t size, std::size_t count) {
  std::vector<halyard::detail::Block> blocks;
  blocks.reserve(count);
  while (blocks.size() < count) blocks.emplace_back(size);
  return blocks;
}

void use_many_sizes() {
  for (std::size_t size = 1024; size <= 65536; size *= 2) take_blocks(size, 3 * kMiB / size);
}

TEST_CASE("The block cache is bounded for a thread and for the process and goes with its thread") {
  const std::size_t count = GENERATE(1, 16);
  const std::size_t before = allocated_bytes();
  std::latch used{static_cast<std::ptrdiff_t>(count)};
  std::latch measured{1};
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    threads.emplace_back([&] {
      use_many_sizes();
      used.count_down();
      measured.wait();
    });
  }
  used.wait();
  CHECK(allocated_bytes() <= before + ((count == 1 ? 9 : 74) * kMiB));
  measured.count_down();
  threads.clear();
  CHECK(allocated_bytes() <= before + kMiB);
}

TEST_CASE("A full block cache makes room for a size that is new") {
  std::size_t growth = 0;
  std::jthread{[&] {
    use_many_sizes();
    take_blocks(512, 1000);
    const std::size_t before = allocated_bytes();
    const auto blocks = take_blocks(512, 1000);
    growth = allocated_bytes() - before;
  }}.join();
  CHECK(growth < 100 * 512UL);
}

}  // namespace
}  // namespace test
