// Receives that must let go of a message, and leave it to the next.
#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <deque>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

constexpr std::size_t kStreamed = 16 << 20;

TEST_CASE("A receive that is cancelled before its handler has run gives its message back") {
  enum class Way : std::uint8_t { data, any_peer, envelope };
  const Way way = GENERATE(Way::data, Way::any_peer, Way::envelope);
  const std::size_t size = GENERATE(10U, 100'000U);
  const bool has_strand = GENERATE(false, true);
  CAPTURE(way, size, has_strand);
  Loopback loop;
  const Data first = pattern(size, 1);
  loop.other.async_send_data(1, first, {.header = "head"sv}, must_succeed);
  loop.other.async_send_data(1, "later"sv, must_succeed);
  Data room(size);
  Outcome outcome;
  asio::cancellation_signal signal;
  const asio::any_io_executor executor =
      has_strand ? asio::any_io_executor{asio::make_strand(loop.io)} : loop.worker.get_executor();
  auto handler =
      asio::bind_cancellation_slot(signal.slot(), asio::bind_executor(executor, outcome.handler()));
  if (way == Way::data) loop.peer.async_receive_data(1, room, handler);
  if (way == Way::any_peer) loop.worker.async_receive_data(1, room, handler);
  if (way == Way::envelope) loop.peer.async_receive(1, handler);
  // Blocking calls finish the receive, but run no handler.
  if (way == Way::envelope) loop.other.send_data(2, {});
  way == Way::envelope ? void(loop.peer.receive(2)) : loop.other.flush();
  signal.emit(asio::cancellation_type::terminal);
  while (outcome.calls == 0) loop.run_for(1ms);
  CHECK(outcome.is(asio::error::operation_aborted));

  std::ranges::fill(room, 0);
  CHECK(loop.worker.receive_data(1, room).header().as_string() == "head");
  CHECK(room == first);
  CHECK(loop.peer.receive_data(1, room).size() == 5);
  loop.run();
  CHECK(loop.peer.counters().stored_bytes == 0);
}

TEST_CASE("An accept that is cancelled before its handler has run gives its client back") {
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0");
  Outcome outcome;
  asio::cancellation_signal signal;
  listener.async_accept(asio::bind_cancellation_slot(signal.slot(), outcome.handler()));
  halyard::Endpoint client = side.worker.connect(listener.address());
  client.send_data(1, {});
  client.flush();
  signal.emit(asio::cancellation_type::terminal);
  side.run();
  CHECK(outcome.is(asio::error::operation_aborted));
  CHECK(listener.accept({.timeout = 30s}).receive(1, {.timeout = 30s}).id() == 1);
}

constexpr std::size_t kRaced = 2000;
std::size_t raced_size(std::size_t number) { return number % 16 == 0 ? 300'000 : 8; }

Task race_each_receive(halyard::Endpoint& peer) {
  using namespace asio::experimental::awaitable_operators;
  asio::steady_timer timer{peer.get_executor()};
  Data room(300'000);
  for (std::size_t number = 0, tries = 0; number < kRaced; ++tries) {
    timer.expires_after(std::chrono::microseconds{tries % 40});
    const auto winner = co_await (timer.async_wait(asio::use_awaitable) ||
                                  peer.async_receive_data(1, room, asio::use_awaitable));
    if (winner.index() == 0) continue;
    const Data expected = pattern(raced_size(number), number);
    EXPECT(std::get<1>(winner).size() == expected.size() &&
           std::equal(expected.begin(), expected.end(), room.begin()));
    ++number;
  }
}

TEST_CASE("A receive that races a timer by Asio's operator loses no message") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              for (std::size_t i = 0; i < kRaced; ++i)
                child.peer.send_data(1, pattern(raced_size(i), i));
              child.peer.close();
            }};
  CHECK_NOTHROW(pair.run(race_each_receive(pair.peer)));
}

