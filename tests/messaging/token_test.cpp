// Halyard as an Asio citizen: completion tokens, executors, and when handlers run.

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using asio::use_awaitable;
using asio::use_future;
using halyard::Message;

Task use_coroutine_tokens(Loopback& loop) {
  using namespace asio::experimental::awaitable_operators;
  const std::string key = "key";
  const std::string value = "value";
  std::string got_key(3, ' ');
  std::string got_value(5, ' ');

  const auto info = co_await (
      loop.peer.async_send_data(1, {key, value}, {.header = key, .protocol = Protocol::rendezvous},
                                use_awaitable) &&
      loop.other.async_receive_data(1, {got_key, got_value}, use_awaitable));
  EXPECT(got_key == key && got_value == value && info.header().as_string() == key);

  const auto [error, nothing] =
      co_await loop.other.async_receive(1, {.timeout = 1ms}, asio::as_tuple(use_awaitable));
  EXPECT(error == asio::error::timed_out && !nothing);

  asio::steady_timer timer{loop.io, 1ms};
  const auto winner =
      co_await (loop.other.async_receive(1, use_awaitable) || timer.async_wait(use_awaitable));
  EXPECT(winner.index() == 1);

  // The cancelled receive took nothing, and a deferred operation starts only when it is awaited.
  const halyard::SendOptions options{.timeout = 2s};
  auto later = loop.peer.async_send_data(1, key, options);
  co_await loop.peer.async_send_data(1, value);
  co_await std::move(later);
  EXPECT((co_await loop.other.async_receive(1)).size() == value.size());
  EXPECT((co_await loop.worker.async_receive(1)).size() == key.size());
}

TEST_CASE("Operations work with co_await and as_tuple and the awaitable operators") {
  Loopback loop{settings_for(EACH_LINK)};
  CHECK_NOTHROW(loop.run(use_coroutine_tokens(loop)));
}

TEST_CASE("Every operation works with use_future while another thread runs the loop") {
  Side side{settings_for(EACH_LINK)};
  auto listener = side.worker.listen("127.0.0.1:0");
  auto work = asio::make_work_guard(side.io);
  const std::jthread thread{[&](const std::stop_token& stop) {
    const std::stop_callback on_stop{stop, [&] { side.io.stop(); }};
    side.io.run();
  }};

  auto accepted = listener.async_accept(use_future);
  auto client = side.worker.async_connect(listener.address(), use_future).get();
  auto server = accepted.get();
  for (std::size_t i = 0; i < 200; ++i) {
    const Data request = pattern(i * 300, i);
    Data copy(request.size());
    auto reply = client.async_call(1, request, use_future);
    Message call = server.async_receive(1, use_future).get();
    call.async_fetch(copy, use_future).get();
    call.async_reply("done"sv, use_future).get();
    REQUIRE((copy == request));
    REQUIRE(reply.get().size() == 4);
  }
  auto received = side.worker.async_receive_data(2, {}, use_future);
  client.async_send_data(2, {}, use_future).get();
  client.async_flush(use_future).get();
  CHECK(received.get().sender() == server.id());
  client.async_close(use_future).get();
  server.async_wait_closed(use_future).get();
  CHECK(thrown_by([&] { server.async_receive(1, use_future).get(); }).code == asio::error::eof);
}

TEST_CASE("A handler never runs inside the call that started it or inside a blocking call") {
  Loopback loop;
  Outcome sent;
  Outcome received;
  Outcome refused;
  loop.peer.async_flush([&](error_code) {
    loop.peer.async_send_data(1, {}, sent.handler());
    loop.peer.flush();
    loop.other.async_receive_data(1, {}, received.handler());
    loop.peer.async_send_data(1, halyard::ConstView{nullptr, 1}, refused.handler());
    loop.peer.flush();
    EXPECT(sent.calls + received.calls + refused.calls == 0);
  });
  loop.run();
  CHECK(sent.is({}));
  CHECK(received.is({}));
  CHECK(refused.is(Error::invalid_piece));
}

TEST_CASE("A handler runs on its own executor and keeps that from running out of work") {
  Loopback loop;
  asio::io_context elsewhere;
  const auto strand = asio::make_strand(loop.io);
  bool on_strand = false;
  Outcome far;
  loop.peer.async_send_data(
      1, {}, asio::bind_executor(strand, [&, owned = std::make_unique<int>()](error_code) {
        on_strand = strand.running_in_this_thread();
      }));
  loop.other.async_receive(1, asio::bind_executor(elsewhere, far.handler()));
  elsewhere.poll();
  CHECK_FALSE(elsewhere.stopped());
  loop.run();
  CHECK(on_strand);
  CHECK(far.calls == 0);
  elsewhere.run();
  CHECK(far.is({}));
}

TEST_CASE("The loop returns when nothing is pending although connections are open") {
  Loopback loop{settings_for(EACH_LINK)};
  for (int i = 0; i < 3; ++i) {
    loop.run();
    Outcome received;
    loop.other.async_receive(1, received.handler());
    asio::steady_timer timer{loop.io, 20ms};
    timer.async_wait([&](error_code) { loop.peer.async_send_data(1, {}, must_succeed); });
    loop.run();
    CHECK(received.is({}));
  }
}

TEST_CASE("Blocking and asynchronous sends keep the order in which they were started") {
  Loopback loop;
  const auto send_mixed = [&](error_code) {
    for (std::size_t size = 0; size < 100; ++size) {
      static const Data data(100);
      const auto piece = halyard::ConstView{data}.subview(0, size);
      if (size % 30 == 29) {
        loop.peer.send_data(1, piece);
      } else {
        loop.peer.async_send_data(1, piece, must_succeed);
      }
    }
  };
  send_mixed({});
  loop.peer.async_flush(send_mixed);
  loop.run();
  for (std::size_t i = 0; i < 200; ++i) REQUIRE(loop.other.receive(1).size() == i % 100);
}

}  // namespace
}  // namespace test
