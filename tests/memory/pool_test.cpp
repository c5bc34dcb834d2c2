#include "memory/pool.hpp"

#include <future>
#include <halyard/core/error.hpp>
#include <map>
#include <random>

#include "support/catch.hpp"

namespace test {
namespace {

using halyard::Pool;

constexpr std::size_t kSlab = 65536;

/// Hands out addresses with nothing behind them, one right after the other.
struct Source {
  Pool::Memory operator()(std::size_t size) {
    if (in_use + size > capacity) throw halyard::system_error{halyard::Error::out_of_memory};
    ++blocks_made;
    in_use += size;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto* start = reinterpret_cast<std::byte*>(std::exchange(next, next + size));
    ends[start] = start + size;
    return {start, [this, size](std::byte* gone) {
              in_use -= size;
              ends.erase(gone);
            }};
  }

  std::size_t capacity = SIZE_MAX;
  std::size_t in_use = 0;
  int blocks_made = 0;
  std::uintptr_t next = 1U << 20U;
  std::map<std::byte*, std::byte*, std::greater<>> ends;
};

TEST_CASE("A pool never hands out a byte twice or across two blocks") {
  Source source;
  Pool pool{std::ref(source), {.slab = kSlab, .most_unused = 4 * kSlab}};
  std::map<std::byte*, std::pair<std::size_t, Pool::Memory>> held;
  std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 20'000; ++round) {
    if (!held.empty() && random() % 100 < held.size()) {
      held.erase(std::next(held.begin(), static_cast<long>(random() % held.size())));
      continue;
    }
    const std::size_t size = 1 + (random() % (std::size_t{1} << (random() % 18)));
    const Pool::Memory memory = pool.take(size);
    std::byte* const start = memory.get();
    const auto [entry, is_new] = held.try_emplace(start, size, memory);
    const bool apart = (entry == held.begin() ||
                        std::prev(entry)->first + std::prev(entry)->second.first <= start) &&
                       (std::next(entry) == held.end() || start + size <= std::next(entry)->first);
    if (is_new && apart && start + size <= source.ends.lower_bound(start)->second &&
        reinterpret_cast<std::uintptr_t>(start) % Pool::kAlignment == 0) {
      continue;
    }
    FAIL("round " << round << " of " << size << " bytes");
  }
  held.clear();
  CHECK(source.in_use <= 4 * kSlab);
  pool.trim();
  CHECK(source.in_use == 0);
}

TEST_CASE("A pool reuses its blocks and gives them up when memory runs out") {
  Source source{.capacity = 10 * kSlab, .ends = {}};
  Pool pool{std::ref(source), {.slab = kSlab, .most_unused = 8 * kSlab}};
  for (int i = 0; i < 100; ++i) {
    const std::array both{pool.take(100), pool.take(4 * kSlab)};
  }
  CHECK(source.blocks_made == 2);

  const Pool::Memory nearly_all = pool.take((9 * kSlab) + 1);
  CHECK(pool.take(100) != nullptr);
  CHECK(thrown_by([&] { pool.take(kSlab); }).code == halyard::Error::out_of_memory);
}

TEST_CASE("A pool serves other threads while it frees a block") {
  Source source;
  std::function<void()> on_free;
  const auto slow_source = [&](std::size_t size) {
    const Pool::Memory memory = source(size);
    return Pool::Memory{memory.get(), [&, memory](std::byte* /*start*/) {
                          if (on_free) on_free();
                        }};
  };
  Pool pool{slow_source, {.slab = kSlab, .most_unused = 2 * kSlab}};
  const Pool::Memory keeps_slab = pool.take(1);
  std::vector<std::future<void>> others;
  int served = 0;
  on_free = [&] {
    const auto& other = others.emplace_back(std::async(std::launch::async, [&] { pool.take(1); }));
    served += other.wait_for(std::chrono::seconds{20}) == std::future_status::ready ? 1 : 0;
  };
  pool.take(4 * kSlab);  // Too large to keep.
  pool.take(2 * kSlab);
  pool.take(kSlab);  // Pushes the last one out.
  pool.trim();
  on_free = nullptr;
  CHECK(served == 3);
}

TEST_CASE("A slab with a discarded part serves on and is freed with its last part") {
  Source source;
  std::byte* bad = nullptr;
  Pool pool{std::ref(source),
            {.slab = kSlab, .most_unused = 4 * kSlab},
            [&](std::byte* start, std::size_t /*size*/) { return start == bad; }};
  Pool::Memory kept = pool.take(1000);
  Pool::Memory part = pool.take(1000);
  bad = part.get();
  part = nullptr;
  CHECK((pool.take(1000).get() > bad && source.blocks_made == 1));
  kept = nullptr;
  CHECK(source.in_use == 0);
}

}  // namespace
}  // namespace test
