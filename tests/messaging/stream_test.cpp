// Calls that are answered in parts.

#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <deque>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::CallStatus;
using halyard::Message;

constexpr std::size_t kParts = 300;
Data part_of(std::size_t i) { return pattern(i % 40 == 3 ? 700'000 : 37 * i, i); }

TEST_CASE("A stream's parts arrive in order and end with the callee's status") {
  enum Ending : std::uint8_t { kReplies, kFails, kDrops, kCloses };
  const int ending = GENERATE(kReplies, kFails, kDrops, kCloses);
  Pair pair{ALL_FABRICS,
            [](Child& child) {
              Message call = child.peer.receive(1);
              for (std::size_t i = 0; i < kParts; ++i) call.reply_part(part_of(i));
              if (child.argument == kReplies) call.reply("end"sv);
              if (child.argument == kFails) call.fail(CallStatus::data_loss, "torn");
              if (child.argument == kDrops) call = {};
              child.argument == kCloses ? child.peer.close() : child.peer.wait_closed();
            },
            ending};
  // The callee never fetches the request.
  const Data request(GENERATE(1, 400'000));
  CAPTURE(ending, request.size());
  error_code error;
  Message reply = pair.peer.call(1, request);
  for (std::size_t i = 0; i < kParts; ++i) {
    REQUIRE((!error && reply.has_more()));
    Data room(reply.size());
    reply.fetch(room);
    REQUIRE((room == part_of(i)));
    reply = reply.next(error);
  }
  CHECK_FALSE(reply.has_more());
  if (ending == kReplies) CHECK((!error && reply.size() == 3));
  if (ending == kFails)
    CHECK((error == CallStatus::data_loss && contains(error.message(), "torn")));
  if (ending >= kDrops) CHECK(error == Error::no_reply);
  if (reply) CHECK(thrown_by([&] { reply.next(); }).code == Error::bad_argument);
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A caller may skip a large part or drop it") {
  Pair pair{ALL_FABRICS, [](Child& child) {
              const Data large(1 << 20);
              Message call = child.peer.receive(1);
              for (int i = 0; i < 3; ++i) call.reply_part(large);
              EXPECT(thrown_by([&] { call.reply_part(large); }).code == Error::call_cancelled);
            }};
  Message part = pair.peer.call(1, {});
  for (int i = 0; i < 3; ++i) part = part.next();
  part = {};
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

/// A stream of which the callee has started far more than its caller has taken.
struct Stalled : Loopback {
  static constexpr std::size_t kStarted = 1000;

  /// With a timeout, `call` or `latest` is empty if that passed too soon.
  explicit Stalled(Fabric fabric, halyard::Timeout timeout = {}) : Loopback{settings_for(fabric)} {
    peer.async_call(1, {}, {.timeout = timeout}, [this](const error_code& /*error*/, Message part) {
      latest = std::move(part);
      has_begun = true;
    });
    error_code late;
    call = other.receive(1, {.timeout = timeout}, late);
    if (late) return;
    for (Outcome& part : parts) call.async_reply_part(data, part.handler());
    // This follows all parts that fit the window, and so does its handler.
    Outcome fence;
    other.async_send_data(2, {}, fence.handler());
    REQUIRE(run_until([&] { return has_begun && fence.calls != 0; }));
    peer.receive(2);
  }

  [[nodiscard]] std::size_t count(const error_code& error) const {
    return std::ranges::count_if(parts, [&](const Outcome& part) { return part.is(error); });
  }
  [[nodiscard]] std::size_t sent() const { return count({}); }

  Data data = Data(4096);
  std::deque<Outcome> parts{kStarted};
  Message call;
  Message latest;
  bool has_begun = false;
};

TEST_CASE("A caller that takes no parts holds up its own stream and nothing else") {
  Stalled stream{EACH_LINK};
  CHECK(stream.sent() <= (1 << 20) / 4096);
  stream.call.fail(CallStatus::aborted);

  Outcome other_call;
  stream.peer.async_call(1, {}, other_call.handler());
  stream.other.receive(1).reply({});
  CHECK(stream.run_until([&] { return other_call.is({}); }));

  error_code error;
  std::size_t taken = 0;
  for (; stream.latest.has_more(); ++taken) stream.latest = stream.latest.next(error);
  stream.run();
  CHECK((taken == Stalled::kStarted && stream.sent() == taken && error == CallStatus::aborted));
}

TEST_CASE("A callee learns at once when its caller drops a stream") {
  Stalled stream{EACH_LINK};
  Outcome cancelled;
  stream.call.async_wait_cancelled(cancelled.handler());
  stream.latest = {};
  stream.run();
  CHECK(cancelled.is({}));
  CHECK(stream.sent() + stream.count(Error::call_cancelled) == Stalled::kStarted);
  CHECK(thrown_by([&] { stream.call.reply_part({}); }).code == Error::call_cancelled);
}

TEST_CASE("Parts that a callee leaves behind end when it drops the call") {
  Stalled stream{EACH_LINK};
  const std::size_t sent = stream.sent();
  stream.call = {};
  stream.run();
  CHECK(stream.count(Error::call_cancelled) == Stalled::kStarted - sent);
  error_code error;
  std::size_t taken = 0;
  for (; !error; ++taken) stream.latest = stream.latest.next(error);
  CHECK((taken == sent && error == Error::no_reply));
}

TEST_CASE("A part that is cancelled ends its stream and leaves no gap") {
  Stalled stream{EACH_LINK};
  const std::size_t sent = stream.sent();
  CHECK(thrown_by([&] { stream.call.reply_part({}, {.timeout = 1ms}); }).code ==
        asio::error::timed_out);
  CHECK(thrown_by([&] { stream.call.reply({}); }).code);
  stream.run();
  CHECK(stream.count(Error::withdrawn) == Stalled::kStarted - sent);
  error_code error;
  while (!error) stream.latest = stream.latest.next(error);
  CHECK(error == Error::no_reply);
}

TEST_CASE("A call's timeout covers its whole stream on both sides") {
  const Fabric fabric = EACH_LINK;
  with_enough_time([&](std::chrono::milliseconds time) {
    Stalled stream{fabric, time};
    if (!stream.call || !stream.latest) return false;
    stream.run();
    CHECK((stream.call.is_cancelled() && stream.sent() < Stalled::kStarted));
    error_code error;
    while (!error) stream.latest = stream.latest.next(error);
    CHECK(error == asio::error::timed_out);
    return true;
  });
}

TEST_CASE("A cancelled wait for the next part cancels the stream") {
  Loopback loop{settings_for(EACH_LINK)};
  Message first;
  loop.peer.async_call(1, {},
                       [&](const error_code& /*error*/, Message part) { first = std::move(part); });
  Message call = loop.other.receive(1);
  call.reply_part({});
  loop.run();
  Outcome next;
  asio::cancellation_signal signal;
  first.async_next(asio::bind_cancellation_slot(signal.slot(), next.handler()));
  CHECK(thrown_by([&] { first.next(); }).code == Error::bad_argument);
  signal.emit(asio::cancellation_type::terminal);
  call.wait_cancelled();
  loop.run();
  CHECK(next.is(asio::error::operation_aborted));
  CHECK(thrown_by([&] { first.next(); }).code == Error::bad_argument);
}

TEST_CASE("A stream ends on both sides when its connection does") {
  Stalled stream{EACH_LINK};
  GENERATE(false, true) ? stream.peer.abort() : stream.other.abort();
  stream.run();
  CHECK(std::ranges::all_of(stream.parts, [](const Outcome& part) { return part.calls == 1; }));
  error_code error;
  while (!error) stream.latest = stream.latest.next(error);
  CHECK((error == Error::peer_lost || error == asio::error::operation_aborted));
}

}  // namespace
}  // namespace test
