// Orders of events that real processes would meet only by chance.

#include <deque>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using halyard::aborted;
using protocol::Cancellation;

TEST_CASE("Out of credit a message is announced and another id still flows") {
  std::deque<Send> sends;
  Send other{2, pattern(10)};
  Rig rig;
  for (std::size_t i = 0; i < 20; ++i) {
    rig.a.channel.start_send(sends.emplace_back(1, pattern(100, i)));
    rig.settle();
  }
  CHECK(sends.front().succeeded());
  CHECK(sends.back().pending());
  CHECK(rig.b.channel.counters().stored_bytes <= kCredit);

  Receive receive_other{2, 10};
  receive_other.start_at(rig.b);
  rig.a.channel.start_send(other);
  rig.settle();
  CHECK(receive_other.got(other.data));

  for (const Send& send : sends) {
    Receive receive{1, 100};
    receive.start_at(rig.b);
    rig.settle();
    REQUIRE(receive.got(send.data));
    CHECK(send.succeeded());
  }
}

TEST_CASE("Forced eager waits for credit and holds back only its own id") {
  Send hog{1, pattern(3000), Protocol::eager};
  Send small{3, pattern(10)};
  Send waiting{2, pattern(400), Protocol::eager};
  Send behind{2, pattern(1)};
  Send beside{4, pattern(1)};
  Rig rig;
  for (Send* send : {&hog, &small, &waiting, &behind, &beside}) rig.a.channel.start_send(*send);
  rig.settle();
  CHECK(waiting.pending());
  CHECK(behind.pending());
  CHECK(beside.succeeded());

  // Too little for a regular return of credit, but enough for the waiting message.
  std::deque<Receive> receives;
  for (const halyard::MessageId id : {3U, 4U, 2U, 2U})
    receives.emplace_back(id, 400).start_at(rig.b);
  rig.settle();
  CHECK(receives[2].got(waiting.data));
  CHECK(receives[3].got(behind.data));
}

TEST_CASE("A receive whose message is withdrawn under its pull takes the next one") {
  Send cancelled{1, pattern(1000, 1)};
  cancelled.has_timeout = true;
  Send next{1, pattern(1000, 2)};
  Receive receive{1, 1000};
  Rig rig;
  receive.start_at(rig.b);
  rig.a.channel.start_send(cancelled);
  rig.a.deliver_to(rig.b);
  rig.b.pump();
  CHECK(rig.a.channel.cancel(cancelled, aborted()) == Cancellation::done);
  rig.a.channel.start_send(next);
  rig.settle();
  CHECK(cancelled.ended_with(aborted()));
  CHECK(receive.got(next.data));
}

TEST_CASE("A recalled send is rejected only if no receive has met it") {
  Send unmatched{1, pattern(1000, 1)};
  Send matched{2, pattern(1000, 2)};
  Receive first{2, 1000};
  Receive second{1, 1000};
  Rig rig;
  first.start_at(rig.b);
  for (Send* send : {&unmatched, &matched}) {
    rig.a.channel.start_send(*send);
    rig.a.channel.recall(*send);
    rig.a.channel.recall(*send);
    rig.settle();
  }
  CHECK(unmatched.ended_with(Error::rejected));
  CHECK(matched.succeeded());
  CHECK(first.got(matched.data));
  second.start_at(rig.b);
  rig.settle();
  CHECK(second.pending());
}

TEST_CASE("A send that is cancelled inside the link frees its memory and still arrives") {
  Send send{1, pattern(150)};
  Receive receive{1, 150};
  Rig rig;
  rig.a.link.capacity = 0;
  rig.a.channel.start_send(send);
  CHECK(send.pending());
  CHECK(rig.a.channel.cancel(send, aborted()) == Cancellation::done);
  CHECK(send.succeeded());
  std::ranges::fill(send.data, 0);

  rig.a.link.capacity = 1;
  REQUIRE(rig.a.link.take_waiting_frame());
  rig.a.channel.on_link_ready();
  receive.start_at(rig.b);
  rig.settle();
  CHECK(receive.got(pattern(150)));
}

TEST_CASE("Both sides can close at once with unfetched messages in both directions") {
  Send from_a{1, pattern(1000)};
  Send from_b{1, pattern(1000)};
  Wait close_a;
  Wait close_b;
  Rig rig;
  rig.a.channel.start_send(from_a);
  rig.b.channel.start_send(from_b);
  rig.a.channel.start_close(close_a);
  rig.b.channel.start_close(close_b);
  rig.settle();
  CHECK(from_a.ended_with(Error::rejected));
  CHECK(from_b.ended_with(Error::rejected));
  CHECK(close_a.succeeded());
  CHECK(close_b.succeeded());
}

