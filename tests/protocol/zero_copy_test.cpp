// Chunks that a link reads straight from the sender's memory, with a pull or as an offer.

#include <deque>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using protocol::Cancellation;

constexpr std::size_t kFourChunks = 1600;

/// With room for all frames, and no cancellation that may not close the link.
struct ZeroCopyRig {
  explicit ZeroCopyRig(bool closing_stops_reads = true, bool in_job = false)
      : sizes{[&] {
          protocol::Link::Sizes chosen = kSizes;
          chosen.closing_stops_reads = closing_stops_reads;
          chosen.reads_alone = true;
          return chosen;
        }()},
        a{matcher_a, true, 1, in_job, sizes},
        b{matcher_b, false, 2, in_job, sizes} {
    a.link.capacity = b.link.capacity = SIZE_MAX;
    settle();
  }

  /// All that `b` can do while `a` computes.
  void run_receiver() {
    while (a.deliver_to(b) || b.pump() || b.land()) {
    }
  }

  /// All that `a` can do while `b` computes. False if there was nothing.
  bool run_sender() {
    bool any = false;
    while (b.deliver_to(a) || a.pump() || a.take_answer()) any = true;
    return any;
  }

  void settle() {
    do {
      run_receiver();
    } while (run_sender());
  }

  /// Half round trips until both have ended. Frames take one, and a read takes two.
  int count_trips(const Send& send, const Receive& receive) {
    int trips = 0;
    while (send.pending() || receive.pending()) {
      trips += a.link.in_flight.empty() ? 0 : 1;
      while (a.deliver_to(b) || b.pump()) {
      }
      trips += b.link.landings.empty() ? 0 : 2;
      run_receiver();
      trips += send.pending() && run_sender() ? 1 : 0;
    }
    return trips;
  }

  protocol::Link::Sizes sizes;
  protocol::Matcher matcher_a;
  protocol::Matcher matcher_b;
  End a;
  End b;
};

TEST_CASE(
    "A zero-copy send takes two round trips unless it must be confirmed or can be cancelled") {
  const auto [closing_stops_reads, has_timeout, half_trips] =
      GENERATE(table<bool, bool, int>({{true, false, 4}, {false, false, 5}, {true, true, 7}}));
  Send send{1, pattern(kFourChunks)};
  send.has_timeout = has_timeout;
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig{closing_stops_reads};
  receive.start_at(rig.b);
  rig.a.channel.start_send(send);
  CHECK(rig.count_trips(send, receive) == half_trips);
  CHECK((send.succeeded() && receive.got(send.data)));
  CHECK(rig.a.channel.counters().bytes_sent == kFourChunks);
  CHECK(rig.b.channel.counters().bytes_received == kFourChunks);
}

TEST_CASE("Offers are read while their sender computes, also by late receives and with timeouts") {
  const bool has_timeout = GENERATE(false, true);
  std::deque<Send> sends;
  std::deque<Receive> receives;
  ZeroCopyRig rig{true, true};
  for (std::size_t i = 0; i < 8; ++i)
    rig.a.channel.start_send(sends.emplace_back(1, pattern(kFourChunks, i)));
  rig.run_receiver();
  for (const Send& send : sends) {
    Receive& receive = receives.emplace_back(1, kFourChunks);
    receive.has_timeout = has_timeout;
    receive.start_at(rig.b);
    rig.run_receiver();
    CHECK(receive.got(send.data));
  }
  rig.run_sender();
  CHECK(std::ranges::all_of(sends, &Send::succeeded));
  CHECK(rig.matcher_b.offered_chunks() == 0);
}

TEST_CASE("Pulled chunks are all in flight at once, and messages and acknowledgements pass them") {
  Send send{1, pattern(32 * kSizes.most_zero_copy)};
  send.has_timeout = true;
  Receive receive{1, send.data.size()};
  Send small{2, pattern(10)};
  Receive passing{2, 10};
  ZeroCopyRig rig;
  receive.start_at(rig.b);
  passing.start_at(rig.b);
  rig.a.channel.start_send(send);
  rig.run_receiver();
  rig.run_sender();
  rig.a.channel.start_send(small);
  rig.a.channel.ping();
  while (rig.a.pump() || rig.a.deliver_to(rig.b) || rig.b.pump() || rig.b.deliver_to(rig.a)) {
  }
  CHECK(rig.b.link.landings.size() == 32);
  CHECK(passing.got(small.data));
  CHECK(rig.a.channel.all_acknowledged());
  rig.settle();
  CHECK((send.succeeded() && receive.got(send.data)));
}

TEST_CASE(
    "A failed zero-copy send ends only when the link gives its memory back, and never arrives") {
  const bool closing_stops_reads = GENERATE(true, false);
  Send send{1, pattern(kFourChunks)};
  send.has_timeout = GENERATE(true, false);
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig{closing_stops_reads};
  receive.start_at(rig.b);
  rig.a.channel.start_send(send);
  while (rig.a.deliver_to(rig.b) || rig.b.pump() || rig.b.deliver_to(rig.a) || rig.a.pump()) {
  }
  CHECK(rig.a.channel.cancel(send, halyard::aborted()) == Cancellation::too_late);
  rig.a.channel.fail(Error::outcome_unknown);
  CHECK(send.pending());
  rig.a.cut(Error::outcome_unknown);
  CHECK(send.ended_with(Error::outcome_unknown));
  rig.run_receiver();
  CHECK(receive.pending());
}

