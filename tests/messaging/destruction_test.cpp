// Aborting and destroying with work pending, and handlers that throw.

#include <algorithm>
#include <array>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <deque>
#include <memory>
#include <stdexcept>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

using halyard::Endpoint;
using halyard::Message;

/// Handlers that own their buffers, and count both their calls and their destruction.
struct Tally {
  auto handler(std::shared_ptr<Data> buffer = {}) {
    return [&outcome = outcomes.emplace_back(), alive = alive, buffer = std::move(buffer)](
               const error_code& error, const auto&... /*results*/) { outcome.handler()(error); };
  }
  [[nodiscard]] bool all_destroyed() const { return alive.use_count() == 1; }
  [[nodiscard]] bool all_ran(int calls) const {
    return std::ranges::all_of(outcomes, [&](const Outcome& one) { return one.calls == calls; });
  }

  std::deque<Outcome> outcomes;
  std::shared_ptr<int> alive = std::make_shared<int>();
};

// Leaves transfers half done in both directions.
void match_some_and_stand_still(Child& child) {
  Data data(8 << 20);
  for (int i = 0; i < 3; ++i) {
    child.peer.async_send_data(2, data, must_succeed);
    child.peer.receive(1).async_fetch(data, must_succeed);
  }
  child.peer.send_data(3, {});
  child.parent.hear();
}

TEST_CASE("With 200 operations pending on a stopped peer any way of ending ends each once") {
  enum class Ending : std::uint8_t { abort, endpoint, worker, context };
  const Fabric fabric = ALL_FABRICS;
  const Ending ending = GENERATE(Ending::abort, Ending::endpoint, Ending::worker, Ending::context);
  CAPTURE(fabric, ending);
  Tally tally;
  auto io = std::make_unique<asio::io_context>();
  auto worker =
      std::make_unique<halyard::Worker>(halyard::Runtime{settings_for(fabric)}, io->get_executor());
  auto listener = worker->listen("127.0.0.1:0");
  const Client child{fabric, listener.address(), match_some_and_stand_still};
  Endpoint peer = listener.accept();
  for (int i = 0; i < 100; ++i) {
    const auto out = std::make_shared<Data>(i < 3 ? 8 << 20 : 1000);
    const auto in = std::make_shared<Data>(out->size());
    peer.async_send_data(1, *out, {.protocol = Protocol::rendezvous}, tally.handler(out));
    peer.async_receive_data(2, *in, tally.handler(in));
  }
  peer.receive(3);
  child.stop();

  if (ending == Ending::abort) peer.abort();
  if (ending == Ending::endpoint) peer = {};
  if (ending == Ending::worker) worker.reset();
  if (ending == Ending::context) {
    io.reset();
    CHECK(tally.all_ran(0));
  } else {
    io->run();
    CHECK(tally.all_ran(1));
    CHECK(tally.outcomes.back().is(asio::error::operation_aborted));
  }
  CHECK(tally.all_destroyed());
}

/// One of everything, with work pending on each.
struct World {
  static constexpr std::size_t kParts = 6;

