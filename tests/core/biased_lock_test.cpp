#include "core/biased_lock.hpp"

#include <mutex>

#include "support/catch.hpp"

namespace test {
namespace {

TEST_CASE("A biased lock excludes a thread that comes now and then from the one that it favours") {
  halyard::BiasedLock::enable();
  // Each lock is new, so that it favours a thread soon.
  for (int round = 0; round < 200; ++round) {
    halyard::BiasedLock lock;
    std::uint64_t count = 0;
    std::atomic<bool> is_done = false;
    const auto increment = [&] {
      const std::scoped_lock held{lock};
      const std::uint64_t before = count;
      const bool is_exclusive = lock.held_here() && !lock.try_lock();
      count = before + (is_exclusive ? 1 : 0);
    };
    std::uint64_t own = 0;
    for (; own < 100; ++own) increment();
    std::jthread visitor{[&] {
      for (int visit = 0; visit < 8; ++visit) {
        increment();
        std::this_thread::sleep_for(std::chrono::microseconds{10});
      }
      is_done = true;
    }};
    for (; !is_done; ++own) increment();
    visitor.join();
    REQUIRE(count == own + 8);
    REQUIRE(!lock.held_here());
  }
}

}  // namespace
}  // namespace test
