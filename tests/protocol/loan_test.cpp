// A shared buffer that its receiver reads, in orders of events that real processes meet by chance.

#include <halyard/memory/buffer.hpp>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

struct SharedSend final : Recorded<protocol::SendOperation> {
  explicit SharedSend(const Data& data)
      : Recorded{{}}, buffer{halyard::MemoryKind::shared, data.size()} {
    halyard::copy(buffer, data);
    pieces = buffer;
    id = 1;
  }

  halyard::Buffer buffer;
};

/// Leaves the first loan on its way to the receiver.
void start_lending(Rig& rig, SharedSend& send, Receive& receive) {
  rig.a.channel.start_send(send);
  rig.settle();
  receive.start_at(rig.b);
  rig.b.pump();
  rig.b.deliver_to(rig.a);
  rig.a.pump();
  REQUIRE(rig.a.link.in_flight.size() == 1);
}

TEST_CASE("A loan is not believed once its sender has given up") {
  SharedSend send{pattern(240)};
  Receive receive{1, 240};
  Rig rig;
  start_lending(rig, send, receive);
  CHECK(rig.a.channel.cancel(send, halyard::aborted()) == protocol::Cancellation::too_late);
  rig.a.cut(Error::outcome_unknown);
  REQUIRE(send.ended_with(Error::outcome_unknown));
  halyard::copy(send.buffer, pattern(240, 1));
  rig.a.deliver_to(rig.b);
  CHECK(receive.pending());
}

TEST_CASE("A loan that was revoked for another's sake arrives in chunks") {
  const Data data = pattern(900);
  SharedSend send{data};
  Receive receive{1, 900};
  Rig rig;
  start_lending(rig, send, receive);
  const auto place = halyard::SharedArena::place_of(send.buffer);
  if (place) place->arena->revoke_loans();
  Wait flush;
  rig.a.channel.start_flush(flush);
  rig.settle();
  CHECK((send.succeeded() && receive.got(data) && flush.succeeded()));
  CHECK(rig.b.channel.counters().bytes_mapped == 0);
}

TEST_CASE("Either side can abandon a transfer while a loan is out") {
  const bool by_sender = GENERATE(true, false);
  SharedSend send{pattern(900)};
  Receive receive{1, 900};
  Send next{1, pattern(10)};
  Receive last{1, 10};
  Rig rig;
  start_lending(rig, send, receive);
  if (by_sender) {
    CHECK(rig.a.channel.abandon(send, halyard::aborted()) == protocol::Cancellation::done);
  } else {
    protocol::Receiver::drop_rest(receive, false);
    CHECK(protocol::Matcher::cancel(receive, halyard::aborted()) == protocol::Cancellation::done);
    last.start_at(rig.b);
  }
  rig.settle();
  rig.a.channel.start_send(next);
  rig.settle();
  CHECK(send.ended_with(by_sender ? halyard::aborted() : error_code{}));
  CHECK((by_sender ? receive : last).got(next.data));
  CHECK((by_sender || receive.data == Data(900)));
}

TEST_CASE("A loan of what is not the sender's arena is declined") {
  // In the frame: the place in the arena, and the handle's descriptor, inode and size.
  const std::size_t field = GENERATE(47U, 69U, 72U, 82U);
  const Data data = pattern(240);
  SharedSend send{data};
  Receive receive{1, 240};
  Rig rig;
  start_lending(rig, send, receive);
  rig.a.link.in_flight.front().at(field) ^= std::byte{0x40};
  rig.settle();
  CHECK((send.succeeded() && receive.got(data)));
  CHECK(rig.b.channel.counters().bytes_mapped == 0);
}

}  // namespace
}  // namespace test