  World(const halyard::Runtime& runtime, Tally& tally)
      : worker{std::in_place, runtime, io->get_executor()},
        listener{worker->listen("127.0.0.1:0")},
        client{worker->connect(listener.address())},
        server{listener.accept()} {
    const auto data = std::make_shared<Data>(300'000);
    client.async_call(1, *data, tally.handler(data));
    client.async_send_data(2, *data, tally.handler(data));
    client.send_data(3, "stored"sv);
    message = server.receive(1);
    server.async_receive(4, tally.handler());
    worker->async_receive(4, tally.handler());
    listener.async_accept(tally.handler());
    worker->set_handler(4, [alive = tally.alive](const Message&) {});
  }

  void destroy(std::size_t part) {
    if (part == 0) worker.reset();
    if (part == 1) listener = {};
    if (part == 2) client = {};
    if (part == 3) server = {};
    if (part == 4) message = {};
    if (part == 5) io.reset();
  }

  std::unique_ptr<asio::io_context> io = std::make_unique<asio::io_context>();
  std::optional<halyard::Worker> worker;
  halyard::Listener listener;
  Endpoint client;
  Endpoint server;
  Message message;
};

TEST_CASE("Everything can be destroyed in any order with work pending") {
  const halyard::Runtime runtime{settings_for(EACH_LINK)};
  std::array<std::size_t, World::kParts> order{0, 1, 2, 3, 4, 5};
  std::size_t descriptors = 0;
  for (bool more = true, polls = false; more; polls = !polls) {
    CAPTURE(order, polls);
    Tally tally;
    World world{runtime, tally};
    for (const std::size_t part : order) {
      world.destroy(part);
      if (polls && world.io) world.io->poll();
    }
    REQUIRE(tally.all_destroyed());
    for (const Outcome& outcome : tally.outcomes) REQUIRE(outcome.calls <= 1);
    descriptors = descriptors == 0 ? open_descriptors() : descriptors;
    REQUIRE(open_descriptors() == descriptors);
    // Every seventh order has each pair of parts both ways round many times.
    for (int i = 0; i < 7 && more; ++i) more = std::ranges::next_permutation(order).found;
  }
}

TEST_CASE("Everything can be destroyed from inside a handler") {
  const halyard::Runtime runtime{settings_for(EACH_LINK)};
  const bool in_message_handler = GENERATE(false, true);
  constexpr std::size_t parts = World::kParts - 1;
  for (std::size_t first = 0; first < parts; ++first) {
    CAPTURE(in_message_handler, first);
    Tally tally;
    World world{runtime, tally};
    const auto destroy_all = [&](const auto&... /*results*/) {
      for (std::size_t i = 0; i < parts; ++i) world.destroy((first + i) % parts);
    };
    if (!in_message_handler) {
      world.server.async_receive(3, destroy_all);
    } else if (world.worker) {
      world.worker->set_handler(3, destroy_all);
    }
    world.io->run();
    CHECK(tally.all_ran(1));
    CHECK(tally.all_destroyed());
  }
}

Task own_everything_and_wait(halyard::Settings settings, std::shared_ptr<int> /*alive*/,
                             bool& waiting) {
  halyard::Worker worker{halyard::Runtime{settings}, co_await asio::this_coro::executor};
  auto listener = worker.listen("127.0.0.1:0");
  auto peer = co_await worker.async_connect(listener.address());
  waiting = true;
  co_await peer.async_receive(1);
}

TEST_CASE("Destroying the context frees a coroutine that owns the worker which it waits for") {
  const auto alive = std::make_shared<int>();
  {
    asio::io_context io;
    bool waiting = false;
    asio::co_spawn(io, own_everything_and_wait(settings_for(EACH_LINK), alive, waiting),
                   asio::detached);
    while (io.run_one() != 0 && !waiting) {
    }
    CHECK(alive.use_count() == 2);
  }
  CHECK(alive.use_count() == 1);
}

TEST_CASE("Handles that outlive their worker give named errors") {
  Loopback loop;
  loop.peer.send_data(1, "held"sv);
  Message held = loop.other.receive(1);
  std::optional{std::move(loop.worker)}.reset();
  CHECK(thrown_by([&] { loop.peer.send_data(1, {}); }).code == Error::endpoint_closed);
  CHECK(thrown_by([&] { loop.peer.receive(1); }).code == Error::endpoint_closed);
  CHECK(thrown_by([&] { loop.listener.accept(); }).code == Error::listener_closed);
  Outcome late;
  loop.other.async_flush(late.handler());
  loop.run();
  CHECK(late.is(Error::endpoint_closed));
  std::string text(4, ' ');
  held.fetch(text);
  CHECK(text == "held");
}

TEST_CASE("A handler's exception leaves the loop and the next run loses nothing") {
  Loopback loop{settings_for(EACH_LINK)};
  std::vector<std::size_t> sizes;
  const auto note_and_throw = [&](const Message& message) {
    sizes.push_back(message.size());
    if (sizes.size() == 20) loop.worker.clear_handler(1);
    throw std::runtime_error{"from a handler"};
  };
  const Data data(20);
  for (std::size_t i = 0; i < 20; ++i) {
    if (i < 10)
      loop.other.async_receive(1, [&](error_code, const Message& one) { note_and_throw(one); });
    loop.peer.send_data(1, std::span{data}.first(i));
  }
  loop.peer.flush();
  loop.worker.set_handler(1, note_and_throw);
  for (std::size_t i = 0; i < 20; ++i) {
    REQUIRE_THROWS_AS(loop.io.run(), std::runtime_error);
    REQUIRE(sizes.size() == i + 1);
    REQUIRE(sizes.back() == i);
  }
  CHECK_NOTHROW(loop.io.run());
}

}  // namespace
}  // namespace test
