// Tagged messages whose chunks follow their announcement at once, and copies by the kernel.

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

struct Pushing {
  static protocol::Link::Sizes sizes() {
    protocol::Link::Sizes with_push = kSizes;
    with_push.least_pushed = 200;
    with_push.most_pushed = 600;
    return with_push;
  }

  Pushing() { rig.a.link.capacity = 100; }

  Send& send(std::size_t size, Protocol how = Protocol::automatic) {
    Send& added = sends.emplace_back(1, pattern(size, sends.size()), how);
    added.role = protocol::kTagged;
    added.label = {mailbox.id(), 0};
    rig.a.channel.start_send(added);
    return added;
  }

  TaggedReceive& receive() {
    TaggedReceive& added = receives.emplace_back(mailbox, 0, 1);
    rig.matcher_b.start(added);
    return added;
  }

  void deliver(int frames) {
    while (frames-- != 0) rig.a.deliver_to(rig.b);
  }

  std::deque<Send> sends;
  std::deque<TaggedReceive> receives;
  Rig rig{sizes()};
  protocol::Mailbox mailbox{rig.matcher_b};
};

TEST_CASE("A pushed message arrives with no word from its receiver, whenever the receive starts") {
  Pushing pushing;
  const Send& send = pushing.send(550);
  CHECK(send.succeeded());
  pushing.deliver(GENERATE(0, 1, 3, 7));
  const TaggedReceive& receive = pushing.receive();
  pushing.deliver(7);
  CHECK(receive.got(send));
  CHECK(pushing.rig.b.channel.counters().stored_bytes == 0);
  Wait flush;
  flush.flush(pushing.rig.a);
  pushing.rig.settle();
  CHECK(flush.succeeded());
}

TEST_CASE("A receive that ends halfway leaves a pushed message to the next") {
  Pushing pushing;
  TaggedReceive& first = pushing.receive();
  const Send& send = pushing.send(550);
  pushing.deliver(3);
  CHECK(pushing.rig.b.channel.receiver().detach(first, halyard::aborted()) ==
        protocol::Cancellation::done);
  pushing.rig.settle();
  CHECK(pushing.receive().got(send));
  CHECK(pushing.rig.b.channel.counters().stored_bytes == 0);
}

TEST_CASE("A message is pushed also where the budget grants a small part of the window") {
  constexpr std::uint64_t granted = halyard::limits::min_credit_bytes;
  Send send{1, pattern(550)};
  protocol::Matcher matcher_a;
  protocol::Matcher matcher_b{granted};
  End a{matcher_a, true, 1, true, Pushing::sizes(), 8 * granted};
  End b{matcher_b, false, 2, true, Pushing::sizes(), 8 * granted};
  while (a.pump() || b.pump() || a.deliver_to(b) || b.deliver_to(a)) {
  }
  a.link.capacity = 100;
  send.role = protocol::kTagged;
  send.label = {1, 0};
  a.channel.start_send(send);
  CHECK(send.succeeded());
}

TEST_CASE("A message that lacks credit or room, or asks for a rendezvous, is not pushed") {
  Pushing pushing;
  CHECK(pushing.send(550, Protocol::rendezvous).pending());
  pushing.rig.a.link.capacity = 4;
  CHECK(pushing.send(550).pending());
  pushing.rig.a.link.capacity = 100;
  while (pushing.send(550).succeeded()) REQUIRE(pushing.sends.size() < 2 + (kCredit / 550));
  pushing.rig.settle();
  for (const Send& send : pushing.sends) {
    const TaggedReceive& receive = pushing.receive();
    pushing.rig.settle();
    CHECK((receive.got(send) && send.succeeded()));
  }
}

TEST_CASE(
    "A pushed message that nobody can take is dropped, and one that is cut off is not delivered") {
  Pushing pushing;
  pushing.send(550);
  Wait close;
  const int fate = GENERATE(0, 1, 2);
  if (fate == 0) pushing.mailbox.close();
  if (fate == 1) pushing.rig.b.channel.start_close(close);
  pushing.deliver(3);
  if (fate == 2) pushing.rig.b.cut(Error::peer_lost);
  pushing.rig.settle();
  CHECK(!pushing.rig.b.channel.violated());
  CHECK(pushing.rig.b.channel.counters().stored_bytes == 0);
  CHECK(pushing.mailbox.messages().empty());
}

struct CopiedByKernel {
  static protocol::Link::Sizes sizes() {
    protocol::Link::Sizes with_kernel = kSizes;
    with_kernel.least_zero_copy = SIZE_MAX;
    with_kernel.least_by_kernel = 150;
    return with_kernel;
  }

  /// Leaves the offer of a single copy on its way to the receiver.
  CopiedByKernel() {
    for (int i = 0; i < 100; ++i) {
      send = &sends.emplace_back(1, pattern(240));
      receive = &receives.emplace_back(1, 240);
      rig.a.channel.start_send(*send);
      receive->start_at(rig.b);
      rig.a.deliver_to(rig.b);
      rig.b.pump();
      while (rig.b.deliver_to(rig.a)) {
      }
      rig.a.pump();
      if (rig.a.link.in_flight.front().at(8) ==
          static_cast<std::byte>(protocol::FrameKind::single_copy))
        return;
      rig.settle();
    }
    FAIL("the kernel was never tried");
  }

  std::deque<Send> sends;
  std::deque<Receive> receives;
  Send* send = nullptr;
  Receive* receive = nullptr;
  Rig rig{sizes()};
};

TEST_CASE(
    "A payload that the kernel cannot copy, or whose sender may have exited, comes in chunks") {
  CopiedByKernel copy;
  const int obstacle = GENERATE(0, 1, 2);
  if (obstacle == 1) copy.rig.a.link.in_flight.front().at(47) ^= std::byte{0x40};  // The address.
  if (obstacle == 2) copy.rig.b.link.has_live_peer = false;
  copy.rig.a.deliver_to(copy.rig.b);
  CHECK(copy.receive->succeeded() == (obstacle == 0));
  copy.rig.settle();
  CHECK((copy.send->succeeded() && copy.receive->got(copy.send->data)));
}

TEST_CASE("The kernel copies nothing from a send that was abandoned") {
  CopiedByKernel copy;
  CHECK(copy.rig.a.channel.abandon(*copy.send, halyard::aborted()) == protocol::Cancellation::done);
  CHECK(copy.send->ended_with(halyard::aborted()));
  copy.rig.settle();
  CHECK((copy.receive->pending() && copy.receive->data == Data(240)));
}

}  // namespace
}  // namespace test
