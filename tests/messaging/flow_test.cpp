// Back-pressure, and going to sleep.

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <random>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kExchanges = 20'000;

// Busy, because a sleep this short would overshoot the point that is being probed.
void pause_around_spin(std::minstd_rand& random) {
  const auto spin = halyard::Settings{}.spin;
  const auto until = Clock::now() + spin * (60 + static_cast<int>(random() % 80)) / 100;
  while (Clock::now() < until) {
  }
}

// Nothing here has a timeout, so a lost wake-up hangs the test.
Task exchange_with_gaps(halyard::Endpoint peer) {
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  for (int i = 0, echo = -1; i < kExchanges / 2; ++i) {
    pause_around_spin(random);
    co_await peer.async_send_data(1, halyard::view_of(i));
    co_await peer.async_receive_data(1, halyard::view_of(echo));
    EXPECT(echo == i);
  }
}

void echo_with_gaps(Child& child) {
  std::minstd_rand random{2};  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  for (int i = 0, number = -1; i < kExchanges / 2; ++i) {
    child.peer.receive_data(1, halyard::view_of(number));
    pause_around_spin(random);
    child.peer.send_data(1, halyard::view_of(number));
  }
  child.peer.wait_closed();
}

void expect_idle(Side& side) {
  side.run_for(100ms);
  const auto cpu_before = cpu_time();
  const long sleeps_before = times_slept();
  side.run_for(1s);
  CHECK((cpu_time() - cpu_before).count() < 0.01);
  // Any periodic timer that could hide a lost wake-up would show here.
  CHECK(times_slept() - sleeps_before <= 3);
}

TEST_CASE("No wake-up is lost where spinning turns to sleep and an idle worker stays asleep",
          "[busy]") {
  Pair pair{EACH_LINK, echo_with_gaps};
  pair.run(exchange_with_gaps(pair.peer));

  Outcome waiting;
  pair.worker.async_receive(2, waiting.handler());
  expect_idle(pair);
  pair.peer.close();
  CHECK(pair.child.succeeded());
  expect_idle(pair);
  CHECK(waiting.calls == 0);
}

