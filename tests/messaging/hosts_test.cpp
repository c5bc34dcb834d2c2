// Peers on separate hosts, and in containers.

#include "support/hosts.hpp"

#include <thread>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/side.hpp"

namespace test {
namespace {

/// Tells its address, echoes calls, and tells how each client's connection ended.
void echo_server(const Line& parent, const Arguments& arguments) {
  Side side{halyard::Settings::from_environment()};
  auto listener = side.worker.listen(arguments[0]);
  parent.tell(listener.address());
  for (;;) {
    auto client = listener.accept();
    error_code error;
    while (halyard::Message call = client.receive(1, error)) {
      Data data(call.size());
      call.fetch(data, error);
      call.reply(data, error);
    }
    parent.tell(error.message());
  }
}

/// Tells what it connected over, and then makes a call of each size that it hears.
void echo_client(const Line& parent, const Arguments& arguments) {
  Side side{halyard::Settings::from_environment()};
  try {
    side.peer = side.worker.connect(arguments[0]);
  } catch (const halyard::system_error& error) {
    return parent.tell(error.what());
  }
  parent.tell(side.peer.describe());
  for (;;) {
    const Data data = pattern(std::stoul(parent.hear()));
    Data echo(data.size());
    error_code error;
    if (halyard::Message reply = side.peer.call(1, data, error)) reply.fetch(echo, error);
    EXPECT(error || echo == data);
    parent.tell(error.message());
  }
}

std::string text_of(const error_code& error) { return error.message(); }

bool echoes(const Process& client) {
  client.tell("8");
  client.tell("8000000");
  return client.hear() == text_of({}) && client.hear() == text_of({});
}

struct TwoHosts {
  TwoHosts() { a.link("wire", "10.1.0.1/24", b, "10.1.0.2/24"); }

  // Packets go to a hardware address that nobody has, so neither kernel sees anything amiss.
  void drop_all_packets() const {
    a.run("ip neighbour replace 10.1.0.2 dev wire lladdr 02:00:00:00:00:99");
    b.run("ip neighbour replace 10.1.0.1 dev wire lladdr 02:00:00:00:00:99");
  }
  void pass_all_packets() const {
    a.run("ip neighbour delete 10.1.0.2 dev wire");
    b.run("ip neighbour delete 10.1.0.1 dev wire");
  }

