// Peers that die, and peers that only seem to.

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>
#include <random>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

void stay_idle(Child& child) {
  child.parent.tell();
  child.parent.hear();
}

TEST_CASE("A zombie fails every kind of pending operation and every later one") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  const Data large(8 << 20);
  Pair pair{fabric, [](Child& child) {
              const Data data(8 << 20);
              child.peer.async_send_data(3, data, must_succeed);
              child.peer.send_data(4, {});
              stay_idle(child);
            }};
  halyard::Message announced = pair.peer.receive(3);
  pair.child.hear();

  Data room(large.size());
  std::array<Outcome, 6> pending;
  std::deque<Outcome> queued(2000);
  announced.async_fetch(room, pending[0].handler());
  pair.peer.async_send_data(1, large, pending[1].handler());
  pair.peer.async_call(1, {}, pending[2].handler());
  pair.peer.async_receive(2, pending[3].handler());
  pair.peer.async_wait_closed(pending[4].handler());
  for (Outcome& send : queued) {
    pair.peer.async_send_data(1, std::span{large}.first(10'000), {.protocol = Protocol::eager},
                              send.handler());
  }
  pair.peer.async_flush(pending[5].handler());
  pair.run_for(50ms);
  pair.child.kill();
  pair.run();

  for (const Outcome& outcome : pending) {
    CAPTURE(&outcome - pending.data(), outcome.error.message());
    CHECK(outcome.is(Error::peer_lost));
  }
  for (const Outcome& send : queued) REQUIRE((send.is({}) || send.is(Error::peer_lost)));
  CHECK(queued.back().is(Error::peer_lost));
  const Thrown thrown = thrown_by([&] { pair.peer.send_data(1, {}); });
  CHECK(thrown.code == Error::peer_lost);
  CHECK(contains(thrown.what, pair.peer.peer_address()));
  CHECK(pair.peer.receive(4).size() == 0);
  CHECK(thrown_by([&] { pair.peer.close(); }).code == Error::peer_lost);
}

TEST_CASE("A peer's death shows although its child lives on") {
  const int execs = GENERATE(0, 1);
  Pair pair{EACH_LINK,
            [](Child& child) {
              const pid_t heir = ::fork();
              if (heir == 0) {
                if (child.argument != 0) ::execlp("sleep", "sleep", "120", nullptr);
                ::sleep(120);  // NOLINT(concurrency-mt-unsafe): this process has one thread
                ::_exit(0);
              }
              child.parent.tell(std::to_string(heir));
              child.parent.hear();
            },
            execs};
  const pid_t heir = std::stoi(pair.child.hear());
  pair.child.kill();
  CHECK(thrown_by([&] { pair.peer.receive(1, {.timeout = 30s}); }).code == Error::peer_lost);
  CHECK(::kill(heir, SIGKILL) == 0);
}

TEST_CASE("A peer that is killed in mid-transfer fails the transfer in either direction") {
  const Fabric fabric = ALL_FABRICS;
  const int child_sends = GENERATE(0, 1);
  CAPTURE(fabric, child_sends);
  static constexpr auto transfer_for_ever = [](halyard::Endpoint& peer, bool sends) {
    for (Data data(32 << 20);;) {
      if (sends) {
        peer.send_data(1, data);
      } else {
        peer.receive_data(1, data);
      }
    }
  };
  Pair pair{fabric, [](Child& child) { transfer_for_ever(child.peer, child.argument != 0); },
            child_sends};
  const std::jthread killer{[&] {
    std::this_thread::sleep_for(200ms);
    pair.child.kill();
  }};
  CHECK(thrown_by([&] { transfer_for_ever(pair.peer, child_sends == 0); }).code ==
        Error::peer_lost);
}

TEST_CASE("A killed sender with a full queue fails a landing transfer without waiting the grace") {
  halyard::Settings settings = settings_for(Fabric::shared_memory_by_ucx);
  settings.cancel_grace = 1h;
  Side side{settings};
  auto listener = side.worker.listen("127.0.0.1:0");
  const Client sender{Fabric::shared_memory_by_ucx, listener.address(), [](Child& child) {
                        const Data data(2 << 20);
                        child.peer.async_send_data(1, data, must_succeed);
                        child.peer.receive(2);
                        stay_idle(child);
                      }};
  side.peer = listener.accept();
  Data room(2 << 20);
  Outcome receive;
  side.peer.receive(1).async_fetch(room, receive.handler());
  side.peer.async_send_data(2, {}, must_succeed);
  sender.hear();
  // UCX's answer to the sender's own announcement now has to queue behind these.
  for (int i = 0; i < 100; ++i) side.peer.async_send_data(3, {}, [](error_code) {});
  side.run_for(10ms);
  sender.kill();
  side.run();
  CHECK(receive.is(Error::peer_lost));
}

