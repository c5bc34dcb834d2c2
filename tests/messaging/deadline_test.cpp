// What a callee learns of its caller's patience, and what a caller learns of a failure.

#include <array>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <deque>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::CallStatus;
using halyard::may_have_run;
using halyard::Message;
using Clock = std::chrono::steady_clock;

TEST_CASE("A callee sees its caller's deadline") {
  Loopback loop{settings_for(EACH_LINK)};
  const Protocol protocol = GENERATE(Protocol::eager, Protocol::rendezvous);
  Outcome calls;
  const auto before = Clock::now();
  loop.peer.async_call(1, "a"sv, {.protocol = protocol, .timeout = 1h}, calls.handler());
  const auto after = Clock::now();
  loop.peer.async_call(1, "b"sv, {.protocol = protocol}, calls.handler());
  const Message timed = loop.other.receive(1);
  CHECK((timed.deadline() >= before + 1h && timed.deadline() <= after + 1h));
  CHECK((timed.time_left().duration() > 59min && timed.time_left().duration() <= 1h));
  const Message patient = loop.other.receive(1);
  CHECK((!patient.deadline() && !patient.time_left().limited()));
  CHECK((!timed.is_cancelled() && !patient.is_cancelled()));
}

TEST_CASE("A callee that waits for a cancellation learns of each way to give up") {
  enum Way : std::uint8_t { kCancels, kTimesOut, kCloses, kAborts };
  const Fabric fabric = ALL_FABRICS;
  const Way way = GENERATE(kCancels, kTimesOut, kCloses, kAborts);
  const Data request(GENERATE(1, 400'000));
  const bool fetches = GENERATE(false, true);
  CAPTURE(fabric, way, request.size(), fetches);
  if (way == kCloses && !fetches) return;  // A close waits until the request has been taken.
  with_enough_time([&](std::chrono::milliseconds time) {
    Loopback loop{settings_for(fabric)};
    Outcome called;
    asio::cancellation_signal signal;
    loop.peer.async_call(1, request, {.timeout = way == kTimesOut ? time : 1h},
                         asio::bind_cancellation_slot(signal.slot(), called.handler()));
    error_code late;
    Message call = loop.other.receive(1, {.timeout = time}, late);
    Data room(request.size());
    if (fetches && !late) call.fetch(room, late);
    Outcome cancelled;
    if (!late) call.async_wait_cancelled(cancelled.handler());
    if (way == kCancels) signal.emit(asio::cancellation_type::terminal);
    if (way == kCloses && !late) loop.peer.close();
    if (way == kAborts || late) loop.peer.abort();
    loop.run();
    if (late) return false;
    CHECK((cancelled.is({}) && call.is_cancelled()));
    CHECK((called.error && may_have_run(called.error)));
    return true;
  });
}

TEST_CASE("A wait for a cancellation ends when the call is answered or dropped") {
  Loopback loop;
  Outcome calls;
  for (const int way : {0, 1, 2}) {
    loop.peer.async_call(1, {}, calls.handler());
    Message call = loop.other.receive(1);
    Outcome wait;
    call.async_wait_cancelled(wait.handler());
    if (way == 0) call.reply({});
    if (way == 1) call.fail(CallStatus::internal);
    if (way == 2) call = {};
    loop.run();
    CHECK(wait.is(asio::error::operation_aborted));
  }
  loop.peer.send_data(1, {});
  CHECK(thrown_by([&] { loop.other.receive(1).wait_cancelled(); }).code == Error::not_a_call);
}

// The caller does not poll, and so says nothing at the deadline.
TEST_CASE("A deadline passes for a callee by itself and a call that it then drops has timed out") {
  const Fabric fabric = EACH_LINK;
  const auto call_and_compute = [](Child& child) {
    Outcome called;
    child.peer.flush();
    child.peer.async_call(1, {}, {.timeout = child.argument * 1ms}, called.handler());
    child.parent.hear();
    child.run();
    EXPECT(called.is(asio::error::timed_out));
  };
  with_enough_time([&](std::chrono::milliseconds time) {
    Pair pair{fabric, call_and_compute, static_cast<int>(time.count())};
    error_code late;
    Message call = pair.peer.receive(1, {.timeout = time}, late);
    if (late) return false;
    call.wait_cancelled();
    CHECK((call.is_cancelled() && Clock::now() >= call.deadline()));
    call = {};
    pair.child.tell();
    pair.peer.wait_closed();
    CHECK(pair.child.succeeded());
    return true;
  });
}

TEST_CASE("A callee that computes can ask whether its caller has gone") {
  Pair pair{EACH_LINK, [](Child& child) { child.peer.call(1, {}); }};
  const Message call = pair.peer.receive(1);
  CHECK_FALSE(call.is_cancelled());
  pair.child.kill();
  while (!call.is_cancelled()) std::this_thread::sleep_for(1ms);
}

// The caller does not poll, and so withdraws nothing.
TEST_CASE("A call that has expired on its way or in the queue is not delivered") {
  constexpr int count = 3000;
  Pair pair{EACH_LINK, [](Child& child) {
              std::deque<Outcome> late(count);
              for (Outcome& call : late)
                child.peer.async_call(1, {}, {.timeout = 200ms}, call.handler());
              Outcome patient;
              child.peer.async_call(1, "patient"sv, patient.handler());
              child.parent.tell();
              child.parent.hear();
              child.run();
              EXPECT(patient.is({}));
              for (const Outcome& call : late) EXPECT(call.is(asio::error::timed_out));
            }};
  const bool has_arrived = GENERATE(false, true);
  const int taker = GENERATE(0, 1, 2);
  CAPTURE(has_arrived, taker);
  has_arrived ? pair.run_until_told(pair.child) : pair.child.hear();
  std::this_thread::sleep_for(250ms);
  pair.child.tell();
  Message first;
  if (taker == 0) first = pair.peer.receive(1);
  if (taker == 1) first = pair.worker.receive(1);
  if (taker == 2) {
    pair.worker.set_handler(1, [&](Message call) {
      first = std::move(call);
      pair.worker.clear_handler(1);
    });
    pair.run();
  }
  CHECK(first.size() == 7);
  first.reply({});
  CHECK(pair.peer.counters().pending_calls == 0);
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A call's timeout also ends the fetch of its reply") {
  const Fabric fabric = EACH_LINK;
  const auto answer_and_compute = [](Child& child) {
    const Data large(1 << 20);
    Outcome replies;
    child.peer.receive(1).reply("small"sv);
    child.peer.receive(1).async_reply(large, replies.handler());
    child.peer.receive(1).async_reply(large, replies.handler());
    child.parent.hear();
  };
  with_enough_time([&](std::chrono::milliseconds time) {
    Pair pair{fabric, answer_and_compute};
    std::array<Message, 3> replies;
    for (Message& reply : replies) {
      error_code error;
      reply = pair.peer.call(1, {}, {.timeout = time}, error);
      if (error) return false;
    }
    auto& [small, late, stalled] = replies;
    pair.child.stop();
    Data room(1 << 20);
    error_code error;
    stalled.fetch(room, error);
    CHECK(error == asio::error::timed_out);
    late.fetch(room, error);
    CHECK(error == asio::error::timed_out);
    small.fetch(room, error);
    CHECK(!error);
    return true;
  });
}

TEST_CASE("A callee's failure reaches its caller with its status and text") {
  Loopback loop{settings_for(ALL_FABRICS)};
  const Data request(GENERATE(1, 400'000));
  const std::string long_text = std::string(1023, 'a') + "é and more";
  loop.worker.set_handler(1, [](Message call) { call.fail(CallStatus::not_found, "no key\n'é'"); });
  loop.worker.set_handler(2, [&](Message call) { call.fail(CallStatus{1000}, long_text); });
  std::vector<std::pair<error_code, std::string>> results;
  for (const halyard::MessageId id : {1U, 2U}) {
    loop.peer.async_call(id, request, [&](const error_code& error, const Message& reply) {
      results.emplace_back(error, reply.header().as_string());
    });
    REQUIRE(loop.run_until([&] { return results.size() == id; }));
  }
  CHECK((results[0].first == CallStatus::not_found && may_have_run(results[0].first)));
  CHECK(results[0].first.category() == halyard::call_status_category());
  CHECK(results[0].first.message() ==
        "the callee answered not_found: no key?'?"
        "?'");
  CHECK(results[0].second == "no key\n'é'");
  CHECK((results[1].first == CallStatus{1000} && results[1].first != results[0].first));
  CHECK(results[1].second == std::string(1023, 'a'));
  CHECK((loop.peer.counters().calls_failed == 2 && loop.other.counters().failures_sent == 2));
  CHECK(loop.other.counters().stored_bytes == 0);
}

TEST_CASE("Only an unanswered call can be failed and only with a positive status") {
  Loopback loop;
  Outcome called;
  loop.peer.send_data(1, {});
  loop.peer.async_call(1, {}, called.handler());
  CHECK(thrown_by([&] { loop.other.receive(1).fail(CallStatus::unknown); }).code ==
        Error::not_a_call);
  Message call = loop.other.receive(1);
  CHECK(thrown_by([&] { call.fail(CallStatus{0}); }).code == Error::bad_argument);
  call.fail(CallStatus::aborted);
  CHECK(thrown_by([&] { call.fail(CallStatus::unknown); }).code == Error::already_replied);
  CHECK(thrown_by([&] { call.reply({}); }).code == Error::already_replied);
  CHECK(thrown_by([&] { Message{}.fail(CallStatus::unknown); }).code == Error::empty_handle);
  loop.run();
  CHECK(called.is(CallStatus::aborted));
}

TEST_CASE("The same error says whether the call may have run") {
  halyard::Settings settings = settings_for(EACH_LINK);
  settings.credit_bytes = halyard::limits::min_credit_bytes;
  Loopback loop{settings};
  const bool times_out = GENERATE(false, true);
  const Data half_of_the_credit(40'000);
  Outcome sent;
  Outcome unsent;
  asio::cancellation_signal signal;
  loop.peer.async_call(1, half_of_the_credit, {.protocol = Protocol::eager},
                       asio::bind_cancellation_slot(signal.slot(), sent.handler()));
  const Message holding_the_credit = loop.other.receive(1);
  loop.peer.async_call(1, half_of_the_credit,
                       {.protocol = Protocol::eager, .timeout = times_out ? 10ms : 1h},
                       unsent.handler());
  if (!times_out) loop.other.abort();
  REQUIRE(loop.run_until([&] { return unsent.calls != 0; }));
  signal.emit(asio::cancellation_type::terminal);
  loop.run();
  const error_code expected = times_out ? error_code{asio::error::timed_out} : Error::peer_lost;
  CHECK(
      (sent.is(times_out ? asio::error::operation_aborted : expected) && may_have_run(sent.error)));
  CHECK((unsent.is(expected) && !may_have_run(unsent.error)));
  CHECK(contains(unsent.error.message(), "has not run"));
}

TEST_CASE("A call that a cancelled receive gives back is dropped if its caller has gone") {
  Loopback loop;
  Outcome called;
  Outcome received;
  asio::cancellation_signal signal;
  loop.peer.async_call(1, {}, called.handler());
  loop.other.async_receive(1, asio::bind_cancellation_slot(signal.slot(), received.handler()));
  loop.peer.close();
  signal.emit(asio::cancellation_type::terminal);
  loop.run();
  CHECK(received.is(asio::error::operation_aborted));
  CHECK(thrown_by([&] { loop.other.receive(1); }).code == asio::error::eof);
}

TEST_CASE("A call that never starts has not run") {
  Loopback loop;
  const Data header(halyard::limits::max_header_size + 1);
  const auto too_large = thrown_by([&] { loop.peer.call(1, {}, {.header = header}); }).code;
  CHECK((too_large == Error::header_too_large && !may_have_run(too_large)));
  CHECK_FALSE(may_have_run(thrown_by([] { halyard::Endpoint{}.call(1, {}); }).code));
  loop.peer.close();
  const auto closed = thrown_by([&] { loop.peer.call(1, {}); }).code;
  CHECK((closed == Error::endpoint_closed && !may_have_run(closed)));
  CHECK(may_have_run({}));
}

}  // namespace
}  // namespace test