  Host a;
  Host b{&a};
};

TEST_CASE("Hosts with identical decoy bridges and a useless host name find their real link") {
  REQUIRE_HOSTS()
  const auto [hosts_file, by_ucx] =
      GENERATE(std::pair{"127.0.1.1 node"s, true}, std::pair{""s, true}, std::pair{""s, false});
  const ScopedVariable transport{"HALYARD_TRANSPORT", by_ucx ? "ucx" : ""};
  const TwoHosts hosts;
  for (const Host* host : {&hosts.a, &hosts.b}) {
    host->run(
        "for i in 17 18; do ip link add name decoy$i type bridge;"
        "ip link add name port$i master decoy$i up type veth peer name end$i;"
        "ip link set end$i up; ip address add 172.$i.0.1/16 dev decoy$i; ip link set decoy$i up;"
        "done; echo node >/proc/sys/kernel/hostname; names=$(mktemp);"
        "printf '10.1.0.1 server\\n%s\\n' '" +
        hosts_file + "' >$names; mount --bind $names /etc/hosts; rm $names");
  }
  const Process server{echo_server, {"*:7000"}, hosts.a.launcher()};
  server.hear();
  for (const char* address : {"10.1.0.1:7000", "server:7000"}) {
    const Process client{echo_client, {address}, hosts.b.launcher()};
    const std::string description = client.hear();
    CAPTURE(description);
    REQUIRE(contains(description, by_ucx ? "10.1.0.1:7000 over TCP (tcp/wire)"
                                         : "10.1.0.1:7000 over TCP (socket)"));
    CHECK(contains(description, "another network namespace"));
    CHECK(echoes(client));
  }
}

TEST_CASE("One listener serves IPv4 and IPv6 and a bridge and a router each by its own interface") {
  REQUIRE_HOSTS()
  const bool by_ucx = GENERATE(false, true);
  const ScopedVariable transport{"HALYARD_TRANSPORT", by_ucx ? "ucx" : ""};
  const TwoHosts hosts;
  const Host by_ipv6{&hosts.a};
  const Host by_bridge{&hosts.a};
  const Host by_router{&hosts.a};
  hosts.a.link("six", "fd00::1/64", by_ipv6, "fd00::2/64");
  hosts.a.link("port", "10.2.0.1/24", by_bridge, "10.2.0.2/24");
  hosts.b.link("far", "10.3.0.1/24", by_router, "10.3.0.2/24");
  hosts.a.run(
      "ip address flush dev port; ip link add name bridge up type bridge;"
      "ip link set port master bridge; ip address add 10.2.0.1/24 dev bridge;"
      "until grep -qx up /sys/class/net/bridge/operstate; do sleep 0.02; done;"
      "ip route add default via 10.1.0.2");
  hosts.b.run("echo 1 >/proc/sys/net/ipv4/ip_forward");
  by_router.run("ip route add default via 10.3.0.1");

  const Process server{echo_server, {"*:7000"}, hosts.a.launcher()};
  server.hear();
  for (const auto& [host, address, lane] : {std::tuple{&by_ipv6, "[fd00::1]:7000", "(tcp/six)"},
                                            {&by_bridge, "10.2.0.1:7000", "(tcp/port)"},
                                            {&by_router, "10.1.0.1:7000", "(tcp/far)"},
                                            {&hosts.a, "10.1.0.1:7000", "shared memory ("}}) {
    const Process client{echo_client, {address}, host->launcher()};
    const std::string description = client.hear();
    CAPTURE(address, description);
    REQUIRE(contains(description, by_ucx || host == &hosts.a ? lane : "HALYARD_KEY, encrypted"));
    CHECK(echoes(client));
  }
}

TEST_CASE("A short outage loses nothing and a long one is an error on both sleeping sides") {
  REQUIRE_HOSTS()
  const ScopedVariable transport{"HALYARD_TRANSPORT", GENERATE("automatic", "ucx")};
  const ScopedVariable timeout{"HALYARD_PEER_TIMEOUT", "6s"};
  const TwoHosts hosts;
  const Process server{echo_server, {"10.1.0.1:0"}, hosts.a.launcher()};
  const Process client{echo_client, {server.hear()}, hosts.b.launcher()};
  client.hear();
  REQUIRE(echoes(client));

  hosts.drop_all_packets();
  client.tell("8000000");
  std::this_thread::sleep_for(1500ms);
  CHECK_FALSE(client.has_word());
  hosts.pass_all_packets();
  CHECK(client.hear() == text_of({}));

  hosts.drop_all_packets();
  const auto start = std::chrono::steady_clock::now();
  client.tell("8");
  CHECK(client.hear() == text_of(Error::peer_lost));
  CHECK(server.hear() == text_of(Error::peer_lost));
  // Under the default timeout, which shows that the setting was what ended it.
  CHECK(std::chrono::steady_clock::now() - start < 25s);
}

TEST_CASE("A peer that does not read outlasts the peer timeout, but its host's silence does not") {
  REQUIRE_HOSTS()
  const ScopedVariable timeout{"HALYARD_PEER_TIMEOUT", "2s"};
  const TwoHosts hosts;
  const Process server{[](const Line& parent, const Arguments& /*arguments*/) {
                         Side side{halyard::Settings::from_environment()};
                         auto listener = side.worker.listen("10.1.0.1:0");
                         parent.tell(listener.address());
                         side.peer = listener.accept();
                         parent.hear();
                         for (int i = 0; i < 16; ++i) side.peer.receive(1);
                         side.run_until_told(parent);  // The client's flush needs an answer.
                         parent.tell();
                         parent.hear();
                       },
                       {},
                       hosts.a.launcher()};
  const Process client{[](const Line& parent, const Arguments& arguments) {
                         Side side{halyard::Settings::from_environment()};
                         side.peer = side.worker.connect(arguments[0]);
                         const Data data(200'000);
                         for (error_code error; !error; parent.tell(error.message())) {
                           parent.hear();
                           for (int i = 0; i < 16; ++i) side.peer.send_data(1, data, error);
                           side.peer.flush(error);
                         }
                       },
                       {server.hear()},
                       hosts.b.launcher()};
  client.tell();
  std::this_thread::sleep_for(5s);
  CHECK_FALSE(client.has_word());
  server.tell();
  CHECK(client.hear() == text_of({}));
  server.tell();
  server.hear();

  client.tell();
  std::this_thread::sleep_for(500ms);
  hosts.drop_all_packets();
  CHECK(client.hear() == text_of(Error::peer_lost));
}

TEST_CASE("A path that drops only large packets is an error and not a hang") {
  REQUIRE_HOSTS()
  const ScopedVariable timeout{"HALYARD_PEER_TIMEOUT", "2s"};
  const TwoHosts hosts;
  for (const Host* host : {&hosts.a, &hosts.b})
    host->run("ip link set wire mtu 9000 gso_max_segs 1");
  const Process server{echo_server, {"10.1.0.1:0"}, hosts.a.launcher()};
  const Process client{echo_client, {server.hear()}, hosts.b.launcher()};
  client.hear();
  REQUIRE(echoes(client));
  hosts.a.run("ip link set wire mtu 1500");
  client.tell("8");
  CHECK(client.hear() == text_of({}));
  client.tell("100000");
  CHECK(client.hear() == text_of(Error::peer_lost));
}

TEST_CASE("A close is confirmed by a peer that exits with a frame stuck in its socket") {
  REQUIRE_HOSTS()
  const TwoHosts hosts;
  const Process closer{[](const Line& parent, const Arguments& /*arguments*/) {
                         Side side{{}};
                         auto listener = side.worker.listen("10.1.0.1:7000");
                         parent.tell();
                         side.peer = listener.accept();
                         parent.hear();
                         Outcome closed;
                         side.peer.async_close(closed.handler());
                         parent.hear();
                         side.run();
                         parent.tell(closed.error.message());
                       },
                       {},
                       hosts.a.launcher()};
  closer.hear();
  Process leaver{[](const Line& parent, const Arguments& /*arguments*/) {
                   Side side{{}};
                   side.peer = side.worker.connect("10.1.0.1:7000");
                   const Data data(10'000);
                   for (int i = 0; i < 400; ++i)
                     side.peer.async_send_data(1, data, [](const error_code& /*error*/) {});
                   side.run_for(50ms);
                   parent.tell();
                   side.peer.wait_closed();
                 },
                 {},
                 hosts.b.launcher()};
  leaver.hear();
  closer.tell();
  CHECK(leaver.succeeded());
  closer.tell();
  CHECK(closer.hear() == text_of({}));
}

// A firewall made of routing rules, which need no further tool.
void allow_only_ports(const Host& host, const std::string& range) {
  host.run("ip rule add priority 1 ipproto tcp sport " + range +
           " lookup main; ip rule add priority 2 ipproto tcp dport " + range +
           " lookup main; ip rule add priority 3 ipproto tcp blackhole");
}

TEST_CASE("A firewall needs to let only the listener's port through") {
  REQUIRE_HOSTS()
  const TwoHosts hosts;
  allow_only_ports(hosts.a, "7000");
  const Process server{echo_server, {"10.1.0.1:7000"}, hosts.a.launcher()};
  const Process client{echo_client, {server.hear()}, hosts.b.launcher()};
  client.hear();
  CHECK(echoes(client));
}

TEST_CASE("Behind a firewall UCX's TCP says what is wrong and a fixed port range cures it") {
  REQUIRE_HOSTS()
  const ScopedVariable transport{"HALYARD_TRANSPORT", "ucx"};
  const TwoHosts hosts;
  allow_only_ports(hosts.a, "7000-7100");
  {
    const ScopedVariable timeout{"HALYARD_CONNECT_TIMEOUT", "3s"};
    const Process server{echo_server, {"10.1.0.1:7000"}, hosts.a.launcher()};
    const std::string error = Process{echo_client, {server.hear()}, hosts.b.launcher()}.hear();
    CAPTURE(error);
    CHECK(contains(error, "firewall"));
  }
  const auto with_range = [](Arguments launcher, const std::string& range) {
    launcher.insert(launcher.end(), {"env", "UCX_TCP_PORT_RANGE=" + range});
    return launcher;
  };
  const Arguments client_launcher = with_range(hosts.b.launcher(), "7003-7100");
  const Process server{echo_server, {"10.1.0.1:7000"}, with_range(hosts.a.launcher(), "7001-7002")};
  const std::string address = server.hear();
  for (int i = 0; i < 10; ++i) {  // More than the listener has ports.
    const Process client{echo_client, {address}, client_launcher};
    const std::string description = client.hear();
    CAPTURE(i, description);
    REQUIRE(contains(description, "(tcp/wire)"));
    REQUIRE(echoes(client));
  }
}

TEST_CASE("A port range with no free port is an error and not an endless search") {
  REQUIRE_HOSTS()
  const Host host;
  const ScopedVariable transport{"HALYARD_TRANSPORT", "ucx"};
  const ScopedVariable transports{"UCX_TLS", "tcp"};
  const ScopedVariable range{"UCX_TCP_PORT_RANGE", "7000-7001"};
  const Process first{echo_server, {"127.0.0.1:7000"}, host.launcher()};
  const Process second{echo_server, {"127.0.0.1:7001"}, host.launcher()};
  first.hear();
  const std::string error = Process{echo_client, {second.hear()}, host.launcher()}.hear();
  CAPTURE(error);
  CHECK(contains(error, "every port of UCX_TCP_PORT_RANGE=7000-7001"));
}

TEST_CASE("Peers in their own user and PID and IPC namespaces fall back to TCP and say why") {
  REQUIRE_HOSTS()
  const std::string more = GENERATE("--ipc", "--pid", "--user", "-ip");
  const Arguments container{"unshare", "--map-root-user", "--kill-child", more};
  const Process server{echo_server, {"127.0.0.1:0"}, container};
  const Process client{echo_client, {server.hear()}, container};
  const std::string description = client.hear();
  CAPTURE(more, description);
  REQUIRE(contains(description, "not encrypted; no shared memory because the peer is in"));
  CHECK(echoes(client));
  client.kill();
  CHECK(server.hear() == text_of(Error::peer_lost));
}

}  // namespace
}  // namespace test
