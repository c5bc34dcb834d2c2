// Timeouts and Asio's cancellation.

#include <sys/mman.h>

#include <algorithm>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <deque>
#include <thread>

#include "support/catch.hpp"
#include "support/side.hpp"

namespace test {
namespace {

constexpr std::size_t kLarge = 64 << 20;

/// Memory that faults if anything touches it after its operation has completed.
class Mapping {
 public:
  Mapping()
      : view_{::mmap(nullptr, kLarge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
              kLarge} {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { ::munmap(view_.data(), kLarge); }

  [[nodiscard]] halyard::MutableView view() const { return view_; }

  auto handler(Outcome& outcome) const {
    return [this, &outcome](const error_code& error, const auto&... /*results*/) {
      EXPECT(::mprotect(view_.data(), kLarge, PROT_NONE) == 0);
      outcome.handler()(error);
    };
  }

 private:
  halyard::MutableView view_;
};

TEST_CASE("A cancelled send that nobody received frees its buffer and leaves no trace") {
  const Fabric fabric = ALL_FABRICS;
  const bool stopped = GENERATE(false, true);
  CAPTURE(fabric, stopped);
  Pair pair{fabric,
            [](Child& child) {
              Data room(kLarge, 7);
              child.parent.tell();
              if (child.argument == 0) child.run_until_told(child.parent);
              EXPECT(child.peer.receive_data(1, room).size() == 4);
              EXPECT(std::ranges::count(room, 7) == kLarge - 4);
              child.peer.wait_closed();
            },
            stopped ? 1 : 0};
  pair.child.hear();
  if (stopped) pair.child.stop();

  const Mapping buffer;
  Outcome send;
  asio::cancellation_signal signal;
  pair.peer.async_send_data(1, buffer.view(),
                            asio::bind_cancellation_slot(signal.slot(), buffer.handler(send)));
  pair.run_for(50ms);
  CHECK(send.calls == 0);
  signal.emit(asio::cancellation_type::total);
  pair.run();
  CHECK(send.is(asio::error::operation_aborted));

  pair.child.resume();
  pair.child.tell();
  pair.peer.send_data(1, "next"sv);
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A cancelled transfer ends without its connection unless UCX has its memory") {
  const Fabric fabric = ALL_FABRICS;
  const bool sends = GENERATE(false, true);
  const bool stalls = GENERATE(false, true);
  CAPTURE(fabric, sends, stalls);
  halyard::Settings settings = settings_for(fabric);
  settings.cancel_grace = stalls ? 100ms : 60s;
  Side side{settings};
  auto listener = side.worker.listen("127.0.0.1:0");
  // The child gets the transfer matched, and stands still before any of the payload has moved.
  const Client child{fabric, listener.address(),
                     [](Child& me) {
                       Data data(kLarge);
                       Outcome transfer;
                       if (me.argument != 0) {
                         me.peer.receive(1).async_fetch(data, transfer.handler());
                       } else {
                         me.peer.async_send_data(1, data, transfer.handler());
                       }
                       me.peer.async_send_data(2, {}, must_succeed);
                       me.parent.hear();
                       me.run();
                       me.parent.tell(transfer.error.message());
                       me.run_until_told(me.parent);
                     },
                     sends ? 1 : 0};
  side.peer = listener.accept();
  const Client bystander{fabric, listener.address(), [](Child& me) {
                           me.peer.receive(1).reply({});
                           me.peer.wait_closed();
                         }};
  auto other = listener.accept();

  const Mapping buffer;
  Outcome transfer;
  asio::cancellation_signal signal;
  auto handler = asio::bind_cancellation_slot(signal.slot(), buffer.handler(transfer));
  if (sends) {
    side.peer.async_send_data(1, buffer.view(), handler);
  } else {
    side.peer.async_receive_data(1, buffer.view(), handler);
  }
  side.peer.receive(2);
  signal.emit(asio::cancellation_type::terminal);
  if (!stalls) child.tell();
  side.run();
  const bool is_cut_off = sends && stalls && fabric == Fabric::shared_memory_by_ucx;
  const error_code at_the_end = sends && !stalls ? error_code{} : asio::error::operation_aborted;
  CHECK(transfer.is(is_cut_off ? Error::outcome_unknown : at_the_end));
  CHECK(side.peer.is_open() == !is_cut_off);
  if (stalls) child.tell();
  const error_code at_the_peer = sends && stalls ? Error::withdrawn : error_code{};
  CHECK(side.run_until_told(child) == (is_cut_off ? Error::peer_lost : at_the_peer).message());
  if (!sends) CHECK(receive_any_size(side.peer, 1).size() == kLarge);
  CHECK_NOTHROW(other.call(1, {}, {.timeout = 30s}));
}

constexpr int kNumbers = kSanitized ? 20'000 : 100'000;

void send_numbers_unevenly(Child& child) {
  for (int i = 0; i < kNumbers; ++i) {
    // A slow receiver would otherwise never have to wait.
    if (i == kNumbers / 2) child.parent.hear();
    if (i % 100 == 0) std::this_thread::sleep_for(std::chrono::microseconds{i % 700});
    child.peer.send_data(1, halyard::view_of(i),
                         {.protocol = i % 50 == 1 ? Protocol::rendezvous : Protocol::automatic});
  }
  child.peer.close();
}

Task receive_with_tiny_timeouts(halyard::Endpoint peer, const Line& sender, int& timeouts) {
  for (int expected = 0, number = -1; expected < kNumbers;) {
    const halyard::Options options{.timeout = std::chrono::nanoseconds{expected % 5000}};
    const auto [error, info] = co_await peer.async_receive_data(
        1, halyard::view_of(number), options, asio::as_tuple(asio::use_awaitable));
    EXPECT(!error || error == asio::error::timed_out);
    EXPECT(number == (error ? expected - 1 : expected));
    if (error && timeouts == 0) sender.tell();
    ++(error ? timeouts : expected);
  }
}

Task receive_against_a_timer(halyard::Endpoint peer, const Line& sender, int& timeouts) {
  asio::steady_timer timer{peer.get_executor()};
  for (int expected = 0, number = -1; expected < kNumbers;) {
    timer.expires_after(std::chrono::nanoseconds{expected % 5000});
    const auto [order, error, info, timer_error] =
        co_await asio::experimental::make_parallel_group(
            peer.async_receive_data(1, halyard::view_of(number)), timer.async_wait(asio::deferred))
            .async_wait(asio::experimental::wait_for_one{}, asio::use_awaitable);
    EXPECT(!error || error == asio::error::operation_aborted);
    // A receive that gave its message back has written it, and the next must write it again.
    EXPECT(number == expected || (error && number == -1));
    number = -1;
    if (error && timeouts == 0) sender.tell();
    ++(error ? timeouts : expected);
  }
}

TEST_CASE("Receives that keep being cut short get each of 100000 messages once and in order",
          "[busy]") {
  const auto receive_all = GENERATE(receive_with_tiny_timeouts, receive_against_a_timer);
  Pair pair{EACH_LINK, send_numbers_unevenly};
  int timeouts = 0;
  pair.run(receive_all(pair.peer, pair.child, timeouts));
  CHECK(timeouts > 0);
  CHECK(thrown_by([&] { pair.peer.receive(1); }).code == asio::error::eof);
  CHECK(pair.child.succeeded());
}

TEST_CASE("Every operation that can wait takes a timeout and a cancellation") {
  const bool by_signal = GENERATE(false, true);
  Pair pair{EACH_LINK, [](Child& child) {
              child.peer.async_call(1, {}, must_succeed);
              child.parent.tell();
              child.parent.hear();
            }};
  halyard::Message call = pair.peer.receive(1);
  pair.child.hear();
  const asio::ip::tcp::acceptor silent{pair.io, {asio::ip::address_v4::loopback(), 0}};

  std::deque<Outcome> outcomes;
  std::deque<asio::cancellation_signal> signals;
  const auto token = [&] {
    return asio::bind_cancellation_slot(signals.emplace_back().slot(),
                                        outcomes.emplace_back().handler());
  };
  const halyard::Options options{.timeout = by_signal ? halyard::Timeout{} : 20ms};
  const halyard::SendOptions unfetched{.protocol = Protocol::rendezvous,
                                       .timeout = options.timeout};
  const auto cut_short = [&] {
    for (auto& signal : signals)
      signal.emit(by_signal ? asio::cancellation_type::partial : asio::cancellation_type::none);
    pair.run();
  };
  pair.peer.send_data(2, {});
  pair.peer.async_flush(options, token());
  pair.peer.async_send_data(1, "a"sv, unfetched, token());
  pair.peer.async_call(1, {}, {.timeout = options.timeout}, token());
  call.async_reply("a"sv, unfetched, token());
  pair.peer.async_receive(2, options, token());
  pair.peer.async_receive_data(2, {}, options, token());
  pair.worker.async_receive(2, options, token());
  pair.worker.async_receive_data(2, {}, options, token());
  pair.peer.async_wait_closed(options, token());
  pair.listener.async_accept(options, token());
  pair.worker.async_connect(":" + std::to_string(silent.local_endpoint().port()), options, token());
  cut_short();
  CHECK(pair.peer.is_open());
  pair.peer.async_close(options, token());
  cut_short();
  CHECK_FALSE(pair.peer.is_open());

  for (const Outcome& outcome : outcomes) {
    CHECK(outcome.is(by_signal ? asio::error::operation_aborted : asio::error::timed_out));
  }
}

TEST_CASE("Sends that time out behind a full queue or without credit never arrive") {
  const Fabric fabric = ALL_FABRICS;
  CAPTURE(fabric);
  Pair pair{fabric, [](Child& child) {
              child.parent.tell();
              const std::size_t sent = std::stoul(child.parent.hear());
              for (std::size_t i = 0; i < sent; ++i) {
                EXPECT(receive_any_size(child.peer, 1) == pattern(100'000, i));
              }
              EXPECT(receive_any_size(child.peer, 1).empty());
              child.peer.wait_closed();
            }};
  pair.child.hear();
  std::size_t sent = 0;
  for (int failures = 0; failures < 5;) {
    error_code error;
    pair.peer.send_data(1, pattern(100'000, sent), {.protocol = Protocol::eager, .timeout = 5ms},
                        error);
    REQUIRE((!error || error == asio::error::timed_out));
    if (error) {
      ++failures;
    } else {
      ++sent;
    }
  }
  pair.child.tell(std::to_string(sent));
  pair.peer.send_data(1, {});
  pair.peer.close();
  CHECK(pair.child.succeeded());
}

TEST_CASE("A late reply is dropped and a withdrawn message cannot be fetched") {
  Loopback loop{settings_for(EACH_LINK)};
  Outcome call;
  loop.peer.async_call(1, "a"sv, {.protocol = Protocol::rendezvous, .timeout = 200ms},
                       call.handler());
  halyard::Message late = loop.other.receive(1);
  loop.run();
  CHECK(call.is(asio::error::timed_out));
  std::string room(1, ' ');
  CHECK(thrown_by([&] { late.fetch(room); }).code == Error::withdrawn);
  late.reply("late"sv);

  std::size_t size = 0;
  loop.peer.async_call(1, {}, [&](error_code, const halyard::Message& got) { size = got.size(); });
  loop.other.receive(1).reply("in time"sv);
  loop.run();
  CHECK(size == 7);
}

TEST_CASE("A receive with no time at all still takes what has arrived") {
  Pair pair{Fabric::shared_memory, [](Child& child) {
              for (;;) {
                child.parent.hear();
                for (int ahead = 0; ahead < 20; ++ahead) child.peer.send_data(2, {});
                child.peer.send_data(1, {});
                child.parent.tell();
              }
            }};
  for (int i = 0; i < 20; ++i) {
    pair.run_for(5ms);
    pair.child.tell();
    pair.child.hear();
    REQUIRE_NOTHROW(pair.peer.receive(1, {.timeout = 0s}));
  }
}

}  // namespace
}  // namespace test
