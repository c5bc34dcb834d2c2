// Completed sends arrive however long their receiver computes, and a close does not wait for ever.

#include <optional>
#include <thread>

#include "support/catch.hpp"
#include "support/proxy.hpp"
#include "support/side.hpp"

namespace test {
namespace {

constexpr std::size_t kSize = 8000;

halyard::Settings impatient(Fabric fabric) {
  halyard::Settings settings = settings_for(fabric);
  settings.peer_timeout = 2s;
  return settings;
}

/// Sends until the link is full, and returns how many sends completed.
int fill(halyard::Endpoint& peer, int most) {
  int sent = 0;
  for (error_code error; sent < most; ++sent) {
    peer.send_data(1, pattern(kSize, static_cast<std::size_t>(sent)), {.timeout = 100ms}, error);
    if (error) break;
  }
  return sent;
}

void expect_all(halyard::Endpoint& peer, int sent) {
  for (int i = 0; i < sent; ++i)
    EXPECT(receive_any_size(peer, 1) == pattern(kSize, static_cast<std::size_t>(i)));
}

TEST_CASE("Completed sends reach a receiver that computes for longer than the peer timeout") {
  const Fabric fabric = EACH_LINK;
  const bool ends_worker = GENERATE(true, false);
  CAPTURE(fabric, ends_worker);
  std::optional<Side> side{impatient(fabric)};
  auto listener = side->worker.listen("127.0.0.1:0");
  Client child{fabric, listener.address(), [](Child& me) {
                 me.peer.send_data(2, {});
                 const int sent = std::stoi(me.parent.hear());
                 std::this_thread::sleep_for(2500ms);
                 expect_all(me.peer, sent);
                 me.parent.tell();
               }};
  side->peer = listener.accept();
  side->peer.receive(2);
  child.tell(std::to_string(fill(side->peer, 10'000)));
  if (ends_worker) {
    side.reset();
  } else {
    side->peer = {};
    side->run_until_told(child);
  }
  CHECK(child.succeeded());
}

TEST_CASE("A sender exits once its receiver's kernel has all and that may write before it reads") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              child.parent.hear();
              EXPECT(fill(child.peer, 4) == 4);
            }};
  pair.child.tell();
  REQUIRE(pair.child.succeeded());
  error_code ignored;
  for (int i = 0; i < 3; ++i) pair.peer.async_send_data(2, {}, [](const error_code& /*error*/) {});
  CHECK_NOTHROW(expect_all(pair.peer, 4));
  pair.peer.receive(1, ignored);
  CHECK(ignored == asio::error::eof);
}

TEST_CASE("A worker's end delivers to another worker that only the same thread polls") {
  const Fabric fabric = GENERATE(Fabric::tcp, Fabric::tcp_by_ucx);
  Side receiver{settings_for(fabric)};
  std::optional<Side> sender{settings_for(fabric)};
  auto listener = receiver.worker.listen("127.0.0.1:0");
  {
    const halyard::ProgressThread progress{receiver.worker};
    sender->peer = sender->worker.connect(listener.address());
    receiver.peer = listener.accept();
  }
  const int sent = fill(sender->peer, 10'000);
  sender.reset();
  CHECK_NOTHROW(expect_all(receiver.peer, sent));
}

TEST_CASE("Completed sends get through a proxy to a peer that computes, and then answers each") {
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0");
  const Proxy proxy{listener.port()};
  Client child{Fabric::tcp, proxy.address(), [](Child& me) {
                 for (int i = 0; i < 300; ++i) me.peer.send_data(1, Data(8000));
                 me.parent.tell();
               }};
  auto peer = listener.accept({.timeout = 60s});
  child.hear();
  std::this_thread::sleep_for(1500ms);  // Longer than a worker's end lingers.
  error_code ignored;
  for (int i = 0; i < 300; ++i) {
    REQUIRE(peer.receive(1).size() == 8000);
    peer.send_data(2, {}, ignored);
  }
  CHECK(child.succeeded());
}

TEST_CASE("A receive does not time out while its message waits behind a busy peer's") {
  Pair pair{EACH_LINK, [](Child& child) {
              const auto busy = child.worker.connect(child.peer.peer_address());
              auto quiet = std::exchange(child.peer, busy);
              for (int round = 0; round < 10; ++round) {
                for (int i = 0; i < 50; ++i) child.peer.receive(1).reply({});
                child.parent.hear();
                quiet.send_data(2, {});
                child.parent.tell();
              }
              child.parent.hear();
            }};
  auto busy = pair.listener.accept({.timeout = 60s});
  for (int round = 0; round < 10; ++round) {
    Outcome received;
    for (int i = 0; i < 49; ++i) busy.call(1, {});
    busy.async_call(1, {}, [&](const error_code& /*error*/, const halyard::Message& /*reply*/) {
      pair.peer.async_receive_data(2, {}, {.timeout = 1ms}, received.handler());
      pair.child.tell();
      pair.child.hear();
      std::this_thread::sleep_for(5ms);
    });
    pair.run();
    CHECK(received.is({}));
  }
  pair.child.tell();
}

TEST_CASE("A close gives up on a peer that runs and takes nothing but not on one that computes") {
  const bool computes = GENERATE(false, true);
  Side side{impatient(Fabric::shared_memory)};
  auto listener = side.worker.listen("127.0.0.1:0");
  Client child{Fabric::shared_memory, listener.address(),
               [](Child& me) {
                 me.parent.hear();
                 if (me.argument != 0) {
                   std::this_thread::sleep_for(3500ms);
                   receive_any_size(me.peer, 1);
                 }
                 me.peer.wait_closed();
                 me.peer.receive(2);
               },
               computes ? 1 : 0};
  side.peer = listener.accept();
  const Data large(1 << 20);
  Outcome send;
  side.peer.async_send_data(1, large, send.handler());
  side.peer.send_data(2, {});
  child.tell();
  error_code error;
  side.peer.close(error);
  side.run();
  const error_code expected = computes ? error_code{} : asio::error::timed_out;
  CHECK(error == expected);
  CHECK(send.is(expected));
  CHECK(child.succeeded());
}

}  // namespace
}  // namespace test
