// Keys and encryption. A proxy makes two ends on one host strangers to each other, and sees all
// that they say.

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <fstream>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/log_capture.hpp"
#include "support/proxy.hpp"
#include "support/temporary_folder.hpp"

namespace test {
namespace {

using halyard::Key;

constexpr std::string_view kPrivateText = "nobody else may read this";

Key key_of(const std::string& name) { return Key::from_text("the long key of " + name); }

/// A listener that is reached through a proxy, and notes why it refuses clients.
struct Guarded : Side {
  explicit Guarded(std::vector<halyard::NamedKey> keys = {}, const halyard::Settings& settings = {})
      : Side{settings},
        listener{worker.listen("127.0.0.1:0",
                               {.keys = std::move(keys),
                                .on_refusal = [this](std::string_view, const error_code& error) {
                                  refusals.push_back(error);
                                }})} {}

  /// Returns the two ends.
  std::array<halyard::Endpoint, 2> connect(const Key& key = {}) {
    return {worker.connect(proxy.address(), {.key = key}), listener.accept()};
  }

  error_code next_refusal() {
    while (refusals.empty()) run_for(1ms);
    return std::exchange(refusals, {}).front();
  }

  bool has_client() {
    return !thrown_by([&] { listener.accept({.timeout = 0s}); }).code;
  }