// Sends to a peer that does not read until a send stays pending, and then never polls again.
void fill_the_transport_and_compute(Child& child) {
  const Data data = pattern(static_cast<std::size_t>(child.argument));
  int started = 0;
  int completed = 0;
  child.parent.hear();
  while (completed == started) {
    ++started;
    child.peer.async_send_data(1, data, {.protocol = Protocol::eager}, [&](error_code error) {
      EXPECT(!error);
      ++completed;
    });
    child.io.restart();
    child.io.run_for(50ms);
    // A small first send finds room, however late its handler runs.
    if (data.size() <= 16'000) child.run_until([&] { return completed != 0; });
  }
  child.parent.tell(std::to_string(completed));
  child.parent.hear();
}

TEST_CASE("Every completed send arrives although its sender polls no more") {
  const Fabric fabric =
      GENERATE(Fabric::shared_memory, Fabric::tcp, Fabric::tcp_by_ucx, Fabric::tcp_copied_by_ucx);
  const int size = GENERATE(60, 5'000, 250'000);
  CAPTURE(fabric, size);
  halyard::Settings settings = settings_for(fabric);
  settings.credit_bytes = 1 << 30;  // The transport must fill up first.
  Side side{settings};
  halyard::Listener listener = side.worker.listen("127.0.0.1:0");
  const Client child{fabric, listener.address(), fill_the_transport_and_compute, size};
  halyard::Endpoint peer = listener.accept();
  child.tell();
  const int completed = std::stoi(child.hear());
  const Data expected = pattern(static_cast<std::size_t>(size));
  Data data(expected.size());
  int intact = 0;
  for (int i = 0; i < completed; ++i) {
    peer.receive_data(1, data, {.timeout = 10s});
    intact += data == expected ? 1 : 0;
  }
  CHECK(intact == completed);
  CHECK((completed > 0 || size > 16'000));
}

constexpr std::uint64_t kFlood = kSanitized ? 200'000 : 5'000'000;
constexpr std::size_t kMemoryAllowance = 32 << 20;

Task flood(halyard::Endpoint peer) {
  for (std::uint64_t i = 0; i < kFlood; ++i) co_await peer.async_send_data(1, halyard::view_of(i));
  co_await peer.async_close();
}

Task drain(halyard::Endpoint peer) {
  for (std::uint64_t i = 0, number = 0; i < kFlood; ++i) {
    co_await peer.async_receive_data(1, halyard::view_of(number));
    EXPECT(number == i);
  }
}

enum class Receiver : std::uint8_t { ignoring, stopped };

void receive_flood_late(Child& child) {
  const std::size_t memory_before = resident_bytes();
  child.parent.tell();
  child.run_until_told(child.parent);
  EXPECT(receive_any_size(child.peer, 2) == pattern(100));
  EXPECT(child.peer.counters().stored_bytes <= halyard::Settings{}.credit_bytes);
  EXPECT(resident_bytes() < memory_before + kMemoryAllowance);
  child.run(drain(child.peer));
  EXPECT(kSanitized || resident_bytes() < memory_before + kMemoryAllowance);
  child.peer.wait_closed();
}

void flood_late_receiver(Fabric fabric, Receiver receiver) {
  Pair pair{fabric, receive_flood_late};
  const std::size_t memory_before = resident_bytes();
  pair.child.hear();
  if (receiver == Receiver::stopped) pair.child.stop();
  asio::co_spawn(pair.io, flood(pair.peer),
                 [](const std::exception_ptr& error) { EXPECT(!error); });

  CHECK(pair.run_until([&] {
    const halyard::Counters counters = pair.peer.counters();
    return receiver == Receiver::stopped ? counters.eager_sent != 0
                                         : counters.credit_shortages != 0;
  }));
  for (std::uint64_t sent = UINT64_MAX;
       std::exchange(sent, pair.peer.counters().eager_sent) != sent;) {
    pair.run_for(300ms);
  }
  CHECK(pair.peer.counters().eager_sent < 50'000);
  const auto cpu_before = cpu_time();
  pair.run_for(500ms);
  CHECK((cpu_time() - cpu_before).count() < 0.05);
  CHECK(resident_bytes() < memory_before + kMemoryAllowance);

  // The receiver takes this first, so it must get past all that it has not read.
  const Data other = pattern(100);
  pair.peer.async_send_data(2, other, must_succeed);
  pair.child.resume();
  pair.child.tell();
  pair.run();
  CHECK((kSanitized || resident_bytes() < memory_before + kMemoryAllowance));
  CHECK(pair.child.succeeded());
}

TEST_CASE(
    "Five million messages to a receiver that ignores them wait without growing in shared memory",
    "[busy]") {
  flood_late_receiver(Fabric::shared_memory, Receiver::ignoring);
}
TEST_CASE("Five million messages to a stopped receiver wait without growing in shared memory",
          "[busy]") {
  flood_late_receiver(Fabric::shared_memory, Receiver::stopped);
}
TEST_CASE("Five million messages to a receiver that ignores them wait without growing over TCP",
          "[long]") {
  flood_late_receiver(Fabric::tcp, Receiver::ignoring);
}
TEST_CASE("Five million messages to a stopped receiver wait without growing over TCP", "[long]") {
  flood_late_receiver(Fabric::tcp, Receiver::stopped);
}

TEST_CASE("A program that only blocks and only sends sees its credit come back") {
  Pair pair{EACH_LINK, [](Child& child) {
              const Data data = pattern(8000);
              for (int i = 0; i < 2000; ++i) {
                child.peer.send_data(1, data);
                child.parent.hear();
              }
              EXPECT(child.peer.counters().credit_shortages == 0);
            }};
  for (int i = 0; i < 2000; ++i) {
    pair.peer.receive(1);
    pair.child.tell();
  }
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A server that only blocks and never has to wait still hears its other clients") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              for (;;) child.peer.send_data(1, {});
            }};
  const Client late{
      fabric, pair.listener.address(), [](Child& child) {
        std::this_thread::sleep_for(20ms);  // The server stops polling an idle client.
        child.peer.send_data(2, {});
        child.peer.flush();
        child.parent.tell();
      }};
  while (!late.has_word()) {
    pair.peer.receive_data(1, {});
    std::this_thread::sleep_for(100us);
  }
  CHECK(late.hear() == "go");
}

TEST_CASE("Timers and timeouts get their turn between slow handlers") {
  Loopback loop;
  for (int i = 0; i < 20; ++i) loop.peer.send_data(1, {});
  loop.peer.flush();
  loop.run();
  int handled = 0;
  int handled_before_timer = -1;
  asio::steady_timer timer{loop.io};
  loop.worker.set_handler(1, [&](const halyard::Message&) {
    if (handled == 0) {
      timer.expires_after(1ms);
      timer.async_wait([&](error_code) { handled_before_timer = handled; });
    }
    std::this_thread::sleep_for(2ms);
    if (++handled == 20) loop.worker.clear_handler(1);
  });
  loop.run();
  CHECK(handled_before_timer > 0);
  CHECK(handled_before_timer <= 3);
}

TEST_CASE("A small message passes a large one that is under way") {
  Loopback loop{settings_for(EACH_LINK)};
  Data large(64 << 20);
  Data arrived(large.size());
  loop.peer.async_send_data(1, large, must_succeed);
  loop.other.async_receive_data(1, arrived, must_succeed);
  loop.io.restart();
  while (loop.other.counters().bytes_received == 0) loop.io.run_one();
  const std::uint64_t before = loop.other.counters().bytes_received;
  loop.peer.send_data(2, "small"sv);
  loop.other.receive(2);
  CHECK(loop.other.counters().bytes_received - before < large.size() / 8);
  loop.run();
}

}  // namespace
}  // namespace test
