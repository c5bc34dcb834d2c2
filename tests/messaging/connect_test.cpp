#include <boost/asio/ip/tcp.hpp>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/log_capture.hpp"
#include "support/side.hpp"

namespace test {
namespace {

void expect_working(halyard::Endpoint client, halyard::Endpoint server) {
  client.send_data(1, "ping"sv);
  EXPECT(server.receive(1, {.timeout = 10s}).size() == 4);
}

TEST_CASE("Addresses work as people type them") {
  Side side{settings_for(EACH_LINK)};
  auto listener = side.worker.listen("tcp://localhost:0");
  REQUIRE(listener.port() != 0);
  const std::string port = std::to_string(listener.port());
  CHECK(listener.address() == "127.0.0.1:" + port);
  for (const std::string& address :
       {"127.0.0.1:" + port, "localhost:" + port, "tcp://127.0.0.1:" + port,
        "TCP://LocalHost:" + port + "/", " 127.0.0.1:" + port + "\r\n", ":" + port}) {
    CAPTURE(address);
    const auto client = side.worker.connect(address);
    CHECK(client.peer_address() == listener.address());
    expect_working(client, listener.accept());
  }
}

TEST_CASE("IPv6 addresses work in brackets") {
  Side side{settings_for(EACH_LINK)};
  error_code error;
  auto listener = side.worker.listen("[::1]:0", error);
  if (error == boost::system::errc::address_not_available ||
      error == boost::system::errc::address_family_not_supported) {
    WARN("SKIPPED because this host has no IPv6 loopback");
    return;
  }
  const std::string port = std::to_string(listener.port());
  CHECK(listener.address() == "[::1]:" + port);
  // `localhost` tries 127.0.0.1 first, where nothing listens.
  for (const std::string& address : {"[::1]:" + port, "tcp://[::1]:" + port, "localhost:" + port}) {
    const auto client = side.worker.connect(address);
    expect_working(client, listener.accept());
  }
}

TEST_CASE("A malformed address is an error that quotes it") {
  Side side{{}};
  for (const std::string address :
       {"", "7000", "localhost", "localhost:", "localhost:http", "localhost:65536", "localhost:-1",
        "localhost:80x", "::1:7000", "[::1]", "[::1:7000", "[nonsense]:7000",
        "udp://localhost:7000", "local host:7000", "127.0.0.300:7000", "127.1:7000"}) {
    CAPTURE(address);
    for (const Thrown& thrown : {thrown_by([&] { side.worker.connect(address); }), thrown_by([&] {
                                   static_cast<void>(side.worker.listen(address));
                                 })}) {
      CHECK(thrown.code == Error::bad_address);
      CHECK(contains(thrown.what, "'" + address + "'"));
    }
  }
  CHECK(thrown_by([&] { side.worker.connect("localhost:0"); }).code == Error::bad_address);
}

TEST_CASE("A port that is taken or closed or silent gives the system's error") {
  Side side{{.connect_timeout = 200ms}};
  auto listener = side.worker.listen("127.0.0.1:0");
  const std::string address = listener.address();
  CHECK(thrown_by([&] { static_cast<void>(side.worker.listen(address)); }).code ==
        asio::error::address_in_use);

  Outcome accept;
  listener.async_accept(accept.handler());
  listener.close();
  side.run();
  CHECK(accept.is(asio::error::operation_aborted));
  CHECK(thrown_by([&] { listener.accept(); }).code == Error::listener_closed);
  CHECK(thrown_by([&] { side.worker.connect(address, {.timeout = 60s}); }).code ==
        asio::error::connection_refused);

  const asio::ip::tcp::acceptor silent{side.io,
                                       {asio::ip::address_v4::loopback(), listener.port()}};
  const Thrown thrown = thrown_by([&] { side.worker.connect(address); });
  CHECK(thrown.code == asio::error::timed_out);
  CHECK(contains(thrown.what, "handshake"));
}

TEST_CASE("The user's UCX_TLS wins and the endpoint says why it has no shared memory") {
  const ScopedVariable variable{"UCX_TLS", "tcp,self"};
  LogCapture log;
  const Loopback loop{{.ucx = {{"TLS", "sm"}}}};
  CHECK(loop.peer.transport() == halyard::Transport::tcp);
  CHECK(contains(loop.other.describe(), "over TCP (socket)"));
  CHECK(contains(loop.other.describe(), "UCX_TLS=tcp,self"));
  CHECK(contains(log.text(), loop.other.describe()));
}

TEST_CASE("Peers past the limit on shared memory get TCP") {
  // Both ends of each connection count here, because one worker has them both.
  Loopback loop{{.shared_memory_peers = 2}};
  const auto second = loop.worker.connect(loop.listener.address());
  CHECK(loop.peer.transport() == halyard::Transport::shared_memory);
  CHECK(second.transport() == halyard::Transport::tcp);
  CHECK(contains(second.describe(), "HALYARD_SHARED_MEMORY_PEERS"));
  expect_working(second, loop.listener.accept());
}

TEST_CASE("Connections between the same two workers open together and close apart") {
  static constexpr std::size_t count = 8;
  Pair pair{EACH_LINK, [](Child& child) {
              std::vector<halyard::Endpoint> endpoints(count);
              for (auto& endpoint : endpoints) {
                child.worker.async_connect(child.peer.peer_address(),
                                           [&](error_code error, auto result) {
                                             EXPECT(!error);
                                             endpoint = std::move(result);
                                           });
              }
              child.run();
              for (std::size_t i = 0; i < count; ++i) {
                endpoints[i].abort();
                for (std::size_t k = i + 1; k < count; ++k)
                  endpoints[k].call(1, {}, {.timeout = 10s});
              }
              child.peer.close();
            }};
  pair.worker.set_handler(1, [](halyard::Message call) { call.reply({}); });
  pair.peer.async_wait_closed([&](error_code) { pair.worker.clear_handler(1); });
  pair.run();
  CHECK(pair.child.succeeded());
}

}  // namespace
}  // namespace test