  std::vector<error_code> refusals;
  halyard::Listener listener;
  Proxy proxy{listener.port()};
};

void exchange_private_text(std::array<halyard::Endpoint, 2>& ends) {
  for (std::size_t from = 0; from < 2; ++from) {
    ends.at(from).send_data(1, kPrivateText);
    std::string text(kPrivateText.size(), ' ');
    ends.at(1 - from).receive_data(1, text);
    EXPECT(text == kPrivateText);
  }
}

TEST_CASE("Traffic works through a proxy, which can read neither the data nor the key") {
  LogCapture log{halyard::LogLevel::debug};
  Guarded side;
  auto ends = side.connect();
  exchange_private_text(ends);
  const Data data = pattern(5'000'001);
  ends[0].async_send_data(2, data, must_succeed);
  CHECK(receive_any_size(ends[1], 2) == data);
  side.run();
  for (const auto& end : ends)
    CHECK(contains(end.describe(),
                   "over TCP (socket); authenticated by the key from HALYARD_KEY, encrypted"));
  for (const std::string& seen : {side.proxy.recorded(Proxy::kToListener),
                                  side.proxy.recorded(Proxy::kToClient), log.text()}) {
    CHECK_FALSE(contains(seen, std::string{kPrivateText}));
    CHECK_FALSE(contains(seen, kDefaultKey));
  }
  ends[0].close();
  CHECK_NOTHROW(ends[1].wait_closed());
}

TEST_CASE("Encryption is dropped only if both sides turn it off, and the proof never") {
  const bool listener_encrypts = GENERATE(false, true);
  const bool client_encrypts = GENERATE(false, true);
  Guarded side{{}, {.encryption = listener_encrypts}};
  halyard::Worker client{halyard::Runtime{{.encryption = client_encrypts}}, side.io.get_executor()};
  const halyard::ProgressThread progress{side.worker};
  CHECK(thrown_by([&] {
          client.connect(side.proxy.address(), {.key = key_of("a stranger")});
        }).code == Error::wrong_key);
  std::array ends{client.connect(side.proxy.address()), side.listener.accept()};
  exchange_private_text(ends);
  const bool is_plain = !listener_encrypts && !client_encrypts;
  CHECK(contains(side.proxy.recorded(Proxy::kToListener), std::string{kPrivateText}) == is_plain);
  CHECK(contains(side.proxy.recorded(Proxy::kToClient), std::string{kPrivateText}) == is_plain);
  CHECK(contains(ends[0].describe(), "not encrypted") == is_plain);
}

TEST_CASE("A wrong key is an error on both sides, gets nothing, and disturbs no other client") {
  Guarded side;
  auto ends = side.connect();
  for (const Key& key : {key_of("a stranger"), Key::open()}) {
    const Thrown thrown = thrown_by([&] { side.connect(key); });
    CHECK(thrown.code == Error::wrong_key);
    CHECK(contains(thrown.what, "set the same HALYARD_KEY"));
    CHECK(side.next_refusal() == Error::wrong_key);
    CHECK_FALSE(side.has_client());
    exchange_private_text(ends);
  }
}

TEST_CASE("With no key a user's processes on one host connect, and others are told what to do") {
  const Fabric fabric = EACH_LINK;
  const ScopedVariable no_key{"HALYARD_KEY", ""};
  const ScopedVariable no_folder{"XDG_CONFIG_HOME", "/proc/none"};
  Guarded side{{}, settings_for(fabric)};
  const auto client = side.worker.connect(side.listener.address());
  CHECK(client.transport() == transport_of(fabric));
  CHECK(contains(client.describe(), "authenticated by the user id"));
  CHECK(contains(client.describe(), "not encrypted"));

  error_code error;
  side.worker.connect(side.proxy.address(), error);
  CHECK((error == Error::bad_key && contains(error.message(), "set HALYARD_KEY")));
  CHECK(side.next_refusal() == Error::wrong_key);
  side.worker.connect(side.proxy.address(), {.key = key_of("a client")}, error);
  CHECK(error == Error::wrong_key);
  error = side.next_refusal();
  CHECK((error == Error::bad_key && contains(error.message(), "set HALYARD_KEY")));
}

TEST_CASE("A key file that is copied to a running listener's host takes effect") {
  const TemporaryFolder folder;
  const ScopedVariable no_key{"HALYARD_KEY", ""};
  const ScopedVariable home{"XDG_CONFIG_HOME", folder.path().c_str()};
  Guarded side;
  CHECK(thrown_by([&] { side.connect(key_of("a client")); }).code == Error::wrong_key);
  const Key old_key = Key::from_file(folder.path() + "/halyard/key");
  std::ofstream{folder.path() + "/halyard/key"} << "the long key of a client\r\n";
  CHECK_NOTHROW(side.connect(key_of("a client")));
  CHECK(thrown_by([&] { side.connect(old_key); }).code == Error::wrong_key);
}

TEST_CASE("A key in HALYARD_KEY gives its identity on the listener's own host too") {
  Guarded side{{{"red", key_of("red")}, {"owner", Key{}}}};
  const halyard::ProgressThread progress{side.worker};
  for (const auto& [key, identity] :
       {std::pair{"the long key of red", "red"}, {"the long key of nobody", "owner"}}) {
    const ScopedVariable variable{"HALYARD_KEY", key};
    Side client{{}};
    client.peer = client.worker.connect(side.listener.address());
    CHECK(side.listener.accept().peer_identity() == identity);
  }
}

TEST_CASE("Another user on the same host needs the key, and gets no shared memory") {
  if (::geteuid() != 0) {
    WARN("SKIPPED because only root can be another user");
    return;
  }
  Side side{{}};
  auto listener = side.worker.listen("127.0.0.1:0");
  const Process client{[](const Line& parent, const Arguments& arguments) {
                         const ScopedVariable key{"HALYARD_KEY", "the key of another user"};
                         Side own{{}};
                         EXPECT(::seteuid(12345) == 0);
                         error_code error;
                         own.worker.connect(arguments[0], error);
                         const auto peer =
                             own.worker.connect(arguments[0], {.key = Key::from_text(kDefaultKey)});
                         EXPECT(::seteuid(0) == 0 && error == Error::wrong_key);
                         parent.tell(peer.describe());
                       },
                       {listener.address()}};
  CHECK(contains(side.run_until_told(client),
                 "not encrypted; no shared memory because the peer runs as another user"));
}

TEST_CASE("A replayed connection gets nothing, and disturbs no other client") {
  const bool encrypts = GENERATE(false, true);
  Guarded side{{}, {.encryption = encrypts}};
  auto ends = side.connect();
  exchange_private_text(ends);
  auto replay = connect_raw(side, side.listener.port(), side.proxy.recorded(Proxy::kToListener));
  run_until_hung_up(side, replay);
  CHECK(side.next_refusal() == Error::wrong_key);
  CHECK_FALSE(side.has_client());
  exchange_private_text(ends);

  asio::ip::tcp::acceptor impostor{side.io, {asio::ip::address_v4::loopback(), 0}};
  Outcome connect;
  side.worker.async_connect(":" + std::to_string(impostor.local_endpoint().port()),
                            connect.handler());
  auto socket = impostor.accept();
  asio::write(socket, asio::buffer(side.proxy.recorded(Proxy::kToClient)));
  side.run();
  CHECK(connect.is(Error::wrong_key));
}

TEST_CASE("A changed or repeated byte ends its connection, and is never delivered") {
  const auto way = GENERATE(Proxy::kToListener, Proxy::kToClient);
  const std::size_t size = GENERATE(8UL, 100'000UL);
  const bool repeats = GENERATE(false, true);
  Guarded side;
  auto bystanders = side.connect();
  auto ends = side.connect();
  exchange_private_text(ends);
  side.run_for(20ms);
  const std::size_t before = side.proxy.recorded(way).size();
  ends.at(way).send_data(1, pattern(8));
  CHECK(receive_any_size(ends.at(1 - way), 1) == pattern(8));
  const std::string earlier = side.proxy.recorded(way).substr(before);
  side.proxy.edit_once(way, [&](std::string& bytes) {
    if (repeats) {
      bytes.insert(0, earlier);
    } else {
      bytes.back() ^= 1;
    }
  });
  const Data data = pattern(size);
  ends.at(way).send_data(1, data);
  CHECK(thrown_by([&] { ends.at(1 - way).receive(1); }).code == Error::protocol_violation);
  CHECK(contains(ends.at(1 - way).describe(), "bytes were changed"));
  CHECK(thrown_by([&] { ends.at(way).wait_closed(); }).code == Error::peer_lost);
  exchange_private_text(bystanders);
}

TEST_CASE("No changed byte of a handshake leads to a connection") {
  Guarded side;
  side.connect();
  const auto way = GENERATE(Proxy::kToListener, Proxy::kToClient);
  side.run_for(20ms);
  // Past the preamble and the record's own head, which TLS does not cover. A longer length is
  // awaited.
  for (std::size_t offset = 30; offset < 1500; offset += 97) {
    CAPTURE(offset);
    Proxy proxy{side.listener.port()};
    const std::function<void(std::string&)> edit = [&](std::string& bytes) {
      bytes.at(bytes.size() <= 30 ? 0 : std::min(offset, bytes.size() - 1)) ^= 1;
    };
    proxy.edit_once(way, edit);
    CHECK(thrown_by([&] { side.worker.connect(proxy.address(), {.timeout = 2s}); }).code);
    CHECK_FALSE(side.has_client());
  }
}

TEST_CASE("Named keys tell tenants apart, and change while the listener runs") {
  Guarded side{{{"red", key_of("red")}, {"blue", key_of("blue")}}};
  auto red = side.connect(key_of("red"));
  CHECK(red[1].peer_identity() == "red");
  CHECK(red[0].peer_identity().empty());
  CHECK(side.connect(key_of("blue"))[1].peer_identity() == "blue");
  // Not even this user gets in by default, but with a key it has shared memory.
  CHECK(thrown_by([&] { side.worker.connect(side.listener.address()); }).code == Error::wrong_key);
  CHECK(side.worker.connect(side.listener.address(), {.key = key_of("blue")}).transport() ==
        halyard::Transport::shared_memory);
  CHECK(side.listener.accept().peer_identity() == "blue");

  side.listener.set_keys({{"red", key_of("red")}, {"red", key_of("red, later")}, {"owner", Key{}}});
  CHECK(thrown_by([&] {
          side.listener.set_keys({{"a", key_of("one")}, {"b", key_of("one")}});
        }).code == Error::bad_setting);
  CHECK(side.connect(key_of("red, later"))[1].peer_identity() == "red");
  CHECK(side.connect()[1].peer_identity() == "owner");
  CHECK(thrown_by([&] { side.connect(key_of("blue")); }).code == Error::wrong_key);

  side.listener.set_keys({});
  CHECK(thrown_by([&] { side.connect(key_of("red")); }).code == Error::wrong_key);
  exchange_private_text(red);
}

TEST_CASE("An open listener serves the clients that ask for no proof, and no client by mistake") {
  Guarded side{{{"guest", Key::open()}}};
  auto ends = side.connect(Key::open());
  exchange_private_text(ends);
  CHECK(ends[1].peer_identity() == "guest");
  for (const auto& end : ends) CHECK(contains(end.describe(), "not authenticated, encrypted"));
  CHECK(thrown_by([&] { side.connect(); }).code == Error::wrong_key);
}

TEST_CASE("A region that is published to some identities does not exist for the others") {
  Guarded side{{{"red", key_of("red")}, {"blue", key_of("blue")}}};
  auto red = side.connect(key_of("red"));
  auto blue = side.connect(key_of("blue"));
  auto region = halyard::Region::allocate(side.worker, 4096);
  region.publish("cache", {"red"});
  auto remote = halyard::open_region(red[0], "cache");
  remote.write(0, "data"sv);
  CHECK(thrown_by([&] { halyard::open_region(blue[0], "cache"); }).code == Error::no_such_region);
  CHECK(thrown_by([&] { halyard::open_region(blue[0], region.handle()); }).code ==
        Error::no_such_region);

  region.publish("cache", {"blue"});
  CHECK(thrown_by([&] { remote.write(0, "more"sv); }).code == Error::no_such_region);
  CHECK_NOTHROW(halyard::open_region(blue[0], region.handle()));
  region.publish("public");
  CHECK_NOTHROW(halyard::open_region(red[0], "public"));
  CHECK(thrown_by([&] { halyard::open_region(red[0], "cache"); }).code == Error::no_such_region);
}

TEST_CASE("A listener has one port and a client none, whatever UCX_TLS allows") {
  const char* transports = GENERATE("", "all", "tcp,self", "sysv,tcp", "^posix");
  CAPTURE(transports);
  const ScopedVariable variable{"UCX_TLS", transports};
  const Loopback loop;
  CHECK(listening_ports() == std::vector{loop.listener.port()});
}

TEST_CASE("UCX's TCP is used only if both sides choose it") {
  const Fabric listeners = GENERATE(Fabric::tcp, Fabric::tcp_by_ucx);
  const Fabric clients = GENERATE(Fabric::tcp, Fabric::tcp_by_ucx);
  const Pair pair{settings_for(listeners), clients, [](Child& child) { child.parent.hear(); }};
  const bool both = listeners == Fabric::tcp_by_ucx && clients == Fabric::tcp_by_ucx;
  CHECK(contains(pair.peer.describe(), both ? "(tcp/lo)" : "(socket)"));
  CHECK(contains(pair.peer.describe(), "open to anyone") == both);
  CHECK((listening_ports().size() > 1) == both);
}

TEST_CASE("A client of an earlier version is told this version, which is all that it can read") {
  Guarded side;
  auto old = connect_raw(side, side.listener.port(),
                         "HALYARD\n\2\0\1\0\x28\0\0\0"s + std::string(40, '\0'));
  const std::string answer = run_until_hung_up(side, old);
  CHECK((answer.size() == 16 && answer.starts_with("HALYARD\n\4\0"s)));
  CHECK(side.next_refusal() == Error::version_mismatch);
}

}  // namespace
}  // namespace test
