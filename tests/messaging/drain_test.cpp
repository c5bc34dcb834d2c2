// A server that ends in good order, and clients that find its successor.

#include <fcntl.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <fstream>
#include <map>
#include <thread>

#include "core/file_descriptor.hpp"
#include "support/catch.hpp"
#include "support/side.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

using halyard::may_have_run;
using halyard::Message;

TEST_CASE("A drain finishes the calls that run and takes nothing new") {
  Loopback loop{settings_for(ALL_FABRICS)};
  const std::string address = loop.listener.address();
  const Data large = pattern(500'000);
  Message reply;
  loop.peer.async_call(1, large,
                       [&](const error_code& /*error*/, Message it) { reply = std::move(it); });
  Message running = loop.other.receive(1);
  Outcome unserved;
  loop.peer.async_call(2, {}, unserved.handler());
  loop.run_for(10ms);

  Outcome drained;
  Outcome closed;
  Outcome receive;
  loop.other.async_wait_closed(closed.handler());
  loop.worker.async_receive(3, receive.handler());
  loop.worker.set_handler(4, [](const Message& /*message*/) {});
  loop.worker.async_drain(1h, drained.handler());
  // The first crosses the news of the drain, and the second does not leave.
  for (int i = 0; i < 2; ++i) {
    const error_code refusal = thrown_by([&] { loop.peer.call(4, large); }).code;
    CHECK((refusal == Error::draining && !may_have_run(refusal)));
  }
  CHECK(thrown_by([&] { loop.worker.connect(address); }).code == asio::error::connection_refused);

  Data room(large.size());
  running.fetch(room);
  running.async_reply(large, must_succeed);
  REQUIRE(loop.run_until([&] { return bool{reply}; }));
  CHECK((drained.calls == 0 && unserved.is(Error::draining) && !may_have_run(unserved.error)));
  reply.fetch(room = Data(large.size()));
  loop.run();
  CHECK((room == large && drained.is({}) && closed.is({}) && receive.is(Error::draining)));
  CHECK_NOTHROW(loop.peer.wait_closed());
  CHECK(thrown_by([&] { loop.worker.receive(3); }).code == Error::draining);

  loop.listener = loop.worker.listen(address);
  loop.worker.connect(address).send_data(3, {});
  CHECK(loop.worker.receive(3).id() == 3);
}

TEST_CASE("A drain whose time is up closes the connections that are still busy") {
  Loopback loop{settings_for(EACH_LINK)};
  Outcome called;
  loop.peer.async_call(1, {}, called.handler());
  const Message running = loop.other.receive(1);
  Outcome queued;
  loop.peer.async_call(1, {}, queued.handler());
  loop.peer.flush();
  const Thrown late = thrown_by([&] { loop.worker.drain(20ms); });
  CHECK((late.code == asio::error::timed_out && contains(late.what, "unanswered: 2")));
  loop.run();
  CHECK((running.is_cancelled() && called.is(Error::no_reply) && may_have_run(called.error)));
  CHECK((queued.is(Error::peer_closed) && !may_have_run(queued.error)));
}

TEST_CASE("After a drain no call waits for the worker although its client's link was full") {
  constexpr int count = 300;
  Pair pair{EACH_LINK, [](Child& child) {
              Outcome calls;
              for (int i = 0; i < count; ++i) child.peer.async_call(1, {}, calls.handler());
              child.peer.flush();
              child.parent.tell();
              child.parent.hear();
              child.run();
              EXPECT(calls.calls == count);
            }};
  pair.run_until_told(pair.child);
  const Data reply(200'000);
  Outcome replies;
  for (int i = 0; i < count; ++i)
    pair.peer.receive(1).async_reply(reply, {.protocol = Protocol::eager}, replies.handler());
  CHECK(thrown_by([&] { pair.worker.drain(20ms); }).code == asio::error::timed_out);
  pair.child.tell();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A listener that starts during a drain keeps the worker in service") {
  Loopback loop;
  Outcome others;
  loop.peer.async_call(1, {}, others.handler());
  Message running = loop.other.receive(1);
  loop.worker.async_drain(must_succeed);
  const halyard::Listener next = loop.worker.listen("127.0.0.1:0");
  running.reply({});
  loop.run();
  CHECK(thrown_by([&] { loop.worker.receive(1, {.timeout = 1ms}); }).code ==
        asio::error::timed_out);
}

TEST_CASE("A drain waits for no idle client and that one's next call has not run") {
  std::optional<Pair> pair{std::in_place, EACH_LINK, [](Child& child) {
                             child.peer.call(1, {});
                             child.parent.tell();
                             child.parent.hear();
                             const error_code error =
                                 thrown_by([&] { child.peer.call(1, {}); }).code;
                             EXPECT(error && !may_have_run(error));
                           }};
  pair->peer.receive(1).reply({});
  pair->run_until_told(pair->child);
  pair->worker.drain();
  pair->peer = {};
  {
    const halyard::Worker gone = std::move(pair->worker);
  }
  pair->child.tell();
  CHECK(pair->child.succeeded());
}

TEST_CASE("A drain ends with its worker") {
  Loopback loop;
  Outcome called;
  Outcome drained;
  loop.peer.async_call(1, {}, called.handler());
  const Message running = loop.other.receive(1);
  loop.worker.async_drain(drained.handler());
  {
    const halyard::Worker gone = std::move(loop.worker);
  }
  loop.run();
  CHECK(drained.is(asio::error::operation_aborted));
}

std::string free_address(Side& side) { return side.worker.listen("127.0.0.1:0").address(); }

TEST_CASE("A connect can wait for a server that is not up yet") {
  Side side{settings_for(EACH_LINK)};
  const std::string address = free_address(side);
  with_enough_time([&](std::chrono::milliseconds time) {
    const Thrown absent = thrown_by(
        [&] { side.worker.connect(address, {.timeout = time, .waits_for_server = true}); });
    CHECK(absent.code == asio::error::timed_out);
    return contains(absent.what, "refused");
  });
  CHECK(thrown_by([&] { side.worker.connect("no address", {.waits_for_server = true}); }).code ==
        Error::bad_address);

  Outcome connected;
  side.worker.async_connect(address, {.timeout = 1h, .waits_for_server = true},
                            connected.handler());
  side.run_for(100ms);
  CHECK(connected.calls == 0);
  const halyard::Listener listener = side.worker.listen(address);
  side.run();
  CHECK(connected.is({}));
}

TEST_CASE("A client says why it gets no server and that its call has not run") {
  Side side{{}};
  const std::string address = free_address(side);
  halyard::Client client{side.worker, address, {.timeout = 50ms}};
  with_enough_time([&](std::chrono::milliseconds time) {
    return contains(thrown_by([&] { client.connect({.timeout = time}); }).what, "refused");
  });
  for (const halyard::Timeout timeout : {halyard::Timeout{}, halyard::Timeout{120ms}}) {
    const Thrown absent = thrown_by([&] { client.call(1, {}, {.timeout = timeout}); });
    CHECK((absent.code == asio::error::timed_out && !may_have_run(absent.code)));
    CHECK((contains(absent.code.message(), address) && contains(absent.what, "refused")));
  }
  Outcome dropped;
  client.async_call(1, {}, {.timeout = 1h}, dropped.handler());
  client = {};
  side.run();
  CHECK((dropped.is(asio::error::operation_aborted) && !may_have_run(dropped.error)));

  const auto listener = side.worker.listen(address, {.keys = {{"other", halyard::Key::open()}}});
  client = {side.worker, address};
  CHECK(thrown_by([&] { client.call(1, {}, {.timeout = 1h}); }).code == Error::wrong_key);
  {
    const halyard::Worker gone = std::move(side.worker);
  }
  CHECK(thrown_by([&] { client.connect(); }).code == Error::worker_closed);
}

TEST_CASE("A client repeats the calls that a closing connection returns unseen") {
  Side side{settings_for(EACH_LINK)};
  halyard::Listener listener = side.worker.listen("127.0.0.1:0");
  halyard::Client client{side.worker, listener.address()};
  client.connect();
  halyard::Endpoint first = listener.accept();
  // The close waits for this send, which nobody receives.
  const Data large(1 << 20);
  first.async_send_data(2, large, [](const error_code& /*error*/) {});
  first.async_close([](const error_code& /*error*/) {});
  side.worker.set_handler(1, [](Message call) { call.reply({}); });
  Outcome called;
  client.async_call(1, large, called.handler());
  REQUIRE(side.run_until([&] { return called.calls != 0; }));
  CHECK(called.is({}));
}

TEST_CASE("A client connects although each call's timeout is shorter than a handshake") {
  Side side{settings_for(EACH_LINK)};
  const auto listener = side.worker.listen("127.0.0.1:0", {.keeps_clients = true});
  halyard::Client client{side.worker, listener.address()};
  CHECK(side.run_until([&] {
    error_code error;
    client.call(1, {}, {.timeout = 0s}, error);
    return side.worker.counters().total.calls_made != 0;
  }));
}

TEST_CASE("Only the time without a server counts against a client's patience") {
  with_enough_time([](std::chrono::milliseconds patience) {
    Outcome called;
    Side side{{}};
    Side first{{}};
    const halyard::ProgressThread serving{first.worker};
    halyard::Listener listener = first.worker.listen("127.0.0.1:0", {.keeps_clients = true});
    const std::string address = listener.address();
    halyard::Client client{side.worker, address, {.timeout = patience}};
    client.async_call(1, {}, called.handler());
    side.run_until(
        [&] { return called.calls + first.worker.counters().total.calls_received != 0; });
    side.run_for(patience);
    first.worker.drain();
    listener = side.worker.listen(address, {.keeps_clients = true});
    side.worker.set_handler(1, [](Message call) { call.reply({}); });
    REQUIRE(side.run_until([&] { return called.calls != 0; }));
    return called.is({});
  });
}

Task serve_one(Message call, int journal) {
  std::string request(call.size(), '\0');
  co_await call.async_fetch(request, asio::use_awaitable);
  const std::string line = request.substr(0, request.find(' ')) + '\n';
  EXPECT(::write(journal, line.data(), line.size()) == std::ssize(line));
  asio::steady_timer work{co_await asio::this_coro::executor, 1ms};
  co_await work.async_wait(asio::use_awaitable);
  co_await call.async_reply(request, asio::use_awaitable);
}

// Notes each call that it runs in a file, and drains when it is told to.
void journalling_server(const Line& parent, const Arguments& arguments) {
  Side side{settings_for(static_cast<Fabric>(std::stoi(arguments[0])))};
  const halyard::FileDescriptor journal{
      ::open(arguments[2].c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600), "open"};
  side.worker.set_handler(1, [&](Message call) {
    asio::co_spawn(side.io, serve_one(std::move(call), journal.number()), [](const auto&) {});
  });
  const halyard::Listener listener = side.worker.listen(arguments[1], {.keeps_clients = true});
  side.run_until_told(parent);
  side.worker.async_drain(100s, must_succeed);
  side.run();
}

/// Keeps calls of several clients in flight.
struct Load : Side {
  explicit Load(Fabric fabric) : Side{settings_for(fabric)}, address{free_address(*this)} {
    for (int i = 0; i < 3; ++i) {
      const halyard::Client client{worker, address};
      for (int j = 0; j < 4; ++j) {
        asio::co_spawn(io, keep_calling(client), [](const std::exception_ptr& error) {
          if (error) std::rethrow_exception(error);
        });
      }
    }
  }

  Task keep_calling(halyard::Client client) {
    while (!is_over) {
      const std::size_t number = results.size();
      results.emplace_back();
      const std::string request =
          std::to_string(number) + std::string(number % 16 == 0 ? 300'000 : 1, ' ');
      std::string echo(request.size(), '\0');
      try {
        Message reply =
            co_await client.async_call(1, request, {.timeout = 100s}, asio::use_awaitable);
        co_await reply.async_fetch(echo, asio::use_awaitable);
        EXPECT(echo == request);
      } catch (const halyard::system_error& error) {
        results[number] = error.code();
      }
    }
  }

  void make_more_calls() {
    for (const std::size_t enough = results.size() + 200; results.size() < enough;) run_for(2ms);
  }

  std::string address;
  bool is_over = false;
  std::vector<error_code> results;
};

TEST_CASE("A server that restarts under load loses no call and runs none twice") {
  const Fabric fabric = EACH_LINK;
  const bool is_killed = GENERATE(false, true);
  CAPTURE(fabric, is_killed);
  const TemporaryFolder folder;
  const std::string journal = folder.path() + "/journal";
  Load load{fabric};
  for (int restarts = 4; restarts >= 0; --restarts) {
    Process server{journalling_server,
                   {std::to_string(static_cast<int>(fabric)), load.address, journal}};
    load.make_more_calls();
    load.is_over = restarts == 0;
    if (load.is_over) load.run();
    if (is_killed) continue;
    server.tell();
    // Its end makes the line readable.
    while (!server.has_word()) load.run_for(2ms);
    CHECK(server.succeeded());
  }

  std::map<std::size_t, int> runs;
  std::ifstream lines{journal};
  for (std::size_t number = 0; lines >> number;) ++runs[number];
  for (std::size_t number = 0; const error_code& result : load.results) {
    CAPTURE(number, result.message());
    // Only a kill can leave a call's fate unknown.
    REQUIRE((result ? is_killed && may_have_run(result) && runs[number] <= 1 : runs[number] == 1));
    ++number;
  }
}

TEST_CASE("A client's first call after a pause survives a server that was killed meanwhile") {
  const Fabric fabric = EACH_LINK;
  const TemporaryFolder folder;
  Side side{settings_for(fabric)};
  const std::string address = free_address(side);
  halyard::Client client{side.worker, address};
  for (int i = 0; i < 2; ++i) {
    const Process server{
        journalling_server,
        {std::to_string(static_cast<int>(fabric)), address, folder.path() + "/journal"}};
    std::this_thread::sleep_for(2ms);
    CHECK(client.call(1, "1"sv, {.timeout = 100s}).size() == 1);
    CHECK(client.connect().transport() == transport_of(fabric));
  }
}

}  // namespace
}  // namespace test
