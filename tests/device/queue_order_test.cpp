// Operations with a `queue` option.

#include <boost/asio/bind_cancellation_slot.hpp>
#include <deque>

#include "device/queue_work.hpp"

namespace test {
namespace {

void echo(Child& child) {
  const Queue queue;
  for (const std::size_t size : {std::size_t{0}, std::size_t{100}, kPulled}) {
    Staged data{pattern(size, 9)};
    data.fill(queue);
    child.peer.async_receive_data(1, data.buffer, {.queue = queue}, must_succeed);
    child.peer.async_send_data(2, data.buffer, {.queue = queue}, must_succeed);
    halyard::Message call = child.peer.receive(3);
    call.async_fetch(data.buffer, {.queue = queue}, must_succeed);
    call.async_reply(data.buffer, {.queue = queue}, must_succeed);
    call = {};
    child.run();
  }
  child.peer.wait_closed();
}

TEST_CASE("Messages and calls run between a queue's earlier and later work") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, echo};
  const Queue queue = GENERATE(true, false) ? Queue{} : Queue::wrap(nullptr);
  for (const std::size_t size : {std::size_t{0}, std::size_t{100}, kPulled}) {
    Staged out{pattern(size)};
    Staged in{pattern(size, 5)};
    Brake brake{queue};
    out.fill(queue);
    in.fill(queue);
    pair.peer.async_send_data(1, out.buffer, {.queue = queue}, must_succeed);
    queue.copy(out.buffer, in.before);
    std::size_t received = SIZE_MAX;
    pair.peer.async_receive_data(
        2, in.buffer, {.queue = queue},
        [&](const error_code&, const auto& info) { received = info.size(); });
    in.save(queue);
    halyard::Message reply;
    pair.peer.async_call(3, out.buffer, {.queue = queue},
                         [&](const error_code&, halyard::Message got) { reply = std::move(got); });
    brake.release();
    pair.run();
    reply.fetch(out.buffer, {.queue = queue});
    out.save(queue);
    wait_as_the_program(queue);
    CHECK((received == size && bytes_of(in.after) == pattern(size)));
    CHECK(bytes_of(out.after) == pattern(size, 5));
  }
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

void run_ahead_of_the_device(Rank& me) {
  const Queue queue;
  const int next = (me.rank + 1) % me.size;
  const int previous = (me.rank + me.size - 1) % me.size;
  for (const std::size_t count : {3U, 100'000U}) {
    Staged data{bytes_of(std::vector<int>(count, me.rank))};
    Brake brake{queue};
    data.fill(queue);
    for (int step = 0; step < 2 * me.size; ++step)
      me.world.async_sendrecv(data.buffer, next, 0, data.buffer, previous, 0, {.queue = queue},
                              must_succeed);
    me.world.async_sendrecv(data.buffer, halyard::null_rank, 0, data.buffer, halyard::null_rank, 0,
                            {.queue = queue}, must_succeed);
    me.world.async_receive(data.buffer, halyard::null_rank, 0, {.queue = queue}, must_succeed);
    const auto numbers = halyard::elements_of<int>(data.buffer);
    me.world.async_allreduce(numbers, halyard::sum, {.queue = queue}, must_succeed);
    me.world.async_barrier({.queue = queue}, must_succeed);
    me.world.async_allreduce(numbers, halyard::sum, {.queue = queue}, must_succeed);
    data.save(queue);
    brake.release();
    wait_as_the_program(queue);
    EXPECT(bytes_of(data.after) == bytes_of(std::vector<int>(count, 9)));
    me.run();
  }
  me.world.barrier();
}

TEST_CASE("Ranks queue many operations and wait for CUDA and not for Halyard") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 3, run_ahead_of_the_device}.succeeded());
}

TEST_CASE("The program's copies go on beside a held default stream") {
  Process alone{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
    Loopback both;
    const Queue queue = Queue::wrap(nullptr);
    Buffer first = own_device_memory(100);
    Buffer second = own_device_memory(100, Allocator::mappings);
    DRIVER(cuMemsetD8_v2, address_of(first), 5, 100);
    both.peer.async_send_data(1, first, {.queue = queue}, must_succeed);
    DRIVER(cuMemsetD8_v2, address_of(second), 6, 100);
    both.other.async_receive_data(3, first, {.queue = queue}, must_succeed);
    both.peer.send_data(2, second);
    EXPECT(receive_any_size(both.other, 1) == Data(100, 5));
    EXPECT(receive_any_size(both.other, 2) == Data(100, 6));
    both.peer.send_data(3, {});
    both.run();
  }};
  CHECK(alone.succeeded());
}

