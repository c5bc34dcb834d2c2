// Listeners under churn, and with clients that are not what they should be.

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "support/catch.hpp"
#include "support/log_capture.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using asio::ip::tcp;

tcp::socket connect_raw(Side& side, const halyard::Listener& listener, std::string_view bytes) {
  tcp::socket socket{side.io};
  socket.connect({asio::ip::address_v4::loopback(), listener.port()});
  asio::write(socket, asio::buffer(bytes));
  return socket;
}

std::string address_of(const tcp::socket& socket) {
  return "127.0.0.1:" + std::to_string(socket.local_endpoint().port());
}

void run_until_hung_up(Side& side, tcp::socket& socket) {
  std::string said;
  asio::async_read(socket, asio::dynamic_buffer(said), [](error_code, std::size_t) {});
  side.run();
}

/// A listener that is not Halyard's, and what a real client says to it and makes of its answer.
struct Impostor {
  Impostor(Side& side, std::optional<std::string> answer) {
    tcp::acceptor acceptor{side.io, {asio::ip::address_v4::loopback(), 0}};
    side.worker.async_connect(":" + std::to_string(acceptor.local_endpoint().port()),
                              client.handler());
    tcp::socket socket = acceptor.accept();
    acceptor.close();
    while (socket.available() == 0) side.run_for(1ms);
    hello.resize(socket.available());
    asio::read(socket, asio::buffer(hello));
    if (answer) asio::write(socket, asio::buffer(*answer));
    socket.close();
    side.run();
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
  Side side{settings_for(BOTH_FABRICS)};
  const std::string hello = Impostor{side, std::nullopt}.hello;
  std::string damaged = hello;
  damaged[20] ^= 1;
  const std::array<std::pair<std::string, std::string>, 7> cases{{
      {"GET / HTTP/1.1\r\n\r\n", "not Halyard's protocol"},
      {damaged, "not Halyard's protocol"},
      {hello + hello, "out of turn"},
      {with_version_one(hello), "another version"},
      {"", "did not finish"},
      {hello.substr(0, hello.size() / 2), "did not finish"},
      {hello, "did not finish"},
  }};

  LogCapture log{halyard::LogLevel::warn};
  auto listener = side.worker.listen("127.0.0.1:0", {.handshake_timeout = 3s});
  std::vector<tcp::socket> sockets;
  for (const auto& [bytes, reason] : cases) {
    sockets.push_back(connect_raw(side, listener, bytes));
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
  CHECK(Impostor{side, mute.hello}.client.is(Error::protocol_violation));
  CHECK(Impostor{side, with_version_one(mute.hello)}.client.is(Error::version_mismatch));
}

TEST_CASE("Stalled handshakes stay within their bound and make way for a real client") {
  Side side{settings_for(BOTH_FABRICS)};
  const bool say_hello = GENERATE(false, true);
  const std::string opening = say_hello ? Impostor{side, std::nullopt}.hello : "";
  auto listener = side.worker.listen("127.0.0.1:0", {.max_handshakes = 4, .handshake_timeout = {}});
  std::vector<tcp::socket> stalled;
  while (stalled.size() < (say_hello ? 7 : 40)) {
    stalled.push_back(connect_raw(side, listener, opening));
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
  const Fabric fabric = BOTH_FABRICS;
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
  CHECK(denials > 0);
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
    CHECK(contains(thrown.what, "127.0.0.1 is not admitted"));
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
    EXPECT(open_descriptors() <= descriptors);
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
  Pair pair{BOTH_FABRICS, reconnect_again_and_again};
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
