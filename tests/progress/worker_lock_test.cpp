#include "progress/worker_lock.hpp"

#include "support/catch.hpp"

namespace test {
namespace {

TEST_CASE("A worker lock runs what is queued at once, also by the thread that it favours") {
  halyard::BiasedLock::enable();
  halyard::WorkerLock lock;
  int ran = 0;
  for (int queued = 1; queued <= 1000; ++queued) {
    lock.enqueue([&] { ++ran; });
    REQUIRE(ran == queued);
  }
}

}  // namespace
}  // namespace test