/// Gets a part of a large message across, and then polls no more until it is told to.
void send_a_part(Child& child) {
  const Data data = pattern(kStreamed);
  // A receiver that reads by itself could take all of one piece between two polls of this side. So
  // with an argument, the second half is in pieces that must be copied.
  const std::size_t first = child.argument != 0 ? kStreamed / 2 : kStreamed;
  std::vector pieces{halyard::ConstView{data}.subview(0, first)};
  for (std::size_t offset = first; offset < kStreamed; offset += 8192)
    pieces.push_back(halyard::ConstView{data}.subview(offset, 8192));
  child.peer.async_send_data(1, pieces, must_succeed);
  child.peer.async_send_data(1, "behind"sv, must_succeed);
  while (child.peer.counters().bytes_sent < 100) child.io.run_one();
  child.parent.tell();
  child.parent.hear();
  child.run();
  child.peer.close();
}

TEST_CASE(
    "A client that stops or dies in mid-send neither holds up nor marks a receive from any peer") {
  const Fabric fabric = EACH_LINK;
  const bool dies = GENERATE(false, true);
  CAPTURE(fabric, dies);
  Pair pair{fabric, send_a_part};
  Data room(kStreamed, 0xee);
  Outcome outcome;
  pair.worker.async_receive_data(1, room, outcome.handler());
  pair.run_until_told(pair.child);
  while (pair.peer.counters().bytes_received < 100) pair.run_for(1ms);
  if (dies) pair.child.kill();
  const Client other{fabric, pair.listener.address(), [](Child& me) {
                       me.peer.send_data(1, Data(3, 7));
                       me.peer.wait_closed();
                     }};
  const halyard::Endpoint accepted = pair.listener.accept();
  pair.run();
  REQUIRE(outcome.is({}));
  CHECK(std::ranges::count(room, 7) == 3);
  CHECK(std::ranges::count(room, 0xee) == kStreamed - 3);
  error_code error;
  pair.worker.receive(1, {.timeout = 0s}, error);
  CHECK(error == asio::error::timed_out);  // What came behind the large message does not overtake.
  if (dies) return;

  pair.child.tell();
  pair.worker.receive_data(1, room);
  CHECK((room == pattern(kStreamed)));
  CHECK(pair.worker.receive_data(1, room).size() == 6);
}

TEST_CASE("Any number of stalled clients neither hold up a receive nor fill the memory") {
  constexpr int clients = 4;
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  halyard::Settings settings = settings_for(fabric);
  settings.worker_credit_bytes = kStreamed;
  Side server{settings};
  halyard::Listener listener = server.worker.listen("127.0.0.1:0");
  Data room(kStreamed);
  Outcome outcome;
  server.worker.async_receive_data(1, room, outcome.handler());
  std::deque<Client> stalled;
  std::vector<halyard::Endpoint> accepted;
  for (int i = 0; i < clients; ++i) {
    stalled.emplace_back(fabric, listener.address(), send_a_part,
                         fabric == Fabric::shared_memory_by_ucx ? 1 : 0);
    accepted.push_back(listener.accept());
    server.run_until_told(stalled.back());
  }
  const Client other{fabric, listener.address(), [](Child& me) {
                       me.peer.send_data(1, Data(3, 7));
                       me.peer.wait_closed();
                     }};
  accepted.push_back(listener.accept());
  server.run();
  REQUIRE(outcome.is({}));
  CHECK(std::ranges::count(room, 7) == 3);
  CHECK(server.worker.counters().stored_bytes < 2 * kStreamed);

  for (const Client& client : stalled) client.tell();
  std::vector<halyard::EndpointId> whole;
  for (int i = 0; i < 2 * clients; ++i) {
    const halyard::MessageInfo info = server.worker.receive_data(1, room);
    if (info.size() == kStreamed) whole.push_back(info.sender());
    CHECK(std::ranges::count(whole, info.sender()) == 1);  // What came behind does not overtake.
    CHECK((info.size() != kStreamed || room == pattern(kStreamed)));
  }
  CHECK(whole.size() == clients);
}

TEST_CASE("A receive that times out in mid-message leaves all of it to the next") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, send_a_part};
  Data room(kStreamed);
  error_code error;
  while (pair.peer.counters().bytes_received < 100)
    pair.peer.receive_data(1, room, {.timeout = 10ms}, error);
  pair.child.hear();
  CHECK(error == asio::error::timed_out);
  std::ranges::fill(room, 0);
  pair.child.tell();
  pair.peer.receive_data(1, room);
  CHECK((room == pattern(kStreamed)));
  CHECK(pair.peer.receive_data(1, room).size() == 6);
}

}  // namespace
}  // namespace test