// UCX has to reassemble every other one.
std::size_t size_of_message(std::size_t number) { return (number % 2 == 0 ? 270'000 : 8) + number; }

void send_from_a_fixed_port(const Line& parent, const Arguments& arguments) {
  halyard::Settings settings = settings_for(Fabric::tcp_by_ucx);
  settings.ucx["TCP_PORT_RANGE"] = arguments[1];
  Side side{settings};
  side.peer = side.worker.connect(arguments[0], {.timeout = 60s});
  side.peer.send_data(2, Data(size_of_message(0)), {.protocol = Protocol::eager});
  side.peer.flush();
  parent.tell();
  parent.hear();
  const Data data(size_of_message(100));
  for (std::size_t i = 0; i < 6; ++i) {
    side.peer.async_send_data(1, std::span{data}.first(size_of_message(i)),
                              {.protocol = Protocol::eager}, must_succeed);
  }
  side.run_for(50ms);
  // A socket that ends with a reset leaves its port free at once.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  for (int socket = 0; socket < 256; ++socket)
    ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  parent.tell();
  parent.hear();
}

// One that the kernel does not hand out by itself.
std::string unused_port(halyard::Worker& worker) {
  for (int number = 20'000 + (::getpid() % 10'000);; ++number) {
    std::string port = std::to_string(number);
    error_code error;
    const halyard::Listener trial = worker.listen("127.0.0.1:" + port, error);
    if (error != asio::error::address_in_use) return port;
  }
}

// With a port that it has seen before, UCX uses one socket for each direction, and so goes on
// receiving after the endpoint has failed.
TEST_CASE("What a killed peer had sent has no gaps although UCX reports the death first") {
  Side side{settings_for(Fabric::tcp_by_ucx)};
  auto listener = side.worker.listen("127.0.0.1:0");
  const std::string port = unused_port(side.worker);
  for (int round = 0; round < 8; ++round) {
    CAPTURE(round);
    const Process sender{send_from_a_fixed_port, {listener.address(), port}};
    auto peer = listener.accept({.timeout = 60s});
    side.run_until_told(sender);
    sender.tell();
    sender.hear();
    sender.kill();
    if (round >= 6) peer.async_send_data(3, {}, [](error_code) {});
    CHECK(thrown_by([&] { peer.wait_closed(); }).code == Error::peer_lost);

    error_code error;
    for (std::size_t i = 0; const halyard::Message message = peer.receive(1, error); ++i) {
      REQUIRE(message.size() == size_of_message(i));
    }
    CHECK(error == Error::peer_lost);
    CHECK(peer.receive(2).size() == size_of_message(0));  // That one was flushed.
  }
}

TEST_CASE("A receive from any peer whose message is cut off takes another peer's") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              static const Data large(1 << 20);
              child.peer.async_send_data(1, large, must_succeed);
              child.peer.send_data(2, {});
              stay_idle(child);
            }};
  pair.peer.receive(2);
  pair.child.hear();
  Data room(1 << 20);
  halyard::MessageInfo info;
  pair.worker.async_receive_data(1, room, [&](const error_code& error, halyard::MessageInfo got) {
    EXPECT(!error);
    info = std::move(got);
  });
  pair.child.kill();

  const Client next{fabric, pair.listener.address(), [](Child& child) {
                      child.peer.send_data(1, "next"sv);
                      child.peer.wait_closed();
                    }};
  const auto restarted = pair.listener.accept();
  pair.run();
  CHECK(info.size() == 4);
  CHECK(info.sender() == restarted.id());
  CHECK(restarted.id() != pair.peer.id());
}

TEST_CASE("A peer that is stopped for longer than the peer timeout is not dead") {
  const Fabric fabric = EACH_LINK;
  halyard::Settings settings = settings_for(fabric);
  settings.peer_timeout = 2s;
  Side side{settings};
  auto listener = side.worker.listen("127.0.0.1:0");
  Client child{fabric, listener.address(), [](Child& me) {
                 me.parent.tell();
                 for (std::size_t i = 0; i < 200; ++i) {
                   EXPECT(receive_any_size(me.peer, 1) == pattern(16'000, i));
                 }
                 me.peer.wait_closed();
               }};
  side.peer = listener.accept();
  child.hear();
  child.stop();
  std::deque<Data> messages;
  for (std::size_t i = 0; i < 200; ++i) {
    side.peer.async_send_data(1, messages.emplace_back(pattern(16'000, i)), must_succeed);
  }
  side.run_for(3500ms);
  child.resume();
  side.peer.close();
  CHECK(child.succeeded());
}

void flood_with_all_sizes(Child& child) {
  const Data data(300'000);
  for (std::size_t i = 0;; ++i) {
    child.peer.send_data(1, std::span{data}.first(i % 64 == 63 ? data.size() : i * 257 % 9000));
  }
}

void echo_calls(Child& child) {
  error_code error;
  while (halyard::Message call = child.peer.receive(2, error)) call.reply({});
  EXPECT(error == asio::error::eof);
}

TEST_CASE("Killing a flooding client a hundred times disturbs no other and leaves nothing behind") {
  const Fabric fabric = EACH_LINK;
  CAPTURE(fabric);
  Pair quiet{fabric, echo_calls};
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  Data room(300'000);
  std::size_t descriptors = 0;
  std::size_t memory = 0;
  for (int round = 0; round < 100; ++round) {
    {
      const Client flooder{fabric, quiet.listener.address(), flood_with_all_sizes};
      auto peer = quiet.listener.accept({.timeout = 60s});
      REQUIRE(peer.transport() == transport_of(fabric));
      for (auto count = 100 + (random() % 500); count > 0; --count) peer.receive_data(1, room);
      flooder.kill();
      quiet.peer.call(2, {}, {.timeout = 30s});
      // Every other round leaves the last messages unreceived.
      error_code error;
      while (round % 2 == 0 && !error) peer.receive_data(1, room, {.timeout = 30s}, error);
      peer.wait_closed({.timeout = 30s}, error);
      REQUIRE(error == Error::peer_lost);
    }
    quiet.peer.call(2, {}, {.timeout = 30s});
    if (round == 19 || round == 99) quiet.run_for(200ms);
    if (round == 19) {
      descriptors = open_descriptors();
      memory = resident_bytes();
    }
  }
  CHECK(quiet.run_until([&] { return open_descriptors() <= descriptors; }));
  CHECK((kSanitized || resident_bytes() < memory + (8 << 20)));
  quiet.peer.close();
  CHECK(quiet.child.succeeded());
}

}  // namespace
}  // namespace test