TEST_CASE("Sends and receives take their places when they are called") {
  Loopback both{settings_for(EACH_LINK)};
  const Queue queue;
  Staged first{pattern(100)};
  Brake brake{queue};
  first.fill(queue);
  both.peer.async_send_data(1, first.buffer, {.queue = queue}, must_succeed);
  const Data second = pattern(50, 2);
  both.peer.async_send_data(1, second, must_succeed);
  Outcome flush;
  both.peer.async_flush(flush.handler());
  both.peer.send_data(2, "not held up"sv);
  CHECK(receive_any_size(both.other, 2).size() == 11);

  Staged in{Data(100)};
  both.peer.async_receive_data(3, in.buffer, {.queue = queue}, must_succeed);
  both.other.send_data(3, pattern(100, 3));
  both.other.send_data(3, pattern(100, 4));
  CHECK(receive_any_size(both.peer, 3) == pattern(100, 4));
  both.run_for(5ms);
  CHECK((flush.calls == 0 && bytes_of(in.buffer) == Data(100, 1)));
  brake.release();
  CHECK(receive_any_size(both.other, 1) == pattern(100));
  CHECK(receive_any_size(both.other, 1) == second);
  both.run();
  CHECK((flush.is({}) && bytes_of(in.buffer) == pattern(100, 3)));
}

void overtake_with_other_tags(Rank& me) {
  const Queue queue;
  const std::array sizes{std::size_t{0}, std::size_t{100}, kPulled};
  if (me.rank == 0) {
    std::deque<Staged> held;
    Brake brake{queue};
    for (const std::size_t size : sizes) {
      held.emplace_back(pattern(size)).fill(queue);
      me.world.async_send(held.back().buffer, 1, static_cast<int>(held.size()), {.queue = queue},
                          must_succeed);
    }
    int number = 7;
    me.world.send(number, 1, 8);
    me.world.send(number, 1, 9);
    me.world.receive(number, 1, 0);  // Only the message of tag 9 lets the queue go on.
    brake.release();
    me.run();
  } else {
    int number = 0;
    me.world.receive(number, 0, 9);
    me.world.send(number, 0, 0);
    for (int tag = 1; const std::size_t size : sizes) {
      Buffer buffer{MemoryKind::device, size};
      EXPECT(me.world.receive(buffer, 0, halyard::any_tag).tag == tag++);
      EXPECT(bytes_of(buffer) == pattern(size));
    }
    EXPECT(me.world.receive(number, 0, halyard::any_tag).tag == 8);
  }
  me.world.barrier();
}

TEST_CASE("A later tagged send neither waits for a queue nor is matched first") {
  EACH_LAYOUT(layout);
  CHECK(Job{layout, 2, overtake_with_other_tags}.succeeded());
}

void send_before_receiving(Rank& me) {
  const Queue queue;
  Staged out{pattern(100, me.rank)};
  Staged in{Data(100)};
  int number = 0;
  Brake brake{queue};
  out.fill(queue);
  me.world.async_send(out.buffer, 1 - me.rank, 0, {.queue = queue}, must_succeed);
  me.world.async_receive(in.buffer, 1 - me.rank, 0, {.queue = queue}, must_succeed);
  if (me.argument != 0) me.world.sendrecv(me.rank, 1 - me.rank, 1, number, 1 - me.rank, 1);
  // The later collective is ready first.
  Staged sum{bytes_of(std::vector{1})};
  sum.fill(queue);
  const auto numbers = halyard::elements_of<int>(sum.buffer);
  me.world.async_allreduce(numbers, halyard::sum, {.queue = queue}, must_succeed);
  number = me.rank;
  me.world.async_broadcast(number, 1, must_succeed);
  if (me.rank == 0) me.run_for(5ms);
  brake.release();
  me.run();
  EXPECT(bytes_of(in.buffer) == pattern(100, 1 - me.rank));
  EXPECT(number == 1 && bytes_of(sum.buffer) == bytes_of(std::vector{2}));
  me.world.barrier();
}

TEST_CASE(
    "A small send in a queue needs no receive and collectives keep the order of their calls") {
  const Layout layout = GENERATE(Layout::shared_memory, Layout::tcp, Layout::shared_memory_by_ucx);
  const int is_overtaken = GENERATE(0, 1);
  CAPTURE(layout, is_overtaken);
  CHECK(Job{layout, 2, send_before_receiving, is_overtaken}.succeeded());
}

TEST_CASE("Transfers run in a queue's order") {
  const MemoryKind kind = GENERATE(MemoryKind::shared, MemoryKind::device);
  Loopback both;
  const halyard::Region region = halyard::Region::allocate(both.worker, kPulled, {.kind = kind});
  halyard::RemoteRegion remote = halyard::open_region(both.peer, region.handle());
  const Queue queue;
  Staged out{pattern(kPulled)};
  Staged in{Data(kPulled)};
  Brake brake{queue};
  out.fill(queue);
  remote.async_write(0, out.buffer, {.queue = queue}, must_succeed);
  Outcome flush;
  both.peer.async_flush(flush.handler());
  remote.async_flush(flush.handler());
  remote.async_flush({.queue = queue}, flush.handler());
  both.run_for(5ms);
  CHECK(flush.calls == 0);
  brake.release();
  remote.read(0, in.buffer, {.queue = queue});
  in.save(queue);
  wait_as_the_program(queue);
  CHECK(bytes_of(in.after) == pattern(kPulled));
  both.run();
  CHECK((flush.calls == 3 && !flush.error));
}

