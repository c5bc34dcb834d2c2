// Which calls and clients a server takes, and in what order.

#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/detached.hpp>
#include <deque>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::may_have_run;
using halyard::Message;

struct Serving : Side {
  Serving(Fabric fabric, const halyard::ListenOptions& options)
      : Side{settings_for(fabric)}, listener{worker.listen("127.0.0.1:0", options)} {
    peer = connect();
  }

  halyard::Endpoint connect() {
    halyard::Endpoint client = worker.connect(listener.address());
    accepted.push_back(listener.accept());
    return client;
  }

  error_code call(halyard::MessageId id, const Data& request = {}) {
    Outcome outcome;
    peer.async_call(id, request, outcome.handler());
    REQUIRE(run_until([&] { return outcome.calls != 0; }));
    return outcome.error;
  }

  halyard::Listener listener;
  std::vector<halyard::Endpoint> accepted;
};

void answer(Message call) { call.async_reply({}, must_succeed); }

TEST_CASE("A call that nobody serves is refused at once") {
  Serving server{ALL_FABRICS, {.refuses_unserved_calls = true}};
  const Data request(GENERATE(1, 400'000));
  const error_code refusal = server.call(1, request);
  CHECK((refusal == Error::not_served && !may_have_run(refusal)));
  server.worker.set_handler(1, answer);
  CHECK(!server.call(1, request));
  server.worker.clear_handler(1);
  CHECK(server.call(1, request) == Error::not_served);

  // A loop of receives serves its id also between two of them.
  error_code error;
  server.accepted[0].receive(2, {.timeout = 0s}, error);
  Outcome waiting;
  server.peer.async_call(2, request, waiting.handler());
  server.run_for(10ms);
  server.accepted[0].receive(2).reply({});
  server.run();
  CHECK((waiting.is({}) && server.accepted[0].counters().calls_refused == 2));
}

TEST_CASE("A default handler gets the ids that nothing else takes") {
  Serving server{EACH_LINK, {.refuses_unserved_calls = true}};
  std::vector<halyard::MessageId> others;
  int own = 0;
  error_code error;
  server.worker.receive(2, {.timeout = 0s}, error);
  server.worker.set_handler(1, [&](const Message& /*message*/) { ++own; });
  for (const halyard::MessageId id : {1U, 2U, 3U}) server.peer.send_data(id, {});
  server.peer.flush();
  server.worker.set_default_handler([&](Message message) {
    others.push_back(message.id());
    if (message.is_call()) answer(std::move(message));
  });
  server.peer.send_data(4, {});
  CHECK(!server.call(5));
  CHECK((own == 1 && others == std::vector<halyard::MessageId>{3, 4, 5}));
  CHECK(server.worker.receive(2).id() == 2);

  server.worker.clear_handler(1);
  CHECK((!server.call(1) && others.back() == 1));
  server.worker.set_default_handler(nullptr);
  CHECK(server.call(5) == Error::not_served);
  server.run();
}

TEST_CASE("A client's calls beyond its limit are refused and another client's are not") {
  Serving server{EACH_LINK, {.max_pending_calls = 3}};
  halyard::Endpoint second = server.connect();
  std::vector<Message> held;
  server.worker.set_handler(1, [&](Message call) { held.push_back(std::move(call)); });
  std::deque<Outcome> calls(4);
  for (int i = 0; i < 3; ++i) server.peer.async_call(1, {}, calls[i].handler());
  const error_code refusal = server.call(1);
  CHECK((refusal == Error::overloaded && !may_have_run(refusal)));
  second.async_call(1, {}, calls[3].handler());
  REQUIRE(server.run_until([&] { return held.size() == 4; }));

  held[0].reply({});
  server.worker.set_handler(2, answer);
  CHECK(!server.call(2));
  CHECK(server.worker.counters().total.pending_calls == 3);
}

TEST_CASE("By default a client that gives up on its calls cannot make a server hold ever more") {
  if (kSanitized) return;  // A million calls would take gigabytes.
  constexpr std::size_t at_once = 10'000;
  Serving server{Fabric::shared_memory, {}};
  std::deque<Message> held;
  server.worker.set_handler(1, [&](Message call) { held.push_back(std::move(call)); });
  for (std::size_t sent = at_once; sent <= halyard::limits::max_pending_sends; sent += at_once) {
    std::deque<asio::cancellation_signal> signals(at_once);
    for (auto& signal : signals)
      server.peer.async_call(1, {}, asio::bind_cancellation_slot(signal.slot(), asio::detached));
    REQUIRE(server.run_until([&] { return held.size() == sent; }));
    for (auto& signal : signals) signal.emit(asio::cancellation_type::terminal);
    REQUIRE(server.run_until([&] { return server.peer.counters().calls_failed == sent; }));
    server.io.poll();
  }
  CHECK(server.call(1) == Error::overloaded);
}

TEST_CASE("A port refuses clients beyond its limit until one leaves") {
  Serving server{EACH_LINK, {.max_clients = 2}};
  const halyard::Endpoint second = server.connect();
  const Thrown refusal = thrown_by([&] { server.connect(); });
  CHECK((refusal.code == Error::overloaded && contains(refusal.what, "max_clients")));
  CHECK(server.worker.counters().refused_clients == 1);

  Outcome waiting;
  server.worker.async_connect(server.listener.address(), {.waits_for_server = true},
                              waiting.handler());
  server.run_for(50ms);
  CHECK(waiting.calls == 0);
  server.peer.close();
  server.run();
  CHECK(waiting.is({}));
  CHECK(thrown_by([&] { std::ignore = server.worker.listen(":0", {.max_clients = 0}); }).code ==
        Error::bad_setting);
}

TEST_CASE("A flood of one client's calls does not hold up another's") {
  constexpr std::size_t flood = 5000;
  Serving server{EACH_LINK, {}};
  halyard::Endpoint polite = server.connect();
  const halyard::MessageId polite_id = GENERATE(1U, 2U);
  Outcome calls;
  for (std::size_t i = 0; i < flood; ++i)
    server.peer.async_call(1, "x"sv, {.protocol = Protocol::eager}, calls.handler());
  server.peer.flush();
  polite.async_call(polite_id, {}, calls.handler());
  polite.flush();

  std::vector<std::size_t> sizes;
  const auto note = [&](Message call) {
    sizes.push_back(call.size());
    answer(std::move(call));
  };
  for (const halyard::MessageId id : {1U, 2U}) server.worker.set_handler(id, note);
  REQUIRE(server.run_until([&] { return std::cmp_equal(calls.calls, flood + 1); }));
  CHECK(std::ranges::find(sizes, 0) - sizes.begin() <= 2);
}

TEST_CASE("Calls and messages of one id keep their order and only messages outlast their sender") {
  Serving server{EACH_LINK, {}};
  const bool leaves = GENERATE(false, true);
  Outcome calls;
  std::deque<int> numbers;
  std::vector<int> expected;
  for (int i = 0; i < 200; ++i) {
    const halyard::SendOptions options{.header = halyard::view_of(numbers.emplace_back(i))};
    i % 3 == 1 ? server.peer.async_send_data(1, {}, options, must_succeed)
               : server.peer.async_call(1, {}, options, calls.handler());
    if (i % 3 == 1 || !leaves) expected.push_back(i);
  }
  std::vector<int> handled;
  server.worker.set_handler(
      1, [&](const Message& message) { handled.push_back(message.header().as_span<int>()[0]); });
  if (leaves) server.peer.close();
  server.run_until([&] { return handled.size() >= expected.size(); });
  CHECK(handled == expected);
}

TEST_CASE("A message outlasts the large calls that its sender has left before it") {
  Serving server{EACH_LINK, {}};
  server.worker.set_handler(1, [&](const Message& /*call*/) {});
  Outcome calls;
  for (int i = 0; i < 2; ++i)
    server.peer.async_call(1, "a"sv, {.protocol = Protocol::rendezvous, .timeout = 1h},
                           calls.handler());
  server.peer.send_data(1, "last"sv);
  server.peer = {};
  server.accepted[0].wait_closed();
  CHECK(server.worker.receive(1, {.timeout = 60s}).size() == 4);
}

TEST_CASE("A reply that is not fetched counts toward the limit until the call's deadline") {
  const Fabric fabric = EACH_LINK;
  const Data large(1 << 20);
  with_enough_time([&](std::chrono::milliseconds time) {
    Message kept;
    Outcome replied;
    Serving server{fabric, {.max_pending_calls = 1}};
    server.worker.set_handler(2, answer);
    const auto deadline = std::chrono::steady_clock::now() + time;
    server.peer.async_call(
        1, {}, {.timeout = time},
        [&](const error_code& /*error*/, Message reply) { kept = std::move(reply); });
    error_code late;
    Message call = server.accepted[0].receive(1, {.timeout = time}, late);
    if (late) return false;
    call.async_reply(large, replied.handler());
    const error_code beside_it = server.call(2);
    if (std::chrono::steady_clock::now() >= deadline) return false;
    CHECK(beside_it == Error::overloaded);
    CHECK(server.run_until([&] { return replied.is(asio::error::timed_out); }));
    CHECK(!server.call(2));
    return true;
  });
}

}  // namespace
}  // namespace test
