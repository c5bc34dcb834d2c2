// Several threads. These also run under ThreadSanitizer.

#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>
#include <future>
#include <latch>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using asio::use_future;
using halyard::Endpoint;
using halyard::Message;

constexpr std::size_t kThreads = 3;

std::size_t size_of(std::size_t i) { return i % 40 == 0 ? 300'000 : 8 + (i % 300); }

// With no exception, because ThreadSanitizer cannot see how libstdc++ shares one between threads.
auto future_error() {
  return use_future([](const error_code& error, const Message&) { return error; });
}

/// Runs `body(i)` on each of several threads, and throws what any of them throws.
template <class Body>
void on_each_thread(Body body) {
  std::vector<std::future<void>> threads;
  threads.reserve(kThreads);
  for (std::size_t i = 0; i < kThreads; ++i) {
    threads.push_back(std::async(std::launch::async, body, i));
  }
  for (auto& thread : threads) thread.get();
}

/// Runs a context for a scope, and then until it is out of work.
class Background {
 public:
  explicit Background(asio::io_context& io, std::size_t count = 1) : work_{io.get_executor()} {
    while (threads_.size() < count) threads_.emplace_back([&io] { io.run(); });
  }

 private:
  std::vector<std::jthread> threads_;
  asio::executor_work_guard<asio::io_context::executor_type> work_;
};

TEST_CASE("Threads with a worker each share one runtime and pass messages round a ring") {
  const halyard::Runtime runtime{settings_for(EACH_LINK)};
  std::vector<std::string> addresses(kThreads);
  std::latch listening{kThreads};
  CHECK_NOTHROW(on_each_thread([&](std::size_t me) {
    asio::io_context io;
    halyard::Worker worker{runtime, io.get_executor()};
    auto listener = worker.listen("127.0.0.1:0");
    addresses[me] = listener.address();
    listening.arrive_and_wait();
    Endpoint next = worker.connect(addresses[(me + 1) % kThreads], {.timeout = 60s});
    Endpoint previous = listener.accept();
    for (std::size_t i = 0; i < 300; ++i) {
      const Data data = pattern(size_of(i), i);
      Data copy(data.size());
      next.async_send_data(1, data, must_succeed);
      previous.async_receive_data(1, copy, must_succeed);
      io.restart();
      io.run();
      EXPECT(copy == data);
    }
    next.close();
    previous.wait_closed();
  }));
}

TEST_CASE("Many threads submit to one worker and each keeps its own order") {
  const std::size_t runners = GENERATE(1U, 2U);
  const bool on_strand = GENERATE(false, true);
  CAPTURE(runners, on_strand);
  asio::io_context io;
  halyard::Worker worker{
      halyard::Runtime{settings_for(EACH_LINK)},
      on_strand ? asio::any_io_executor{asio::make_strand(io)} : io.get_executor()};
  auto listener = worker.listen("127.0.0.1:0");
  Endpoint client = worker.connect(listener.address());
  Endpoint server = listener.accept();
  std::size_t completions = 0;  // Not atomic: a worker runs one handler at a time.
  {
    const Background background{io, runners};
    on_each_thread([&](std::size_t me) {
      const auto id = static_cast<halyard::MessageId>(me);
      for (std::size_t i = 0; i < 200; ++i) {
        const auto data = std::make_shared<const Data>(pattern(size_of(i), i));
        client.async_send_data(
            id, *data, [&, data](const error_code& error) { completions += error ? 0 : 1; });
      }
      for (std::size_t i = 0; i < 200; ++i) {
        Message message = server.async_receive(id, use_future).get();
        Data copy(message.size());
        message.async_fetch(copy, use_future).get();
        EXPECT(copy == pattern(size_of(i), i) && server.counters().bytes_received > 0);
      }
      client.flush();
    });
  }
  CHECK(completions == 200 * kThreads);
}

TEST_CASE("A blocking call holds up neither other threads' blocking calls nor the handlers") {
  Pair pair{EACH_LINK, [](Child& child) {
              error_code error;
              while (Message request = child.peer.receive(0, error)) {
                const halyard::MessageId id = request.header().as_span<halyard::MessageId>()[0];
                std::this_thread::sleep_for(id * 100us);  // Both sides of the time spent spinning.
                child.peer.send_data(id + 1, {});
              }
            }};
  auto waits_throughout = std::async(std::launch::async, [&] { pair.peer.wait_closed(); });
  std::optional<Background> background;
  if (GENERATE(false, true)) background.emplace(pair.io);
  CHECK_NOTHROW(on_each_thread([&](std::size_t me) {
    const auto id = static_cast<halyard::MessageId>(me);
    for (int i = 0; i < 300; ++i) {
      pair.peer.send_data(0, {}, {.header = halyard::view_of(id)});
      if (background && i % 2 == 0) {
        pair.peer.async_receive(id + 1, use_future).get();
      } else {
        pair.peer.receive(id + 1);
      }
    }
  }));
  const auto cpu_before = cpu_time();
  auto also_waits = std::async(std::launch::async, [&] { pair.peer.wait_closed(); });
  std::this_thread::sleep_for(500ms);
  CHECK((cpu_time() - cpu_before).count() < 0.1);
  pair.peer.close();
  CHECK_NOTHROW(waits_throughout.get());
  CHECK_NOTHROW(also_waits.get());
  CHECK(pair.child.succeeded());
}

/// Runs `first` on another thread while a handler holds the worker, and then `second` in that
/// handler.
template <class First, class Second>
void from_outside_then_inside(Loopback& loop, First first, Second second) {
  loop.worker.async_receive(9, {.timeout = 0s}, [&](error_code, const Message&) {
    std::jthread{first}.join();
    second();
  });
  loop.run();
}

TEST_CASE("What a handler does never overtakes what another thread did before") {
  Loopback loop{settings_for(EACH_LINK)};
  from_outside_then_inside(
      loop, [&] { loop.peer.async_send_data(1, "1"sv, must_succeed); },
      [&] { loop.peer.async_send_data(1, "22"sv, must_succeed); });
  CHECK(loop.other.receive(1).size() == 1);

  Message message = loop.other.receive(1);
  std::string text(2, ' ');
  from_outside_then_inside(
      loop, [&] { message.async_fetch(text, must_succeed); }, [&] { message = {}; });
  CHECK(text == "22");

  Outcome receive;
  asio::cancellation_signal signal;
  from_outside_then_inside(
      loop,
      [&] {
        loop.peer.async_receive(1, asio::bind_cancellation_slot(signal.slot(), receive.handler()));
      },
      [&] { signal.emit(asio::cancellation_type::terminal); });
  CHECK(receive.is(asio::error::operation_aborted));

  const std::string address = loop.listener.address();
  from_outside_then_inside(
      loop, [&] { loop.listener = {}; }, [&] { loop.listener = loop.worker.listen(address); });

  Outcome call;
  loop.peer.async_call(1, {}, call.handler());
  message = loop.other.receive(1);
  from_outside_then_inside(loop, [&] { message = {}; }, [&] { loop.other = {}; });
  CHECK(call.is(Error::no_reply));
}

TEST_CASE("Handlers run while a blocking call never sleeps") {
  Loopback loop{{.spin = 1h}};
  const Background background{loop.io};
  auto blocked = std::async(std::launch::async, [&] { loop.other.receive(1); });
  for (int i = 0; i < 100; ++i) {
    auto timed = loop.worker.async_receive(2, {.timeout = 1ms}, future_error());
    REQUIRE(timed.get() == asio::error::timed_out);
  }
  loop.peer.send_data(1, {});
  CHECK_NOTHROW(blocked.get());
}

TEST_CASE("An idle worker on a thread pool answers its peers and lets the pool be joined") {
  Side side{settings_for(EACH_LINK)};
  asio::thread_pool pool{2};
  halyard::Worker worker{halyard::Runtime{}, pool.get_executor()};
  auto listener = worker.listen("127.0.0.1:0");
  for (int i = 0; i < 3; ++i) {
    std::this_thread::sleep_for(10ms);
    side.peer = side.worker.connect(listener.address());
    side.peer.send_data(1, "kept"sv);
    side.peer.close();
  }
  pool.join();
  CHECK(listener.accept().receive(1).size() == 4);
}

TEST_CASE("Handlers of two workers on two threads start each other's operations") {
  const halyard::Settings settings = settings_for(EACH_LINK);
  Loopback left{settings};
  Loopback right{settings};
  constexpr int hops = 2000;
  std::latch finished{2};
  const auto forward_to = [&](Loopback& other) {
    return [&](const Message& message) {
      static const Data data(hops);
      if (message.size() == 0) return finished.count_down();
      other.peer.async_send_data(1, std::span{data}.first(message.size() - 1), must_succeed);
    };
  };
  left.worker.set_handler(1, forward_to(right));
  right.worker.set_handler(1, forward_to(left));
  {
    const Background first{left.io};
    const Background second{right.io};
    left.peer.send_data(1, Data(hops));
    right.peer.send_data(1, Data(hops));
    finished.wait();
    left.worker.clear_handler(1);
    right.worker.clear_handler(1);
  }
  CHECK(left.peer.counters().eager_sent == hops + 1);
}

TEST_CASE("Handlers of two workers can query each other's at once and cannot block on them") {
  std::array<Loopback, 2> loops;
  std::latch both_inside{2};
  std::array<error_code, 2> errors;
  const auto run = [&](std::size_t own) {
    Loopback& other = loops.at(1 - own);
    loops.at(own).peer.async_send_data(1, {}, [&](const error_code& /*error*/) {
      both_inside.arrive_and_wait();
      EXPECT(other.peer.is_open());
      other.other.receive(2, errors.at(own));
    });
    loops.at(own).run();
  };
  std::thread second{run, 1};
  run(0);
  second.join();
  CHECK((errors[0] == Error::would_deadlock && errors[1] == Error::would_deadlock));
}

TEST_CASE("Another thread can abort or destroy what a loop or a blocking call is waiting on") {
  const halyard::Settings settings = settings_for(EACH_LINK);
  for (int round = 0; round < 12; ++round) {
    Loopback loop{settings};
    auto pending = loop.peer.async_receive(1, future_error());
    const Background background{loop.io};
    auto blocked = std::async(std::launch::async, [peer = loop.peer]() mutable {
      return thrown_by([&] { peer.receive(1); }).code;
    });
    std::this_thread::sleep_for(round * 100us);
    if (round % 2 == 0) {
      loop.peer.abort();
    } else {
      std::optional{std::move(loop.worker)}.reset();
    }
    const error_code error = blocked.get();
    CHECK((error == asio::error::operation_aborted || error == Error::endpoint_closed));
    CHECK(pending.get() == asio::error::operation_aborted);
  }
}

TEST_CASE("A handler on another thread's executor can be cancelled from there") {
  Loopback loop{settings_for(EACH_LINK)};
  const Background background{loop.io};
  asio::io_context mine;
  for (int expected = 0, sent = 0, number = -1, round = 0; expected < 1000; ++round) {
    Outcome receive;
    asio::cancellation_signal signal;
    if (sent == expected) loop.peer.send_data(1, halyard::view_of(expected));
    sent = expected + 1;
    loop.other.async_receive_data(
        1, halyard::view_of(number),
        asio::bind_executor(mine, asio::bind_cancellation_slot(signal.slot(), receive.handler())));
    const bool cancels = round % 2 == 0;
    if (cancels) signal.emit(asio::cancellation_type::total);
    mine.restart();
    mine.run();
    REQUIRE(receive.is(cancels ? asio::error::operation_aborted : error_code{}));
    if (!cancels) REQUIRE(number == expected++);
  }
}

}  // namespace
}  // namespace test