TEST_CASE("Every end of an operation releases its queue and loses no message") {
  std::optional<Loopback> both{std::in_place};
  const Queue queue;
  std::optional<Brake> brake;
  if (GENERATE(true, false)) brake.emplace(queue);
  Buffer buffer{MemoryKind::device, kPulled};
  error_code error;
  both->other.receive_data(1, buffer, {.timeout = 10ms, .queue = queue}, error);
  CHECK(error == asio::error::timed_out);
  both->peer.send_data(2, buffer, {.timeout = 10ms, .queue = queue}, error);
  CHECK(error == asio::error::timed_out);
  both->peer.send_data(1, pattern(100));
  CHECK(both->other.receive_data(1, buffer.subview(0, 99), {.queue = queue}, error).size() == 100);
  CHECK(error == Error::buffer_too_small);
  if (brake) {
    both->other.receive_data(1, buffer, {.timeout = 10ms, .queue = queue}, error);
    CHECK(error == asio::error::timed_out);
  }
  CHECK(receive_any_size(both->other, 1) == pattern(100));
  both->other.receive(1, {.queue = queue}, error);
  expect_error(error, Error::bad_argument, {"takes no queue"});

  asio::cancellation_signal signal;
  std::array<Outcome, 3> ends;
  both->other.async_receive_data(1, buffer, {.queue = queue},
                                 asio::bind_cancellation_slot(signal.slot(), ends[0].handler()));
  signal.emit(asio::cancellation_type::total);
  both->other.async_receive_data(3, buffer, {.queue = queue}, ends[1].handler());
  both->peer.async_send_data(2, buffer, {.queue = queue}, ends[2].handler());
  {
    const halyard::Worker last = std::move(both->worker);
  }
  both->run();
  for (const Outcome& end : ends) CHECK((end.calls == 1 && end.error));
  brake.reset();
  wait_as_the_program(queue);
}

TEST_CASE("A rank's death releases the queues that wait for it") {
  Job job{GENERATE(Layout::shared_memory, Layout::tcp), 2, [](Rank& me) {
            const Queue queue;
            Buffer buffer{MemoryKind::device, 400'000};
            me.world.barrier();
            std::array<Outcome, 3> ends;
            if (me.rank == 0) {
              me.world.async_receive(buffer, 1, 0, {.queue = queue}, ends[0].handler());
              me.world.async_send(buffer, 1, 0, {.queue = queue}, ends[1].handler());
              me.world.async_allreduce(halyard::elements_of<int>(buffer), halyard::sum,
                                       {.queue = queue}, ends[2].handler());
            }
            me.parent.tell();
            if (me.rank == 1) me.parent.hear();
            wait_as_the_program(queue);
            me.run();
            for (const Outcome& end : ends) expect_error(end.error, Error::peer_lost, {"rank 1"});
          }};
  job.hear_all();
  job[1].kill();
  CHECK(job.succeeded(1));
}

void fail_before_a_collective(Rank& me) {
  const Queue queue;
  Buffer buffer{MemoryKind::device, 400};
  const auto numbers = halyard::elements_of<int>(buffer);
  Outcome end;
  if (me.rank == 0) {
    me.world.async_allreduce(numbers, halyard::sum, end.handler());
    me.run();
  } else {
    const Brake brake{queue};
    if (me.argument == 2) make_device_fault();
    if (me.argument != 1) {
      me.world.async_allreduce(numbers, halyard::sum, {.queue = queue}, end.handler());
    } else {
      me.worker.async_after(queue, me.world.async_allreduce(numbers, halyard::sum), end.handler());
    }
    make_device_fault();
    me.run();
  }
  EXPECT(end.is(Error::device_failure) && me.world.failure().rank == 1);
  me.parent.tell();
  me.run_until_told(me.parent);
}

TEST_CASE("A device that fails before its collective strands no other rank", "[stand-in]") {
  Job job{GENERATE(Layout::shared_memory, Layout::tcp), 2, fail_before_a_collective,
          GENERATE(0, 1, 2)};
  job.meet();
  CHECK(job.succeeded());
}

TEST_CASE("Nothing is freed or loaded while a queue is held", "[stand-in]") {
  Process alone{[](const Line& /*parent*/, const Arguments& /*arguments*/) {
    Loopback both;
    const Queue queue;
    Buffer buffer{MemoryKind::device, 100};
    both.other.async_receive_data(1, buffer, {.queue = queue}, must_succeed);
    EXPECT(stand_in_count("loads") == 2);
    EXPECT(!Buffer(MemoryKind::device, std::size_t{300} << 20U).empty());
    halyard::trim_pools();
    EXPECT(stand_in_count("frees") == 0);
    both.peer.send_data(1, pattern(100));
    both.run();
    EXPECT(comes_true([] { return stand_in_count("frees") != 0; }));
  }};
  CHECK(alone.succeeded());
}

}  // namespace
}  // namespace test