TEST_CASE("An offer succeeds although its receiver left before the sender polled again") {
  Send send{1, pattern(kFourChunks)};
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig;
  receive.start_at(rig.b);
  rig.a.channel.start_send(send);
  rig.run_receiver();
  rig.b.channel.leave(protocol::Receiver::Discard::all);
  rig.b.pump();
  rig.a.channel.mute();
  while (rig.a.take_answer() || rig.b.deliver_to(rig.a) || rig.a.pump()) {
  }
  CHECK((send.succeeded() && receive.got(send.data) && rig.a.channel.ended()));
}

TEST_CASE("A send whose chunks are refused after they were asked for ends with its connection") {
  Send send{1, pattern(kFourChunks)};
  send.has_timeout = GENERATE(false, true);
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig{GENERATE(false, true)};
  receive.start_at(rig.b);
  rig.a.channel.start_send(send);
  rig.a.deliver_to(rig.b);
  rig.b.pump();
  rig.b.deliver_to(rig.a);
  rig.a.pump();
  rig.b.channel.leave(protocol::Receiver::Discard::all);
  while (rig.a.deliver_to(rig.b) || rig.a.take_answer()) {
  }
  rig.a.pump();
  CHECK((send.pending() && rig.a.link.in_flight.empty()));
  rig.settle();
  CHECK(send.ended_with(Error::peer_closed));
}

TEST_CASE("An offered chunk that is out of its place or past its payload breaks the protocol") {
  Send send{1, pattern(kFourChunks)};
  ZeroCopyRig rig;
  rig.a.channel.start_send(send);
  ZeroCopyChunk& last = *rig.a.link.unseen.back();
  if (GENERATE(true, false)) {
    last.head.at(24) ^= std::byte{1};  // The offset.
  } else {
    last.payload = ConstView{send.data}.as_span();
  }
  rig.run_receiver();
  CHECK(rig.b.channel.violated());
}

TEST_CASE("A worker that keeps too many offered chunks declines further offers, and pulls them") {
  constexpr std::size_t most = 16 * protocol::kMostOfferedChunks;
  Send send{1, pattern(kFourChunks)};
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig;
  rig.matcher_b.offered_chunks() = most - 2;
  rig.a.channel.start_send(send);
  rig.settle();
  CHECK(rig.matcher_b.offered_chunks() == most - 2);
  receive.start_at(rig.b);
  rig.settle();
  CHECK((send.succeeded() && receive.got(send.data)));
}

TEST_CASE("An offer that is taken back succeeds exactly if its receiver had accepted it") {
  const bool is_accepted = GENERATE(true, false);
  Send send{1, pattern(kFourChunks)};
  Receive receive{1, kFourChunks};
  ZeroCopyRig rig;
  rig.a.channel.start_send(send);
  if (is_accepted) receive.start_at(rig.b);
  CHECK(rig.a.channel.cancel(send, halyard::aborted()) == Cancellation::too_late);
  rig.a.pump();
  rig.settle();
  if (!is_accepted) receive.start_at(rig.b);
  CHECK(send.ended_with(is_accepted ? error_code{} : halyard::aborted()));
  CHECK(receive.got(send.data) == is_accepted);
}

TEST_CASE("A call whose offer is fetched only after the reply ends with the reply") {
  Send call{1, pattern(kFourChunks)};
  call.role = protocol::kCall;
  Receive taken{1, 0, protocol::ReceiveOperation::Goal::envelope};
  Send reply{0, pattern(10)};
  Receive fetch{0, kFourChunks, protocol::ReceiveOperation::Goal::fetch};
  ZeroCopyRig rig;
  taken.start_at(rig.b);
  rig.a.channel.start_send(call);
  rig.settle();
  rig.b.channel.start_reply(*taken.envelope, reply);
  rig.settle();
  REQUIRE(call.succeeded());
  std::ranges::fill(call.data, 0);
  rig.b.channel.receiver().fetch(*taken.envelope, fetch);
  rig.settle();
  CHECK((fetch.succeeded() && fetch.data == pattern(kFourChunks)));
  protocol::Receiver::release(*taken.envelope);
  protocol::Receiver::release(*call.reply);
}

TEST_CASE("Sends beyond the limit on offers wait for a pull, and all arrive") {
  std::deque<Send> sends;
  std::deque<Receive> receives;
  ZeroCopyRig rig;
  for (std::size_t i = 0; i < 10; ++i)
    rig.a.channel.start_send(sends.emplace_back(1, pattern(32 * kSizes.most_zero_copy, i)));
  rig.settle();
  CHECK(rig.matcher_b.offered_chunks() == protocol::kMostOfferedChunks);
  for (const Send& send : sends) {
    receives.emplace_back(1, send.data.size()).start_at(rig.b);
    rig.settle();
    CHECK((send.succeeded() && receives.back().got(send.data)));
  }
}

}  // namespace
}  // namespace test
