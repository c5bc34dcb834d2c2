// Listeners under churn, and with clients that are not what they should be.

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "support/catch.hpp"
#include "support/log_capture.hpp"
#include "support/proxy.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using asio::ip::tcp;

std::string address_of(const tcp::socket& socket) {
  return "127.0.0.1:" + std::to_string(socket.local_endpoint().port());
}

/// A listener that is not Halyard's, and what a real client says to it and makes of its answer.
struct Impostor {
  Impostor(Side& side, std::optional<std::string> answer) {
    tcp::acceptor acceptor{side.io, {asio::ip::address_v4::loopback(), 0}};
    side.worker.async_connect(":" + std::to_string(acceptor.local_endpoint().port()),
                              client.handler());
    // A client that was slow dials again, and must get the same answer.
    acceptor.non_blocking(true);
    while (client.calls == 0) {
      side.run_for(1ms);
      error_code nobody;
      tcp::socket socket = acceptor.accept(nobody);
      if (nobody) continue;
      while (socket.available() == 0 && client.calls == 0) side.run_for(1ms);
      hello.resize(socket.available());
      asio::read(socket, asio::buffer(hello));
      if (answer) asio::write(socket, asio::buffer(*answer));
    }
  }

  std::string hello;
  Outcome client;
};

void expect_served(Side& side, halyard::Listener& listener) {
  auto client = side.worker.connect(listener.address(), {.timeout = 30s});
  client.send_data(1, "real"sv);
  EXPECT(listener.accept().receive(1).size() == 4);
}

std::string with_version_one(std::string greeting) {
  greeting[8] = 1;
  return greeting;
}

TEST_CASE("Bad handshakes are each dropped with a reason while real clients are served") {
  Side side{settings_for(EACH_LINK)};
  const auto new_hello = [&] { return Impostor{side, std::nullopt}.hello; };
  const std::string hello = new_hello();
  std::string damaged = new_hello();
  damaged.back() ^= 1;
  const std::array<std::pair<std::string, std::string>, 7> cases{{
      {"GET / HTTP/1.1\r\n\r\n", "not Halyard's protocol"},
      {damaged, "the same key"},
      {new_hello() + hello, "the same key"},
      {with_version_one(hello), "another version"},
      {"", "did not finish"},
      {hello.substr(0, hello.size() / 2), "did not finish"},
      {hello, "did not finish"},
  }};

  LogCapture log{halyard::LogLevel::warn};
  auto listener = side.worker.listen("127.0.0.1:0", {.handshake_timeout = 3s});
  std::vector<tcp::socket> sockets;
  for (const auto& [bytes, reason] : cases) {
    sockets.push_back(connect_raw(side, listener.port(), bytes));
    expect_served(side, listener);
  }
  for (std::size_t i = 0; i < cases.size(); ++i) {
    run_until_hung_up(side, sockets[i]);
    const std::string text = log.text();
    CAPTURE(i, text);
    const std::size_t line = text.find("dropped " + address_of(sockets[i]));
    REQUIRE(line != std::string::npos);
    CHECK(contains(text.substr(line, text.find('\n', line) - line), cases.at(i).second));
  }
  CHECK(thrown_by([&] { listener.accept({.timeout = 0s}); }).code == asio::error::timed_out);
}

TEST_CASE("A client names what is wrong with a listener that is not its own kind") {
  Side side{{}};
  const Impostor mute{side, std::nullopt};
  CHECK(mute.client.is(Error::peer_lost));
  CHECK(Impostor{side, "SSH-2.0-OpenSSH\r\n"}.client.is(Error::protocol_violation));
  CHECK(Impostor{side, mute.hello}.client.is(Error::wrong_key));
  CHECK(Impostor{side, with_version_one(mute.hello)}.client.is(Error::version_mismatch));
}

TEST_CASE("Stalled handshakes stay within their bound and make way for a real client") {
  Side side{settings_for(EACH_LINK)};
  const bool say_hello = GENERATE(false, true);

  auto listener = side.worker.listen("127.0.0.1:0", {.max_handshakes = 4, .handshake_timeout = {}});
  std::vector<tcp::socket> stalled;
  while (stalled.size() < (say_hello ? 7 : 40)) {
    stalled.push_back(
        connect_raw(side, listener.port(), say_hello ? Impostor{side, std::nullopt}.hello : ""));
  }
  const std::size_t before = open_descriptors();
  const auto welcomed = [&] {
    return std::ranges::count_if(stalled, [](const auto& one) { return one.available() != 0; });
  };
  do {
    side.run_for(50ms);
  } while (say_hello && welcomed() < 4);
  CHECK((say_hello ? welcomed() == 4 : open_descriptors() <= before + 4));
  CHECK_NOTHROW(expect_served(side, listener));
  run_until_hung_up(side, stalled.front());
}