TEST_CASE("A flush fails if its message crossed the peer's close") {
  Send send{1, pattern(10)};
  Wait flush;
  Wait close;
  Rig rig;
  rig.b.channel.start_close(close);
  rig.a.channel.start_send(send);
  flush.flush(rig.a);
  rig.settle();
  CHECK(flush.ended_with(Error::peer_closed));
  CHECK(close.succeeded());
}

TEST_CASE("A peer that is slow to close does not keep a call or a flush waiting") {
  Send unfetched{1, pattern(1000)};
  Send call{2, pattern(10)};
  Send later{2, pattern(10)};
  call.role = protocol::kCall;
  Receive receive{1, 1000};
  Wait close;
  Wait flush;
  Rig rig;
  rig.a.channel.start_send(unfetched);
  rig.a.channel.start_close(close);
  rig.b.channel.start_send(call);
  flush.flush(rig.b);
  rig.settle();
  rig.b.channel.start_send(later);
  CHECK(call.ended_with(Error::peer_closed));
  CHECK(flush.ended_with(Error::peer_closed));
  CHECK(later.ended_with(Error::peer_closed));
  receive.start_at(rig.b);
  rig.settle();
  CHECK(receive.got(unfetched.data));
  CHECK(close.succeeded());
}

TEST_CASE("A close waits until a call's request is fetched by a peer that can send no more") {
  Send call{1, pattern(1000)};
  Send dropped{2, pattern(10)};
  Send later{2, pattern(10)};
  call.role = protocol::kCall;
  Receive receive{1, 1000};
  Wait close;
  Rig rig;
  rig.a.channel.start_send(call);
  rig.a.channel.start_close(close);
  rig.b.channel.start_send(dropped);
  rig.settle();
  rig.b.channel.start_send(later);
  CHECK(later.ended_with(Error::peer_closed));
  CHECK(close.pending());
  receive.start_at(rig.b);
  rig.settle();
  CHECK(receive.got(call.data));
  CHECK(call.ended_with(Error::endpoint_closed));
  CHECK(close.succeeded());
}

TEST_CASE("A queued reply reaches its caller or tells it that none will come") {
  Send call{1, pattern(10), Protocol::rendezvous};
  Send in_the_way{2, pattern(150)};
  Send reply{0, pattern(5)};
  call.role = protocol::kCall;
  Receive taken{1, 0, Receive::Goal::envelope};
  Rig rig;
  rig.a.channel.start_send(call);
  taken.start_at(rig.b);
  rig.settle();
  rig.b.link.capacity = 0;
  rig.b.channel.start_send(in_the_way);
  rig.b.channel.start_reply(*taken.envelope, reply);
  protocol::Receiver::release(*taken.envelope);
  const bool cancelled = GENERATE(false, true);
  if (cancelled) rig.b.channel.cancel(reply, aborted());

  rig.b.link.capacity = 1;
  REQUIRE(rig.b.link.take_waiting_frame());
  rig.b.channel.on_link_ready();
  rig.settle();
  CHECK(call.ended_with(cancelled ? Error::no_reply : error_code{}));
  if (call.reply != nullptr) protocol::Receiver::release(*call.reply);
}

TEST_CASE("An announced message with no payload needs no fetch") {
  Send send{1, {}, Protocol::rendezvous};
  Receive taken{1, 0, Receive::Goal::envelope};
  Rig rig;
  rig.a.channel.start_send(send);
  taken.start_at(rig.b);
  rig.settle();
  protocol::Receiver::release(*taken.envelope);
  rig.settle();
  CHECK(send.succeeded());
}

TEST_CASE("A call's error says whether its callee had taken it") {
  const bool is_taken = GENERATE(true, false);
  const bool closes = GENERATE(true, false);
  Send call{1, pattern(GENERATE(10U, 1000U))};
  CAPTURE(is_taken, closes, call.data.size());
  call.role = protocol::kCall;
  Receive taken{1, 0, Receive::Goal::envelope};
  Wait close;
  Rig rig;
  if (is_taken) taken.start_at(rig.b);
  rig.a.channel.start_send(call);
  rig.settle();
  closes ? rig.b.channel.start_close(close)
         : rig.b.channel.leave(protocol::Receiver::Discard::unwanted);
  rig.settle();
  CHECK(call.ended_with(is_taken ? Error::no_reply : Error::peer_closed));
  if (is_taken) protocol::Receiver::release(*taken.envelope);
}

