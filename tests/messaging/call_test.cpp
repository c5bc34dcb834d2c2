#include <algorithm>
#include <deque>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::Message;

constexpr std::size_t kCalls = 500;
std::size_t request_size(std::size_t i) { return i % 50 == 0 ? 300'000 : i; }
std::size_t reply_size(std::size_t i) { return i % 60 == 1 ? 400'000 : 2 * i; }

// Holds all calls, and answers the last one first.
void answer_backwards(Child& child) {
  std::vector<Message> calls;
  for (std::size_t i = 0; i < kCalls; ++i) {
    Message& call = calls.emplace_back(child.peer.receive(1));
    Data request(call.size());
    call.fetch(request);
    EXPECT(call.is_call() && request == pattern(request_size(i), i));
  }
  for (std::size_t i = kCalls; i-- > 0;) {
    calls[i].reply(pattern(reply_size(i), i), {.header = halyard::view_of(i)});
  }
  child.peer.wait_closed();
}

TEST_CASE("Many calls in flight each get their own reply") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, answer_backwards};
  std::deque<Data> requests;
  std::vector<Data> replies(kCalls);
  for (std::size_t i = 0; i < kCalls; ++i) {
    const Data& request = requests.emplace_back(pattern(request_size(i), i));
    pair.peer.async_call(1, request, [&replies, i](const error_code& error, Message reply) {
      EXPECT(!error && reply.header().as_span<std::size_t>()[0] == i);
      replies[i].resize(reply.size());
      reply.async_fetch(replies[i], must_succeed);
    });
  }
  pair.run();
  for (std::size_t i = 0; i < kCalls; ++i) REQUIRE((replies[i] == pattern(reply_size(i), i)));
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A dropped message tells its sender") {
  Pair pair{EACH_LINK, [](Child& child) {
              for (int i = 0; i < 3; ++i) child.peer.receive(1);
              child.peer.receive_data(1, {});
              receive_any_size(child.peer, 1);
              child.peer.receive(1).reply("unread"sv);
              child.peer.wait_closed();
            }};
  const halyard::SendOptions rendezvous{.protocol = Protocol::rendezvous};
  auto& peer = pair.peer;
  CHECK(thrown_by([&] { peer.send_data(1, "a"sv, rendezvous); }).code == Error::rejected);
  CHECK(thrown_by([&] { peer.call(1, "a"sv, rendezvous); }).code == Error::rejected);
  CHECK(thrown_by([&] { peer.call(1, "a"sv); }).code == Error::no_reply);
  CHECK(thrown_by([&] { peer.call(1, {}); }).code == Error::no_reply);
  CHECK(thrown_by([&] { peer.call(1, "a"sv, rendezvous); }).code == Error::no_reply);
  CHECK(peer.call(1, "a"sv, rendezvous).size() == 6);
  peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("An eager message shows its payload with no fetch and can be answered with it") {
  Loopback loop{settings_for(EACH_LINK)};
  loop.peer.async_call(1, {"ab"sv, "cde"sv}, [](const error_code& error, const Message& reply) {
    EXPECT(!error && reply.payload().value_or(""sv).as_string() == "abcde");
  });
  loop.peer.async_send_data(1, "a"sv, {.protocol = Protocol::rendezvous}, [](const error_code&) {});
  Message call = loop.other.receive(1);
  call.reply(call.payload().value_or(""sv));
  CHECK((!loop.other.receive(1).payload() && !Message{}.payload()));
  loop.run();
}

TEST_CASE("Only a call takes a reply and only one") {
  Loopback loop{settings_for(EACH_LINK)};
  Outcome call;
  loop.peer.send_data(1, {});
  loop.peer.async_call(1, {}, call.handler());
  CHECK(thrown_by([&] { loop.other.receive(1).reply({}); }).code == Error::not_a_call);

  Message message = loop.other.receive(1);
  const Data header(halyard::limits::max_header_size + 1);
  CHECK(thrown_by([&] { message.reply({}, {.header = header}); }).code == Error::header_too_large);
  message.reply({});
  CHECK(thrown_by([&] { message.reply({}); }).code == Error::already_replied);
  loop.run();
  CHECK(call.is({}));
}

TEST_CASE("A handler gets earlier and later messages in order until it is cleared") {
  Pair pair{EACH_LINK, [](Child& child) {
              for (int i = 0; i < 100; ++i) {
                child.peer.send_data(1, halyard::view_of(i));
                if (i == 9) child.peer.send_data(2, {});
              }
              child.peer.close();
            }};
  pair.peer.receive(2);
  int expected = 0;
  pair.worker.set_handler(1, [&](Message message) {
    int number = -1;
    message.fetch(halyard::view_of(number));
    EXPECT(number == expected && message.endpoint().id() == pair.peer.id());
    if (++expected == 50) pair.worker.clear_handler(1);
  });
  CHECK(expected == 0);
  pair.run();
  CHECK(expected == 50);

  for (int number = -1; expected < 100; ++expected) {
    pair.peer.receive_data(1, halyard::view_of(number));
    REQUIRE(number == expected);
  }
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A receive that names the peer goes before one from any and that before a handler") {
  Loopback loop;
  std::string order(3, ' ');
  loop.worker.set_handler(1, [&](Message message) {
    message.fetch(halyard::view_of(order[2]));
    loop.worker.clear_handler(1);
  });
  loop.worker.async_receive_data(1, halyard::view_of(order[1]), must_succeed);
  loop.other.async_receive_data(1, halyard::view_of(order[0]), must_succeed);
  for (const auto letter : {"a"sv, "b"sv, "c"sv}) loop.peer.send_data(1, letter);
  loop.run();
  CHECK(order == "abc");
}

}  // namespace
}  // namespace test
