// Handlers, threads and destructors beside a queue that waits for their worker.

#include <boost/asio/post.hpp>
#include <stdexcept>
#include <thread>

#include "device/queue_work.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

TEST_CASE("A handler may wait for a queue that waits for its worker") {
  Loopback both;
  const Queue queue;
  Staged data{Data(100)};
  asio::post(both.io, [&] {
    both.other.async_receive(2, [&](const error_code&, const halyard::Message&) {
      both.peer.async_send_data(1, data.before, must_succeed);
      both.other.async_receive_data(1, data.buffer, {.queue = queue}, must_succeed);
      data.save(queue);
      queue.synchronize();
      CHECK(bytes_of(data.after) == Data(100));
    });
    both.peer.async_send_data(2, {}, must_succeed);
  });
  both.run();
}

TEST_CASE("A handler may wait in CUDA for the operations that it starts") {
  const std::size_t size = GENERATE(std::size_t{100}, kPulled);
  Loopback both;
  const Queue sends;
  const Queue receives;
  Staged out{pattern(size)};
  Staged in{pattern(size, 5)};
  const auto exchange = [&] {
    out.fill(sends);
    in.fill(receives);
    both.peer.async_send_data(1, out.buffer, {.queue = sends}, must_succeed);
    both.other.async_receive_data(1, in.buffer, {.queue = receives}, must_succeed);
    in.save(receives);
    wait_as_the_program(sends);
    wait_as_the_program(receives);
    CHECK(bytes_of(in.after) == pattern(size));
  };
  both.worker.set_handler(2, [&](const halyard::Message&) {
    exchange();
    both.worker.clear_handler(2);
  });
  both.peer.async_send_data(2, {}, [&](const error_code&) { exchange(); });
  both.run();
  CHECK(both.other.counters().bytes_received == 2 * size);
}

TEST_CASE("A handler may wait in CUDA for a send that has had its turn") {
  const bool is_message_handler = GENERATE(false, true);
  Loopback both;
  const Queue queue;
  Staged data{pattern(kPulled)};
  data.fill(queue);
  both.peer.async_send_data(1, data.buffer, {.queue = queue}, must_succeed);
  halyard::Message announced = both.other.receive(1);
  const auto fetch_and_wait = [&] {
    announced.async_fetch(data.after, must_succeed);
    wait_as_the_program(queue);
    both.worker.clear_handler(2);
  };
  if (is_message_handler)
    both.worker.set_handler(2, [&](const halyard::Message&) { fetch_and_wait(); });
  both.peer.async_send_data(2, {}, [&](const error_code&) {
    if (!is_message_handler) fetch_and_wait();
  });
  both.run();
  CHECK(bytes_of(data.after) == pattern(kPulled));
}

TEST_CASE("A handler that throws while a queue waits leaves its worker usable") {
  Loopback both;
  const Queue queue;
  Buffer buffer{MemoryKind::device, 100};
  both.peer.async_send_data(2, {}, [&](const error_code&) {
    both.other.async_receive_data(1, buffer, {.queue = queue}, must_succeed);
    throw std::range_error{"from the handler"};
  });
  CHECK_THROWS_AS(both.run(), std::range_error);
  both.peer.send_data(1, pattern(100));
  both.run();
  CHECK(bytes_of(buffer) == pattern(100));
}

TEST_CASE("A handler may wait in CUDA for a call that another thread made before it ran") {
  Loopback both;
  const Queue queue;
  const Buffer buffer{MemoryKind::device, 100};
  constexpr int quick_handlers = 100;  // After these the loop seldom reads the clock.
  for (int i = 0; i < quick_handlers; ++i) both.peer.async_send_data(3, {}, must_succeed);
  both.peer.async_send_data(2, {}, [&](const error_code&) {
    std::jthread{[&] {
      both.peer.async_send_data(1, buffer, {.queue = queue}, must_succeed);
    }}.join();
  });
  both.peer.async_send_data(2, {}, [&](const error_code&) { wait_as_the_program(queue); });
  both.run();
  CHECK(receive_any_size(both.other, 1).size() == buffer.size());
}

void exit_while_a_queue_waits(Rank& me) {
  if (me.rank == 0) {
    me.world.barrier();
    error_code error;
    me.world.barrier(error);
    return expect_error(error, Error::peer_closed, {"rank 1"});
  }
  const Queue queue;
  Buffer buffer{MemoryKind::device, 100};
  me.world.async_receive(buffer, 0, 0, {.queue = queue}, [](const error_code&, const auto&) {});
  const auto leave = [&](const error_code& /*error*/) {
    std::this_thread::sleep_for(5ms);  // The thread that polls for the queue takes the worker.
    me.world = {};
    std::ignore = halyard::Worker{std::move(me.worker)};
    std::_Exit(0);
  };
  if (me.argument == 0) {
    me.world.barrier();
    leave({});
  }
  me.world.async_barrier(leave);
  me.run();
}

TEST_CASE("A rank has left when its destructors return though a thread polls for its queue") {
  const ScopedVariable spin{"HALYARD_SPIN", "1s"};
  const int in_handler = GENERATE(0, 1);
  CHECK(Job{Layout::shared_memory, 2, exit_while_a_queue_waits, in_handler}.succeeded());
}

TEST_CASE("A running handler that waits in CUDA for another thread's call gives it an error") {
  halyard::Settings settings;
  settings.peer_timeout = 2s;
  Loopback both{settings};
  const Queue queue;
  const Buffer buffer{MemoryKind::device, 100};
  Outcome send;
  both.peer.async_send_data(2, {}, [&](const error_code&) {
    std::jthread{[&] {
      both.peer.async_send_data(1, buffer, {.queue = queue}, send.handler());
    }}.join();
    wait_as_the_program(queue);
  });
  both.run();
  CHECK(send.is(Error::would_deadlock));
  CHECK(both.other.counters().bytes_received == 0);
}

}  // namespace
}  // namespace test