TEST_CASE("A request can be fetched after the reply although its call has ended") {
  Send call{1, pattern(1000)};
  Send reply{0, pattern(GENERATE(5U, 1000U))};
  call.role = protocol::kCall;
  Receive taken{1, 0, Receive::Goal::envelope};
  Receive fetch{1, 1000, Receive::Goal::fetch};
  Wait close;
  Rig rig;
  taken.start_at(rig.b);
  rig.a.channel.start_send(call);
  rig.settle();
  rig.b.channel.start_reply(*taken.envelope, reply);
  rig.settle();
  REQUIRE(call.succeeded());
  std::ranges::fill(call.data, 0);
  rig.a.channel.start_close(close);
  rig.settle();
  rig.b.channel.receiver().fetch(*taken.envelope, fetch);
  rig.settle();
  CHECK((fetch.succeeded() && fetch.data == pattern(1000)));
  protocol::Receiver::release(*taken.envelope);
  protocol::Receiver::release(*call.reply);
  rig.settle();
}

TEST_CASE("The payload of an internal call need not be delivered once it has been answered") {
  struct Server final : protocol::InternalCallServer {
    void on_internal_call(protocol::Envelope& envelope) override { call = &envelope; }
    protocol::Envelope* call = nullptr;
  } server;
  Send call{0, pattern(1000), Protocol::rendezvous};
  Send reply{0, {}};
  call.role = protocol::kCall;
  call.is_internal = true;
  Receive fetch{0, 1000, Receive::Goal::fetch};
  Rig rig;
  rig.matcher_b.internal_server() = &server;
  rig.a.channel.start_send(call);
  rig.settle();
  REQUIRE(server.call != nullptr);
  rig.b.channel.receiver().fetch(*server.call, fetch);
  const bool is_answered_first = GENERATE(false, true);
  if (!is_answered_first) {
    rig.settle();
    CHECK(!rig.a.channel.peer_has_completed_sends());
  }
  rig.b.channel.start_reply(*server.call, reply);
  while (rig.b.pump() || rig.b.deliver_to(rig.a)) {
  }
  rig.settle();
  REQUIRE(call.succeeded());
  CHECK(rig.a.channel.peer_has_completed_sends());
  protocol::Receiver::release(*server.call);
  protocol::Receiver::release(*call.reply);
}

TEST_CASE("After a failure no message takes the place of one that was lost") {
  const bool is_tagged = GENERATE(false, true);
  Send earlier{1, pattern(10, 1)};
  Send lost{1, pattern(1000)};
  Send later{1, pattern(10, 2)};
  Rig rig;
  protocol::Mailbox mailbox{rig.matcher_b};
  for (Send* send : {&earlier, &lost, &later}) {
    if (is_tagged) send->role = protocol::kTagged;
    if (is_tagged) send->label = {.mailbox = mailbox.id()};
    rig.a.channel.start_send(*send);
  }
  rig.settle();
  rig.b.cut(Error::peer_lost);
  for (const bool is_first : {true, false}) {
    TaggedReceive tagged{mailbox, 0, 1};
    Receive plain{1, 1000};
    protocol::ReceiveOperation& receive =
        is_tagged ? static_cast<protocol::ReceiveOperation&>(tagged) : plain;
    rig.matcher_b.start(receive);
    CHECK((is_tagged ? tagged.got(earlier) : plain.got(earlier.data)) == is_first);
    CHECK((is_tagged ? tagged.pending() : plain.pending()) != is_first);
  }
}

TEST_CASE("No message overtakes one that a receive from any peer may yet let go of") {
  const bool later_is_stored = GENERATE(false, true);
  Send large{1, pattern(290)};
  Send later{1, pattern(10)};
  Receive first{1, 290};
  Receive second{1, 290};
  Rig rig;
  rig.a.channel.start_send(large);
  rig.a.channel.start_send(later);
  if (later_is_stored) rig.settle();
  rig.matcher_b.start(first);
  rig.matcher_b.start(second);
  while (rig.a.deliver_to(rig.b)) {
  }
  rig.b.channel.receiver().on_stall();
  CHECK((first.pending() && second.pending()));
  rig.settle();
  CHECK((first.got(large.data) && second.got(later.data)));
}

TEST_CASE("Messages that a stall puts back reach the receives from their peer in order") {
  Send earlier{1, pattern(290, 1)};
  Send later{1, pattern(290, 2)};
  std::array<Receive, 4> receives{{{1, 290}, {1, 290}, {1, 290}, {1, 290}}};
  Rig rig;
  rig.a.channel.start_send(earlier);
  rig.a.channel.start_send(later);
  rig.settle();
  for (const int i : {0, 1}) rig.matcher_b.start(receives.at(i));
  for (const int i : {2, 3}) receives.at(i).start_at(rig.b);
  rig.b.channel.receiver().on_stall();
  rig.settle();
  CHECK((receives[2].got(earlier.data) && receives[3].got(later.data)));
  rig.matcher_b.fail_receives(Error::worker_closed);
}