TEST_CASE("A real client that is too busy to keep its place dials again") {
  Side server{{}};
  Side client{{}};
  auto listener = server.worker.listen("127.0.0.1:0", {.max_handshakes = 1});
  std::array<Outcome, 3> connects;
  for (Outcome& one : connects) client.worker.async_connect(listener.address(), one.handler());
  server.run_for(400ms);
  while (std::ranges::count(connects, 0, &Outcome::calls) != 0) {
    server.run_for(1ms);
    client.run_for(1ms);
  }
  for (const Outcome& one : connects) CHECK(one.is({}));
}

void accept_with_few_descriptors(const Line& parent, const Arguments& arguments) {
  Side side{settings_for(static_cast<Fabric>(std::stoi(arguments[0])))};
  auto listener = side.worker.listen("127.0.0.1:0");
  rlimit limit{};
  EXPECT(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
  for (;;) {
    parent.tell(listener.address());
    const rlimit lower{.rlim_cur = std::stoul(side.run_until_told(parent)),
                       .rlim_max = limit.rlim_max};
    EXPECT(::setrlimit(RLIMIT_NOFILE, &lower) == 0);
  }
}

TEST_CASE("A listener that is short of descriptors turns clients away and recovers") {
  const Fabric fabric = EACH_LINK;
  Side side{settings_for(fabric)};
  const Process server{accept_with_few_descriptors, {std::to_string(static_cast<int>(fabric))}};
  const std::string address = server.hear();
  int denials = 0;
  // UBSan needs a pipe of its own for each check of a type.
  for (int limit = kSanitized ? 24 : 14;; ++limit) {
    CAPTURE(limit);
    server.tell(std::to_string(limit));
    server.hear();
    const Thrown thrown = thrown_by([&] { side.worker.connect(address, {.timeout = 500ms}); });
    if (!thrown.code) break;
    REQUIRE((thrown.code == asio::error::timed_out || contains(thrown.what, "ulimit -n")));
    denials += thrown.code == Error::connection_denied ? 1 : 0;
  }
  // UCX needs many descriptors. The socket link's one is missed only if a client comes just then.
  CHECK((denials > 0 || fabric != Fabric::tcp_by_ucx));
}

TEST_CASE("A flood of silent connections takes few descriptors, and holds up no client") {
  Side side{settings_for(EACH_LINK)};
  auto listener = side.worker.listen("127.0.0.1:0", {.max_handshakes = 2, .handshake_timeout = {}});
  auto client = side.worker.connect(listener.address());
  auto served = listener.accept();
  std::vector<tcp::socket> strangers;
  while (strangers.size() < 800) strangers.push_back(connect_raw(side, listener.port(), "HALY"));
  const std::size_t before = open_descriptors();
  // If each stranger got its own time to speak, the listener would need 40 s for them.
  side.worker.connect(listener.address(), {.timeout = 20s}).close();
  client.send_data(1, "still"sv);
  CHECK(served.receive(1).size() == 5);
  CHECK(open_descriptors() < before + 32);
}

TEST_CASE("Replays of a client's first bytes take no place from real clients") {
  Side side{{}};
  const std::string hello = Impostor{side, std::nullopt}.hello;
  int refusals = 0;
  auto listener = side.worker.listen(
      "127.0.0.1:0",
      {.max_handshakes = 2, .on_refusal = [&](std::string_view, const error_code& error) {
         refusals += error == Error::wrong_key ? 1 : 0;
       }});
  std::vector<tcp::socket> replays;
  while (replays.size() < 20) replays.push_back(connect_raw(side, listener.port(), hello));
  expect_served(side, listener);
  CHECK(refusals == 19);
}

void connect_all_at_once(Child& child) {
  rlimit limit{};
  EXPECT(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit.rlim_cur = limit.rlim_max;
  EXPECT(::setrlimit(RLIMIT_NOFILE, &limit) == 0);
  // Each takes two descriptors for a moment.
  const auto count = std::min<rlim_t>(kSanitized ? 500 : 3000, limit.rlim_max / 3);
  for (rlim_t i = 0; i < count; ++i)
    child.worker.async_connect(child.peer.peer_address(), {.timeout = 120s}, must_succeed);
  child.run();
  child.parent.tell();
}

TEST_CASE("A burst of thousands of connects from one process all succeed") {
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0", {.keeps_clients = true});
  Client child{Fabric::tcp, listener.address(), connect_all_at_once};
  side.run_until_told(child);
  CHECK(child.succeeded());
}

TEST_CASE("Strays at UCX's own TCP port leave a listener as it was") {
  const std::string first = GENERATE("", "PING\r\n", "GET /health HTTP/1.1\r\n\r\n");
  Loopback loop{settings_for(Fabric::tcp_by_ucx)};
  const std::size_t before = open_descriptors();
  std::vector<tcp::socket> strays;
  for (const std::uint16_t port : listening_ports()) {
    for (int i = 0; i < 100 && port != loop.listener.port(); ++i)
      strays.push_back(connect_raw(loop, port, first));
  }
  REQUIRE_FALSE(strays.empty());
  if (!first.empty()) run_until_hung_up(loop, strays.back());
  loop.run_for(50ms);
  CHECK(open_descriptors() < before + strays.size() + 10);
  expect_served(loop, loop.listener);
  loop.peer.send_data(1, "still"sv);
  CHECK(loop.other.receive(1).size() == 5);
}

void connect_many_times(const Line& parent, const Arguments& arguments) {
  Side side{settings_for(Fabric::tcp)};
  std::vector<halyard::Endpoint> peers;
  const Data data(100'000);
  for (int i = std::stoi(parent.hear()); i != 0; --i)
    peers.emplace_back(side.worker.connect(arguments[0], {.timeout = 60s})).call(1, data);
  parent.tell();
  parent.hear();
}

TEST_CASE("An idle client costs its listener one descriptor and under 64 KiB") {
  constexpr std::size_t clients = 300;
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0", {.keeps_clients = true});
  side.worker.set_handler(1, [](halyard::Message call) { call.reply({}); });
  // Through the proxy, they are encrypted. Its thread and its record would spoil the measure here.
  const Process proxy{[](const Line& parent, const Arguments& arguments) {
                        const Proxy running{static_cast<std::uint16_t>(std::stoi(arguments[0]))};
                        parent.tell(running.address());
                        parent.hear();
                      },
                      {std::to_string(listener.port())}};
  const std::string address = proxy.hear();
  const Process first{connect_many_times, {address}};
  const Process many{connect_many_times, {address}};
  first.tell("10");
  side.run_until_told(first);
  const std::size_t descriptors = open_descriptors();
  const std::size_t memory = resident_bytes();
  many.tell(std::to_string(clients));
  side.run_until_told(many);
  CHECK(open_descriptors() == descriptors + clients);
  CHECK((kSanitized || resident_bytes() < memory + (clients << 16U)));
}

TEST_CASE("The user decides whom a listener admits") {
  Side side{{}};
  std::vector<std::string> asked;
  auto listener = side.worker.listen("127.0.0.1:0", {.admit = [&](std::string_view host) {
                                       asked.emplace_back(host);
                                       if (asked.size() == 2) throw std::runtime_error{"broken"};
                                       return asked.size() == 3;
                                     }});
  for (int i = 0; i < 2; ++i) {
    const Thrown thrown = thrown_by([&] { side.worker.connect(listener.address()); });
    CHECK(thrown.code == Error::connection_denied);
    CHECK(contains(thrown.what, "its address is not admitted"));
  }
  expect_served(side, listener);
  CHECK(asked == std::vector<std::string>(3, "127.0.0.1"));
}

TEST_CASE("Clients past the backlog wait until an accept makes room") {
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0", {.backlog = 1});
  const auto first = side.worker.connect(listener.address());
  side.run_for(20ms);
  Outcome second;
  side.worker.async_connect(listener.address(), second.handler());
  side.run_for(200ms);
  CHECK(second.calls == 0);
  listener.accept();
  side.run();
  CHECK(second.is({}));
}

constexpr int kReconnects = kSanitized ? 250 : 1000;

/// Notes descriptors and memory early on, and expects no growth at the end.
struct Footprint {
  void look(Side& side, int round) {
    if (round != 199 && round != kReconnects - 1) return;
    side.run_for(200ms);
    if (round == 199) {
      descriptors = open_descriptors();
      memory = resident_bytes();
    }
    EXPECT(side.run_until([&] { return open_descriptors() <= descriptors; }));
    EXPECT(kSanitized || resident_bytes() < memory + (8 << 20));
  }

  std::size_t descriptors = 0;
  std::size_t memory = 0;
};

void reconnect_again_and_again(Child& child) {
  Footprint footprint;
  for (int round = 0; round < kReconnects; ++round) {
    if (round % 50 == 0) child.run_until_told(child.parent);
    auto peer = child.worker.connect(child.peer.peer_address(), {.timeout = 60s});
    EXPECT(peer.transport() == child.peer.transport());
    peer.send_data(1, halyard::view_of(round));
    peer.close();
    footprint.look(child, round);
  }
}

TEST_CASE("A thousand reconnects to a listener that keeps being replaced leave nothing behind",
          "[long]") {
  Pair pair{EACH_LINK, reconnect_again_and_again};
  const std::string address = pair.listener.address();
  Footprint footprint;
  for (int round = 0, number = -1; round < kReconnects; ++round) {
    if (round % 50 == 0) {
      pair.listener.close();
      pair.listener = pair.worker.listen(address);
      pair.child.tell();
    }
    auto peer = pair.listener.accept({.timeout = 60s});
    peer.receive_data(1, halyard::view_of(number));
    REQUIRE(number == round);
    peer.wait_closed();
    footprint.look(pair, round);
  }
  CHECK(pair.child.succeeded());
}

}  // namespace
}  // namespace test
