#include <algorithm>
#include <array>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <list>
#include <map>
#include <numeric>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::ConstView;
using halyard::MutableView;

constexpr std::array kProtocols{Protocol::automatic, Protocol::eager, Protocol::rendezvous};
constexpr std::array<std::size_t, 5> kPieceCounts{0, 1, 17, 1025, 15'000};

// Every fifth piece is empty, and every tenth also null.
std::vector<std::uint64_t> piece_sizes(std::size_t count) {
  std::vector<std::uint64_t> sizes(count);
  for (std::size_t i = 0; i < count; ++i) sizes[i] = i % 5 == 4 ? 0 : 1 + (i * 37 % 120);
  if (count == 17) sizes[2] = 300'000;
  return sizes;
}

std::size_t total(const std::vector<std::uint64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});
}

void send_piece_lists(Child& child) {
  for (const Protocol protocol : kProtocols) {
    for (const std::size_t count : kPieceCounts) {
      const auto sizes = piece_sizes(count);
      const Data whole = pattern(total(sizes), count);
      std::vector<Data> parts;
      std::vector<ConstView> pieces;
      auto next = whole.begin();
      for (const std::uint64_t size : sizes) {
        parts.emplace_back(next, next + static_cast<std::ptrdiff_t>(size));
        next += static_cast<std::ptrdiff_t>(size);
        const bool has_address = size > 0 || pieces.size() % 10 == 9;
        pieces.push_back(size > 0 ? ConstView{parts.back()}
                                  : ConstView{has_address ? &whole : nullptr, 0});
      }
      for (int copy = 0; copy < 2; ++copy) child.peer.send_data(1, pieces, {.protocol = protocol});
    }
  }
  child.peer.close();
}

Task receive_piece_lists(halyard::Endpoint peer) {
  for (const Protocol protocol : kProtocols) {
    for (const std::size_t count : kPieceCounts) {
      const auto sizes = piece_sizes(count);
      const Data expected = pattern(total(sizes), count);

      // Split differently, and backwards in memory, so that neighbouring pieces cannot hide a slip.
      Data scattered(expected.size());
      std::vector<MutableView> places{MutableView{}};
      for (std::size_t end = scattered.size(); end > 0; end -= places.back().size()) {
        const std::size_t size = std::min(end, 1 + (places.size() * 53 % 211));
        places.push_back(MutableView{scattered}.subview(end - size, size));
      }
      const auto info = co_await peer.async_receive_data(1, places);
      Data joined;
      for (const MutableView& place : places) {
        std::ranges::copy(place.as_span<std::uint8_t>(), std::back_inserter(joined));
      }
      EXPECT(joined == expected);
      EXPECT(std::ranges::equal(info.piece_sizes(), sizes));
      EXPECT(protocol == Protocol::automatic || info.protocol() == protocol);

      Data flat(expected.size() + 10);
      const auto views = (co_await peer.async_receive_data(1, flat)).split(flat);
      EXPECT(std::ranges::equal(views, sizes, {}, &ConstView::size));
      EXPECT(std::equal(expected.begin(), expected.end(), flat.begin()));
      EXPECT(views.empty() || views.back().as_span<std::uint8_t>().data() + views.back().size() ==
                                  flat.data() + expected.size());
    }
  }
}

TEST_CASE("Any number of pieces arrives exactly in a list split differently under each protocol") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, send_piece_lists};
  pair.run(receive_piece_lists(pair.peer));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