TEST_CASE("A payload that may stall for longer does not overtake one that is rewound") {
  Send earlier{1, pattern(290, 1)};
  Send later{1, pattern(290, 2)};
  std::array<Receive, 3> receives{{{1, 290}, {1, 290}, {1, 290}}};
  Rig rig;
  protocol::Receiver& receiver = rig.b.channel.receiver();
  receiver.window().store_outside(rig.matcher_b.budget().limit());
  rig.a.channel.start_send(earlier);
  rig.a.channel.start_send(later);
  rig.settle();
  for (const int i : {0, 1}) rig.matcher_b.start(receives.at(i));
  receiver.on_stall();
  for (const int i : {0, 1}) protocol::Matcher::cancel(receives.at(i), halyard::aborted());
  rig.settle();

  Receive first{1, 290};
  rig.matcher_b.start(first);
  receiver.on_stall();
  rig.matcher_b.start(receives[2]);
  receiver.on_stall();
  protocol::Matcher::cancel(first, halyard::aborted());
  rig.settle();
  CHECK(receives[2].got(earlier.data));
  receiver.window().free_outside(rig.matcher_b.budget().limit());
}

TEST_CASE("A peer that stalls after every chunk still gets its payload through a full budget") {
  Send send{1, pattern(2000)};
  Receive receive{1, 2000};
  Rig rig;
  rig.a.link.capacity = 1;
  protocol::Receiver& receiver = rig.b.channel.receiver();
  receiver.window().store_outside(rig.matcher_b.budget().limit());
  rig.matcher_b.start(receive);
  rig.a.channel.start_send(send);
  for (int turn = 0; turn < 200 && receive.pending(); ++turn) {
    CHECK(send.pending());
    rig.b.pump();
    rig.b.deliver_to(rig.a);
    rig.a.pump();
    rig.a.deliver_to(rig.b);
    rig.a.take_answer();
    receiver.on_stall();
  }
  CHECK(receive.got(send.data));
  CHECK(rig.b.channel.counters().bytes_received > send.data.size());
  rig.settle();
  CHECK(send.succeeded());
  receiver.window().free_outside(rig.matcher_b.budget().limit());
}

TEST_CASE("A lost message that is put back takes the later ones with it") {
  Send lost{1, pattern(1000)};
  Send later{1, pattern(10)};
  Receive taken{1, 0, Receive::Goal::envelope};
  Rig rig;
  taken.start_at(rig.b);
  rig.a.channel.start_send(lost);
  rig.a.channel.start_send(later);
  rig.settle();
  rig.b.cut(Error::peer_lost);
  rig.b.channel.receiver().put_back(*taken.envelope, {});
  CHECK_FALSE(rig.matcher_b.has_message(1));
}

TEST_CASE("A receive that a withdrawn message has written to takes no other") {
  Send send{1, pattern(290)};
  Receive receive{1, 290};
  Rig rig;
  rig.a.link.capacity = 1;
  receive.start_at(rig.b);
  rig.a.channel.start_send(send);
  rig.a.deliver_to(rig.b);
  rig.b.pump();
  rig.b.deliver_to(rig.a);
  rig.a.pump();
  REQUIRE(rig.a.channel.abandon(send, aborted()) == Cancellation::done);
  rig.settle();
  CHECK(receive.ended_with(Error::withdrawn));
}

TEST_CASE("Past the cap on unfinished sends the next fails and the rest are kept") {
  std::deque<Send> sends;
  Receive receive{1, 1};
  Rig rig;
  for (std::size_t i = 0; i <= kMaxPending; ++i) {
    rig.a.channel.start_send(sends.emplace_back(1, pattern(1, i), Protocol::rendezvous));
  }
  receive.start_at(rig.b);
  rig.settle();
  CHECK(sends.back().ended_with(Error::too_many_pending));
  CHECK(receive.got(sends.front().data));
  CHECK_FALSE(rig.b.channel.violated());
}

TEST_CASE("A kept message survives the sweeping of ten thousand used ids") {
  Send kept{0, pattern(5)};
  Rig rig;
  rig.a.channel.start_send(kept);
  for (halyard::MessageId id = 10'001; id-- > 0;) {
    Send send{id, pattern(5, id)};
    Receive receive{id, 5};
    receive.start_at(rig.b);
    if (id != 0) rig.a.channel.start_send(send);
    rig.settle();
    REQUIRE(receive.got(send.data));
  }
}

}  // namespace
}  // namespace test
