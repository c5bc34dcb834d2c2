#include <algorithm>
#include <array>

#include "support/catch.hpp"
#include "support/environment.hpp"
#include "support/side.hpp"

namespace test {
namespace {

namespace limits = halyard::limits;
using halyard::ConstView;

error_code send_error(halyard::Endpoint& peer, halyard::ConstPieces pieces,
                      const halyard::SendOptions& options = {}) {
  error_code error;
  peer.send_data(1, std::move(pieces), options, error);
  return error;
}

TEST_CASE("A send past a limit gets a named error and sends nothing") {
  Pair pair{EACH_LINK, [](Child& child) {
              const halyard::Message message = child.peer.receive(1);
              EXPECT(std::ranges::equal(message.header().as_span<std::uint8_t>(),
                                        pattern(limits::max_header_size)));
              EXPECT(message.piece_sizes().size() == limits::max_pieces);
              EXPECT(message.size() == limits::max_eager_size);
              EXPECT(message.protocol() == Protocol::eager);
            }};
  auto& peer = pair.peer;
  const Data data = pattern(limits::max_eager_size + 1);
  const ConstView view{data};
  CHECK(send_error(peer, {}, {.header = view.subview(0, limits::max_header_size + 1)}) ==
        Error::header_too_large);
  CHECK(send_error(peer, std::vector<ConstView>(limits::max_pieces + 1)) == Error::too_many_pieces);
  CHECK(send_error(peer, data, {.protocol = Protocol::eager}) == Error::eager_too_large);
  CHECK(send_error(peer, ConstView{nullptr, 8}) == Error::invalid_piece);
  CHECK(send_error(peer, {}, {.header = ConstView{nullptr, 8}}) == Error::invalid_piece);

  // All limits at once.
  const std::vector pieces(limits::max_pieces,
                           view.subview(0, limits::max_eager_size / limits::max_pieces));
  peer.send_data(1, pieces,
                 {.header = view.subview(0, limits::max_header_size), .protocol = Protocol::eager});
  peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("Forced eager that the peer's credit could never hold fails instead of waiting") {
  Loopback loop{{.credit_bytes = limits::min_credit_bytes}};
  CHECK(send_error(loop.peer, pattern(limits::min_credit_bytes), {.protocol = Protocol::eager}) ==
        Error::eager_too_large);
}

TEST_CASE("Too small a buffer leaves the message to be received") {
  const auto protocol = GENERATE(Protocol::eager, Protocol::rendezvous);
  Pair pair{EACH_LINK,
            [](Child& child) {
              child.parent.hear();
              for (std::size_t i = 0; i < 2; ++i) {
                child.peer.send_data(1, pattern(100, i),
                                     {.protocol = static_cast<Protocol>(child.argument)});
              }
              child.peer.close();
            },
            static_cast<int>(protocol)};
  Data small(99);
  Data enough(100);

  // Once waiting for the message, and once finding it there.
  Outcome waiting;
  pair.peer.async_receive_data(1, small, waiting.handler());
  pair.child.tell();
  pair.run();
  CHECK(waiting.is(Error::buffer_too_small));
  error_code error;
  CHECK(pair.worker.receive_data(1, small, error).size() == 100);
  CHECK(error == Error::buffer_too_small);
  pair.peer.receive_data(1, halyard::MutableView{nullptr, 100}, error);
  CHECK(error == Error::invalid_piece);
  pair.peer.receive_data(1, enough, error);
  CHECK_FALSE(error);
  CHECK(enough == pattern(100, 0));

  halyard::Message message = pair.peer.receive(1);
  CHECK(thrown_by([&] { message.fetch(small); }).code == Error::buffer_too_small);
  CHECK(thrown_by([&] { static_cast<void>(message.split(small)); }).code ==
        Error::buffer_too_small);
  message.fetch(enough);
  CHECK(enough == pattern(100, 1));
  CHECK(thrown_by([&] { message.fetch(enough); }).code == Error::already_fetched);
  CHECK(small == Data(99));
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

constexpr std::size_t kHeaders = 3000;
std::size_t header_size(std::size_t i) { return i * 131 % (limits::max_header_size + 1); }

Task send_and_overwrite(halyard::Endpoint peer) {
  Data header;
  for (std::size_t i = 0; i < kHeaders; ++i) {
    header = pattern(header_size(i), i);
    co_await peer.async_send_data(1, header,
                                  {.header = header, .protocol = static_cast<Protocol>(i % 3)});
    std::ranges::fill(header, 0);
  }
  co_await peer.async_close();
}

TEST_CASE("A header overwritten as soon as its send completes arrives exact") {
  Pair pair{EACH_LINK, [](Child& child) { child.run(send_and_overwrite(child.peer)); }};
  Data payload(limits::max_header_size);
  for (std::size_t i = 0; i < kHeaders; ++i) {
    const auto info = pair.peer.receive_data(1, payload);
    const Data expected = pattern(header_size(i), i);
    REQUIRE(std::ranges::equal(info.header().as_span<std::uint8_t>(), expected));
    REQUIRE(std::equal(expected.begin(), expected.end(), payload.begin()));
  }
  pair.peer.wait_closed();
  CHECK(pair.child.succeeded());
}

TEST_CASE("An empty handle is a named error") {
  halyard::Endpoint endpoint;
  halyard::Message message;
  halyard::Listener listener;
  CHECK(send_error(endpoint, {}) == Error::empty_handle);
  CHECK_FALSE(endpoint.is_open());
  CHECK(thrown_by([&] { endpoint.async_flush(must_succeed); }).code == Error::empty_handle);
  CHECK(thrown_by([&] { static_cast<void>(endpoint.counters()); }).code == Error::empty_handle);
  CHECK(thrown_by([&] { message.fetch({}); }).code == Error::empty_handle);
  CHECK(thrown_by([&] { listener.accept(); }).code == Error::empty_handle);
}

TEST_CASE("A runtime refuses a bad setting and names it") {
  const auto complaint = [](const halyard::Settings& settings) {
    const Thrown thrown = thrown_by([&] { const halyard::Runtime runtime{settings}; });
    CHECK(thrown.code == Error::bad_setting);
    return thrown.what;
  };
  CHECK(contains(complaint({.credit_bytes = 10}), "credit_bytes"));
  CHECK(contains(complaint({.ucx = {{"RNDV_THRESH", "soon"}}}), "RNDV_THRESH"));
  CHECK(contains(complaint({.ucx = {{"MAX_EAGER_RAILS", "2"}}}), "MAX_EAGER_RAILS"));
  CHECK(contains(complaint({.ucx = {{"MM_SEG_SIZE", "64k"}}}), "would damage"));
  const ScopedVariable variable{"UCX_RNDV_THRESH", "soon"};
  CHECK(contains(complaint({}), "RNDV_THRESH"));
}

}  // namespace
}  // namespace test
