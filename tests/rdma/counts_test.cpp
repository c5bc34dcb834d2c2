// Round trips, messages and registrations of sends on a real verbs stack.

#include <algorithm>
#include <deque>

#include "rdma/on_card.hpp"

namespace test {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

// One round trip is the receiver's read. The other is the offer, and the answer to it.
TEST_CASE_METHOD(TwoWorkers,
                 "A send of 1 MiB takes two round trips and is read while its sender computes") {
  CHECK(fewest_messages([&](std::size_t seed) {
          const Data data = pattern(kMebibyte, seed);
          Data room(kMebibyte);
          Outcome sent;
          Outcome received;
          far.peer.async_receive_data(1, room, received.handler());
          near.peer.async_send_data(1, data, sent.handler());
          run_until({&far}, [&] { return received.calls != 0; });
          CHECK((received.is({}) && room == data));
          run_until({&near}, [&] { return sent.calls != 0; });
          CHECK(sent.is({}));
        }) == 4);
  CHECK(card.has_sent(kMebibyte));
}

TEST_CASE_METHOD(TwoWorkers, "Many sends are in flight at once and a small message passes them") {
  constexpr std::size_t count = 32;
  const Data data = pattern(64 << 10);
  std::deque<Outcome> sent(count);
  for (halyard::MessageId id = 0; id < count; ++id)
    near.peer.async_send_data(id, data, sent[id].handler());
  const int small = 7;
  near.peer.async_send_data(count, halyard::view_of(small), must_succeed);

  int passing = 0;
  far.peer.receive_data(count, halyard::view_of(passing));
  CHECK(passing == small);
  for (halyard::MessageId id = count; id-- > 0;) {
    Data room(data.size());
    far.peer.receive_data(id, room);
    CHECK(room == data);
  }
  near.run();
  CHECK(std::ranges::all_of(sent, [](const Outcome& outcome) { return outcome.is({}); }));
}

TEST_CASE_METHOD(TwoWorkers, "A buffer that is sent or received again is not registered again") {
  const Data data = pattern(kMebibyte);
  Data room(kMebibyte);
  const auto exchange = [&] {
    // As an offer, after a pull, and into the receiver's own memory.
    for (const halyard::Timeout timeout : {halyard::Timeout{}, halyard::Timeout{1h}}) {
      for (const bool names_peer : {true, false}) {
        names_peer ? far.peer.async_receive_data(1, room, must_succeed)
                   : far.worker.async_receive_data(1, room, must_succeed);
        REQUIRE(!with_both([&](auto handler) {
          near.peer.async_send_data(1, data, {.timeout = timeout}, handler);
        }));
        far.run();
      }
    }
    return objects_on_card("mr");
  };
  const auto before = objects_on_card("mr");
  const auto first = exchange();
  CHECK(first.size() >= before.size() + 2);
  CHECK(exchange() == first);
  CHECK(room == data);
}

TEST_CASE_METHOD(TwoWorkers,
                 "An endpoint that is dropped with an offer out still ends in good order") {
  const Data data = pattern(kMebibyte);
  Outcome sent;
  near.peer.async_send_data(1, data, sent.handler());
  near.peer = {};
  run_both_until([&] { return sent.calls != 0; });
  CHECK(sent.is(asio::error::operation_aborted));
  CHECK(!with_both([&](auto handler) { far.peer.async_wait_closed(handler); }));
}

TEST_CASE_METHOD(TwoWorkers, "A receive with a timeout never waits for a sender that computes") {
  static constexpr std::array<std::uint8_t, 100'000> in_read_only_pages{1, 2, 3};
  const Data data = pattern(in_read_only_pages.size());
  const halyard::ConstView whole = data;
  Data room(data.size());
  const std::vector short_and_long{whole.subview(0, 1024), whole.subview(1024)};
  near.peer.async_send_data(1, short_and_long, must_succeed);
  far.peer.receive_data(1, room, {.timeout = 100s});
  CHECK(room == data);

  Data two_chunks((4 << 20) + 1);
  const Data sent = pattern(two_chunks.size());
  near.peer.async_send_data(1, sent, must_succeed);
  far.peer.receive_data(1, two_chunks, {.timeout = 100s});
  CHECK((two_chunks == sent));

  // These need their sender: for a target of two pieces, a constant source, and a tiny piece.
  const std::vector halves{halyard::MutableView{room}.subview(0, 50'000),
                           halyard::MutableView{room}.subview(50'000)};
  near.peer.async_send_data(2, whole, must_succeed);
  near.peer.async_send_data(3, halyard::ConstView{in_read_only_pages}, must_succeed);
  near.peer.async_send_data(4, std::vector{whole.subview(0, 16), whole.subview(16)}, must_succeed);
  for (const halyard::MessageId id : {2U, 3U, 4U}) {
    error_code error;
    id == 2 ? far.peer.receive_data(id, halves, {.timeout = 200ms}, error)
            : far.peer.receive_data(id, room, {.timeout = 200ms}, error);
    CHECK(error == asio::error::timed_out);
  }
  for (const halyard::MessageId id : {2U, 3U, 4U}) {
    CHECK(!with_both([&](auto handler) { far.peer.async_receive_data(id, room, handler); }));
    CHECK((id == 3 ? std::ranges::equal(room, in_read_only_pages) : room == data));
  }
}

TEST_CASE_METHOD(TwoWorkers, "A sender that aborts is not read afterwards") {
  Data data = pattern(kMebibyte);
  Outcome sent;
  near.peer.async_send_data(1, data, sent.handler());
  halyard::Message message = far.peer.receive(1);
  near.peer.abort();
  run_until({&near}, [&] { return sent.calls != 0; });
  std::ranges::fill(data, 0xee);
  Data room(kMebibyte);
  error_code error;
  message.fetch(room, error);
  CHECK(error == Error::peer_lost);
  CHECK(room == Data(kMebibyte));
}

TEST_CASE_METHOD(TwoWorkers,
                 "Connecting again makes no new UCX worker and ends no other connection") {
  halyard::Endpoint lasting = near.peer;
  halyard::Endpoint lastings_peer = far.peer;
  const auto queues = objects_on_card("cq");
  REQUIRE(!queues.empty());
  const Data data = pattern(100'000);
  Data room(data.size());
  for (int round = 0; round < 6; ++round) {
    connect();
    near.peer.async_send_data(1, data, must_succeed);
    far.peer.receive_data(1, room);
    near.run();
    if (round % 2 == 0) near.peer.abort();
    if (round != 3) continue;
    lasting.async_send_data(1, data, must_succeed);
    lastings_peer.receive_data(1, room);
    near.run();
    lasting = lastings_peer = {};
  }
  CHECK(objects_on_card("cq") == queues);
}

}  // namespace
}  // namespace test