// Counts the timer's firings from the first byte of a message to its last.
void expect_timer_during_transfer(Side& side, bool sends) {
  Data data(20'000);
  const std::vector<MutableView> pieces(15'000, data);
  Outcome outcome;
  if (sends) {
    side.peer.async_send_data(1, pieces, outcome.handler());
  } else {
    side.peer.async_receive_data(1, pieces, outcome.handler());
  }
  int firings = 0;
  asio::steady_timer timer{side.io};
  std::function<void(error_code)> tick = [&](error_code) {
    if (outcome.calls != 0) return;
    const auto counters = side.peer.counters();
    if (counters.bytes_sent + counters.bytes_received > 0) ++firings;
    timer.expires_after(100us);
    timer.async_wait(tick);
  };
  tick({});
  side.run();
  EXPECT(outcome.is({}));
  EXPECT(firings >= 10);
}

TEST_CASE("A timer keeps firing on both sides while 300 MB in 15000 pieces move") {
  Pair pair{EACH_LINK, [](Child& child) {
              expect_timer_during_transfer(child, true);
              child.peer.close();
            }};
  expect_timer_during_transfer(pair, false);
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("With default settings a local peer gets shared memory and sizes and failure detection") {
  const Fabric fabric = EACH_LINK;
  Pair pair{fabric, [](Child& child) {
              child.peer.send_data(1, pattern(8 << 20), {.header = "meta"sv});
              child.parent.hear();
            }};
  CHECK(pair.peer.transport() == transport_of(fabric));
  halyard::Message message = pair.peer.receive(1);
  REQUIRE(message.size() == 8 << 20);
  CHECK(message.header().as_string() == "meta");
  CHECK(pair.peer.counters().bytes_received == 0);
  Data data(message.size());
  message.fetch(data);
  CHECK((data == pattern(8 << 20)));

  pair.child.kill();
  const Thrown thrown = thrown_by([&] { pair.peer.receive(1, {.timeout = 10s}); });
  CHECK(thrown.code == Error::peer_lost);
  CHECK(contains(thrown.what, pair.peer.peer_address()));
}

// Around each size at which the path changes.
std::vector<std::size_t> boundary_sizes() {
  std::vector<std::size_t> sizes{0, 1, 7, 8, 9, 15, 16, 17};
  for (const std::size_t edge :
       {76UL, 256UL, 2048UL, 2060UL, 16UL << 10, 32UL << 10, 64UL << 10, 256UL << 10, 1UL << 20}) {
    sizes.insert(sizes.end(), {edge + 1, edge, edge - 1, 3, 3, 3, 3, 3, 3});
  }
  return sizes;
}

TEST_CASE("Messages of one id arrive in send order whatever their size and protocol") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              std::deque<Data> sent;
              // From inside a handler of the worker, where bursts are batched.
              child.peer.async_flush([&](error_code) {
                for (const Protocol protocol : kProtocols) {
                  for (const std::size_t size : boundary_sizes()) {
                    const bool fits = size <= halyard::limits::max_eager_size;
                    child.peer.async_send_data(1, sent.emplace_back(pattern(size, sent.size())),
                                               {.protocol = fits ? protocol : Protocol::automatic},
                                               must_succeed);
                  }
                }
              });
              child.run();
              child.peer.close();
            }};
  std::size_t count = 0;
  for (std::size_t round = 0; round < kProtocols.size(); ++round) {
    for (const std::size_t size : boundary_sizes()) {
      CAPTURE(round, size);
      REQUIRE((receive_any_size(pair.peer, 1) == pattern(size, count++)));
    }
  }
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A message of over 4 GiB arrives whole") {
  // The pieces repeat one buffer, so that the test needs little memory.
  constexpr std::size_t piece = 1 << 20;
  constexpr std::size_t count = 4100;
  Pair pair{EACH_LINK, [](Child& child) {
              const Data body = pattern(piece);
              std::vector<ConstView> pieces(count, body);
              pieces.emplace_back("the end"sv);
              child.peer.send_data(1, pieces);
              child.peer.close();
            }};
  Data body(piece);
  std::string end(7, ' ');
  std::vector<MutableView> places(count, body);
  places.emplace_back(end);
  CHECK(pair.peer.receive_data(1, places).size() == (piece * count) + 7);
  CHECK(end == "the end");
  CHECK((body == pattern(piece)));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A receive from any peer tells who sent the message") {
  const Fabric fabric = EACH_LINK;
  Side server{settings_for(fabric)};
  auto listener = server.worker.listen("127.0.0.1:0");
  std::list<Client> clients;
  std::map<halyard::EndpointId, halyard::Endpoint> endpoints;
  for (int number = 0; number < 3; ++number) {
    clients.emplace_back(
        fabric, listener.address(),
        [](Child& child) {
          child.peer.send_data(UINT32_MAX, halyard::view_of(child.argument));
          int echo = -1;
          child.peer.receive_data(2, halyard::view_of(echo));
          EXPECT(echo == child.argument);
        },
        number);
    const auto endpoint = listener.accept();
    endpoints[endpoint.id()] = endpoint;
  }
  for (std::size_t i = 0; i < clients.size(); ++i) {
    int number = -1;
    const auto info = server.worker.receive_data(UINT32_MAX, halyard::view_of(number));
    CHECK(info.id() == UINT32_MAX);
    CHECK(endpoints.contains(info.sender()));
    server.worker.find_endpoint(info.sender()).send_data(2, halyard::view_of(number));
  }
  for (Client& client : clients) CHECK(client.succeeded());

  const auto gone = endpoints.begin()->first;
  endpoints.clear();
  CHECK_FALSE(server.worker.find_endpoint(gone));
}

TEST_CASE("An endpoint counts its messages and bytes") {
  Loopback loop{settings_for(EACH_LINK)};
  const Data large = pattern(1 << 20);
  loop.peer.send_data(1, "abc"sv);
  loop.peer.flush();
  CHECK(loop.other.counters().stored_bytes > 0);
  loop.peer.async_send_data(1, large, must_succeed);
  receive_any_size(loop.other, 1);
  receive_any_size(loop.other, 1);
  loop.run();

  const auto sent = loop.peer.counters();
  const auto received = loop.other.counters();
  CHECK((sent.eager_sent == 1 && sent.rendezvous_sent == 1 && sent.bytes_sent == large.size() + 3));
  CHECK((received.eager_received == 1 && received.rendezvous_received == 1));
  CHECK(received.bytes_received == sent.bytes_sent);
  CHECK(received.stored_bytes == 0);
}

}  // namespace
}  // namespace test
