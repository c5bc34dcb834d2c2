// Completed sends arrive however long their receiver computes, and a close does not wait for ever.
#include <optional>
#include <thread>

#include "support/catch.hpp"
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
  const Fabric fabric = BOTH_FABRICS;
  const bool ends_worker = GENERATE(true, false);
  CAPTURE(fabric, ends_worker);
  std::optional<Side> side{impatient(fabric)};
  auto listener = side->worker.listen("127.0.0.1:0");
  Client child{fabric, listener.address(), [](Child& me) {
                 me.peer.send_data(2, {});
                 const int sent = std::stoi(me.parent.hear());
                 std::this_thread::sleep_for(2500ms);
                 expect_all(me.peer, sent);
               }};
  side->peer = listener.accept();
  side->peer.receive(2);
  child.tell(std::to_string(fill(side->peer, 10'000)));
  if (ends_worker) {
    side.reset();
  } else {
    side->peer = {};
    side->run_for(3s);
  }
  CHECK(child.succeeded());
}

TEST_CASE("A sender exits once its receiver's kernel has all and that may write before it reads") {
  const Fabric fabric = BOTH_FABRICS;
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
  Side receiver{settings_for(Fabric::tcp)};
  std::optional<Side> sender{settings_for(Fabric::tcp)};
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
