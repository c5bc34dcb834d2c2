#include <unistd.h>

#include <deque>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

std::size_t mixed_size(std::size_t i) { return i % 97 == 0 ? 600'000 : i * i % 30'000; }

TEST_CASE("All that was sent before a close and an instant exit reaches a slow reader") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              std::deque<Data> messages;
              for (std::size_t i = 0; i < 1000; ++i) {
                child.peer.async_send_data(1, messages.emplace_back(pattern(mixed_size(i), i)),
                                           {.protocol = static_cast<Protocol>(i % 3)},
                                           must_succeed);
              }
              child.peer.async_close([](const error_code& error) { ::_exit(error ? 1 : 0); });
              child.run();
              EXPECT(false);
            }};
  for (std::size_t i = 0; i < 1000; ++i) {
    if (i % 20 == 0) std::this_thread::sleep_for(3ms);
    REQUIRE((receive_any_size(pair.peer, 1) == pattern(mixed_size(i), i)));
  }
  CHECK(thrown_by([&] { pair.peer.receive(1); }).code == asio::error::eof);
  CHECK(pair.child.succeeded());
}

TEST_CASE("Flushed messages are received after their sender is killed") {
  Pair pair{EACH_LINK, [](Child& child) {
              for (std::size_t i = 0; i < 500; ++i) child.peer.send_data(1, pattern(i, i));
              child.peer.flush();
              child.parent.tell();
              child.parent.hear();
            }};
  // No operation is pending here, and the worker still answers.
  pair.run_until_told(pair.child);
  pair.child.kill();
  CHECK(thrown_by([&] { pair.peer.wait_closed(); }).code == Error::peer_lost);
  for (std::size_t i = 0; i < 500; ++i) REQUIRE(receive_any_size(pair.peer, 1) == pattern(i, i));
  CHECK(thrown_by([&] { pair.peer.receive(1); }).code == Error::peer_lost);
}

TEST_CASE("A flush waits for the peer's Halyard and not only for UCX") {
  Pair pair{EACH_LINK, [](Child& child) {
              child.parent.tell();
              child.parent.hear();
              child.peer.wait_closed();
            }};
  pair.child.hear();
  pair.peer.send_data(1, "small"sv, {.timeout = 10s});
  CHECK(thrown_by([&] { pair.peer.flush({.timeout = 100ms}); }).code == asio::error::timed_out);
  pair.child.tell();
  pair.peer.flush();
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A program that sends and returns without closing still ends its stream in order") {
  Pair pair{EACH_LINK, [](Child& child) {
              child.parent.hear();
              for (std::size_t i = 0; i < 10; ++i) child.peer.send_data(1, pattern(1000, i));
            }};
  pair.child.tell();
  CHECK(pair.child.succeeded());
  for (std::size_t i = 0; i < 10; ++i) REQUIRE(receive_any_size(pair.peer, 1) == pattern(1000, i));
  CHECK(thrown_by([&] { pair.peer.receive(1); }).code == asio::error::eof);
}

TEST_CASE("Each side of a closed connection gets its own named error") {
  Loopback loop{settings_for(EACH_LINK)};
  Outcome own_receive;
  Outcome own_call;
  Outcome others_receive;
  loop.peer.async_receive(1, own_receive.handler());
  loop.peer.async_call(2, {}, own_call.handler());
  loop.peer.async_call(3, {}, [](const auto&... /*outcome*/) {});
  halyard::Message taken = loop.other.receive(2);
  loop.other.async_receive(1, others_receive.handler());
  CHECK(loop.peer.is_open());
  loop.peer.close();
  loop.run();
  CHECK(own_receive.is(Error::endpoint_closed));
  CHECK(own_call.is(Error::endpoint_closed));
  CHECK(others_receive.is(asio::error::eof));
  CHECK_FALSE(loop.peer.is_open());
  CHECK_FALSE(loop.other.is_open());
  CHECK(thrown_by([&] { loop.peer.send_data(1, {}); }).code == Error::endpoint_closed);
  CHECK(thrown_by([&] { loop.peer.receive(1); }).code == Error::endpoint_closed);
  CHECK(thrown_by([&] { loop.other.send_data(1, {}); }).code == Error::peer_closed);
  CHECK(thrown_by([&] { taken.reply({}); }).code == Error::peer_closed);
  CHECK(thrown_by([&] { loop.other.receive(3); }).code == asio::error::eof);
  CHECK_NOTHROW(loop.peer.close());
  CHECK_NOTHROW(loop.other.close());
}

void send_numbers_and_close(Child& child) {
  for (int i = 0; i < 1000; ++i) child.peer.send_data(1, halyard::view_of(i));
  child.peer.send_data(2, {});
  child.peer.close();
}

TEST_CASE("A handler has had all of a peer's messages before the wait for its close completes") {
  Pair pair{EACH_LINK, send_numbers_and_close};
  int handled = 0;
  pair.worker.set_handler(1, [&](const halyard::Message&) {
    std::this_thread::sleep_for(20us);
    ++handled;
  });
  pair.peer.async_wait_closed([&](error_code) { pair.worker.clear_handler(1); });
  pair.run();
  CHECK(handled == 1000);
}

TEST_CASE("Messages that are received from any peer outlive their endpoint") {
  Pair pair{EACH_LINK, send_numbers_and_close};
  for (int i = 0, number = -1; i < 1000; ++i) {
    if (i % 2 == 0) {
      pair.worker.receive_data(1, halyard::view_of(number), {.timeout = 10s});
    } else {
      pair.worker.receive(1, {.timeout = 10s}).fetch(halyard::view_of(number));
    }
    REQUIRE(number == i);
    if (i == 0) std::exchange(pair.peer, {}).wait_closed();
    if (i == 500) pair.run_for(50ms);
  }
  CHECK(thrown_by([&] { pair.worker.receive(2, {.timeout = 0s}); }).code == asio::error::timed_out);
}

TEST_CASE("A close succeeds although the peer exits with its answer behind a full queue") {
  Pair pair{EACH_LINK, [](Child& child) {
              const Data data(10'000);
              child.parent.hear();
              for (int i = 0; i < 400; ++i) child.peer.async_send_data(1, data, [](error_code) {});
              child.parent.tell();
              child.parent.hear();
              child.peer.wait_closed();
              EXPECT(child.peer.receive(1).size() == 4);
            }};
  pair.child.tell();
  pair.child.hear();
  Outcome close;
  pair.peer.async_send_data(1, "last"sv, must_succeed);
  pair.peer.async_close(close.handler());
  pair.child.tell();
  CHECK(pair.child.succeeded());
  pair.run();
  CHECK(close.is({}));
}

TEST_CASE("A message keeps its connection open") {
  Loopback loop;
  Outcome call;
  loop.peer.async_call(1, {}, call.handler());
  halyard::Message message = loop.other.receive(1);
  loop.other = {};
  message.reply({});
  message = {};
  loop.run();
  CHECK(call.is({}));
  CHECK_NOTHROW(loop.peer.wait_closed());
}

}  // namespace
}  // namespace test
