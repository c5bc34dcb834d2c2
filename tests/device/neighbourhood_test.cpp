#include "device/queue_work.hpp"

namespace test {
namespace {

void exchange_behind_a_queue(Rank& me) {
  const int other = 1 - me.rank;
  halyard::Neighbourhood both{me.world, {other, me.rank}, {other, me.rank}};
  const Queue queue;
  for (const std::size_t size : {std::size_t{100}, kPulled}) {
    Data expected = pattern(size, other);
    const Data own = pattern(size, me.rank);
    expected.insert(expected.end(), own.begin(), own.end());
    Staged out{own};
    Staged in{Data(2 * size)};
    Brake brake{queue};
    out.fill(queue);
    both.async_allgather(out.buffer, in.buffer, {.queue = queue}, must_succeed);
    in.save(queue);
    // It is ready first, but must not overtake.
    std::vector<int> ranks(2);
    both.async_allgather(me.rank, ranks, must_succeed);
    if (me.rank == 0) me.run_for(5ms);
    brake.release();
    wait_as_the_program(queue);
    me.run();
    EXPECT(bytes_of(in.after) == expected && ranks == std::vector{other, me.rank});

    Buffer again{MemoryKind::device, 2 * size};
    both.allgather(out.buffer, again);
    EXPECT(bytes_of(again) == expected);
  }
  me.world.barrier();
}

TEST_CASE("Neighbours exchange device memory and keep a queue's order") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 2, exchange_behind_a_queue}.succeeded());
}

}  // namespace
}  // namespace test
