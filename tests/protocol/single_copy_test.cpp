// A shared buffer that its receiver reads, in orders of events that real processes meet by chance.

#include <halyard/memory/buffer.hpp>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

/// Leaves the first single copy on its way to the receiver.
void offer_single_copy(Rig& rig, Send& send, Receive& receive) {
  rig.a.channel.start_send(send.shared());
  rig.settle();
  receive.start_at(rig.b);
  rig.b.pump();
  rig.b.deliver_to(rig.a);
  rig.a.pump();
  REQUIRE(rig.a.link.in_flight.size() == 1);
}

TEST_CASE("A single copy is not believed once its sender has given up") {
  Send send{1, pattern(240)};
  Receive receive{1, 240};
  Rig rig;
  offer_single_copy(rig, send, receive);
  CHECK(rig.a.channel.cancel(send, halyard::aborted()) == protocol::Cancellation::too_late);
  rig.a.cut(Error::outcome_unknown);
  REQUIRE(send.ended_with(Error::outcome_unknown));
  halyard::copy(send.buffer, pattern(240, 1));
  rig.a.deliver_to(rig.b);
  CHECK(receive.pending());
}

TEST_CASE("A single copy that was revoked for another's sake arrives in chunks") {
  const Data data = pattern(900);
  Send send{1, data};
  Receive receive{1, 900};
  Rig rig;
  offer_single_copy(rig, send, receive);
  const auto place = halyard::SharedArena::place_of(send.buffer);
  if (place) place->arena->revoke_keys();
  Wait flush;
  flush.flush(rig.a);
  rig.settle();
  CHECK((send.succeeded() && receive.got(data) && flush.succeeded()));
  CHECK(rig.b.channel.counters().bytes_mapped == 0);
}

TEST_CASE("Either side can abandon a transfer while a single copy is out") {
  const bool by_sender = GENERATE(true, false);
  Send send{1, pattern(900)};
  Receive receive{1, 900};
  Send next{1, pattern(10)};
  Receive last{1, 10};
  Rig rig;
  offer_single_copy(rig, send, receive);
  if (by_sender) {
    CHECK(rig.a.channel.abandon(send, halyard::aborted()) == protocol::Cancellation::done);
  } else {
    CHECK(rig.b.channel.receiver().abandon(receive, halyard::aborted()) ==
          protocol::Cancellation::done);
    last.start_at(rig.b);
  }
  rig.settle();
  rig.a.channel.start_send(next);
  rig.settle();
  CHECK(send.ended_with(by_sender ? halyard::aborted() : error_code{}));
  CHECK((by_sender ? receive : last).got(next.data));
  CHECK((by_sender || receive.data == Data(900)));
}

TEST_CASE("An abandoned send succeeds exactly if its receiver gets the message") {
  const std::size_t size = GENERATE(240U, 900U);  // One single copy, and several.
  const bool has_copied = GENERATE(false, true);
  Send send{1, pattern(size)};
  Receive receive{1, size};
  Rig rig;
  offer_single_copy(rig, send, receive);
  if (has_copied) rig.a.deliver_to(rig.b);
  CHECK(rig.a.channel.abandon(send, halyard::aborted()) == protocol::Cancellation::done);
  const bool arrives = has_copied && size == 240;
  CHECK(send.ended_with(arrives ? error_code{} : halyard::aborted()));
  rig.settle();
  CHECK(receive.got(send.data) == arrives);
  CHECK((!rig.a.channel.violated() && !rig.b.channel.violated()));
}

TEST_CASE("A shared buffer arrives in chunks while its arena has no ticket left") {
  Send send{1, pattern(900)};
  Receive receive{1, 900};
  Rig rig;
  rig.a.channel.start_send(send.shared());
  const auto arena =
      halyard::SharedArena::place_of(send.buffer).value_or(halyard::SharedArena::Place{}).arena;
  REQUIRE(arena != nullptr);
  std::vector<std::uint32_t> tickets;
  while (const auto ticket = arena->tickets().issue()) tickets.push_back(*ticket);
  receive.start_at(rig.b);
  rig.settle();
  CHECK((send.succeeded() && receive.got(send.data)));
  CHECK(rig.b.channel.counters().bytes_mapped == 0);
  for (const std::uint32_t ticket : tickets) {
    CHECK((arena->revoke_ticket(ticket) && !arena->revoke_ticket(ticket)));
    arena->tickets().take_back(ticket);
  }
}

TEST_CASE("A single copy of what is not the sender's arena is declined") {
  // In the frame: the place in the arena, and the handle's descriptor, inode and size.
  const std::size_t field = GENERATE(47U, 69U, 72U, 82U);
  const Data data = pattern(240);
  Send send{1, data};
  Receive receive{1, 240};
  Rig rig;
  offer_single_copy(rig, send, receive);
  rig.a.link.in_flight.front().at(field) ^= std::byte{0x40};
  rig.settle();
  CHECK((send.succeeded() && receive.got(data)));
  CHECK(rig.b.channel.counters().bytes_mapped == 0);
}

/// A shared buffer into another, at an odd address, with the first request for help on its way.
struct Split {
  static constexpr std::size_t kSize = 500'000;

  static protocol::Link::Sizes sizes() {
    protocol::Link::Sizes large = kSizes;
    large.least_split = 100'000;
    large.most_mapped = 300'000;
    return large;
  }

  Split() {
    halyard::copy(room, Data(room.size()));
    receive.pieces = target;
    offer_single_copy(rig, send, receive);
    rig.a.deliver_to(rig.b);
    rig.b.pump();
    REQUIRE(rig.b.link.in_flight.size() == 1);
  }

  [[nodiscard]] bool has(const Data& expected) const {
    Data with_margins(room.size());
    std::ranges::copy(expected, with_margins.begin() + 3);
    return std::ranges::equal(room.as_span<std::uint8_t>(), with_margins);
  }

  Frame& request() { return rig.b.link.in_flight.front(); }

  halyard::Buffer room{halyard::MemoryKind::shared, kSize + 5000};
  halyard::MutableView target = room.subview(3, kSize);
  Send send{1, pattern(kSize)};
  Receive receive{1, 0};
  Rig rig{sizes()};
};

TEST_CASE("Both sides copy between shared buffers") {
  Split split;
  const auto bytes = split.target.as_span<std::uint8_t>();
  CHECK((bytes[1000] == split.send.data[1000] && bytes[220'000] == 0));
  split.rig.b.deliver_to(split.rig.a);
  CHECK(bytes[220'000] == split.send.data[220'000]);
  split.rig.settle();
  CHECK((split.send.succeeded() && split.receive.succeeded() && split.has(split.send.data)));
  CHECK(split.rig.b.channel.counters().bytes_mapped == Split::kSize);
}

TEST_CASE("A split copy is whole though either side's key does not hold") {
  const bool senders = GENERATE(true, false);
  const bool receivers = GENERATE(true, false);
  Split split;
  for (const ConstView memory : {senders ? ConstView{split.send.buffer} : ConstView{},
                                 receivers ? ConstView{split.room} : ConstView{}}) {
    if (const auto place = halyard::SharedArena::place_of(memory)) place->arena->revoke_keys();
  }
  split.rig.settle();
  CHECK((split.send.succeeded() && split.receive.succeeded() && split.has(split.send.data)));
}

TEST_CASE("A receiver copies all of a single copy if its sender cannot map the target") {
  Split split;
  split.request().at(72) ^= std::byte{0x40};  // The inode.
  split.rig.settle();
  CHECK((split.receive.succeeded() && split.has(split.send.data)));
  CHECK(split.rig.b.channel.counters().bytes_mapped == Split::kSize);
}

TEST_CASE("A sender that stood still in its share writes nothing after the receive has ended") {
  Split split;
  protocol::WireReader in{halyard::Bytes{split.request()}.subspan(32)};
  const halyard::ArenaKey share = protocol::read_arena_key(in);
  const auto senders_mapping = halyard::SharedSegment::open(share.arena);
  split.rig.b.cut(Error::outcome_unknown);
  REQUIRE(split.receive.ended_with(Error::outcome_unknown));
  const Data later = pattern(Split::kSize, 1);
  halyard::copy(split.target, later);
  std::fill_n(senders_mapping.data() + share.offset, share.size, std::byte{0xee});
  CHECK(split.has(later));

  // Other peers must not take the old pages for the buffer, as its source or as its target.
  Send onward{1, {}};
  onward.pieces = split.target;
  Receive copy{1, Split::kSize};
  Send back{1, pattern(Split::kSize, 2)};
  Receive again{1, 0};
  again.pieces = split.target;
  Rig other{Split::sizes()};
  other.a.channel.start_send(onward);
  copy.start_at(other.b);
  other.settle();
  CHECK(copy.got(later));
  other.b.channel.start_send(back.shared());
  again.start_at(other.a);
  other.settle();
  CHECK((again.succeeded() && split.has(back.data)));
}

TEST_CASE(
    "A send that is abandoned while it is asked to help ends the receive that it has written to") {
  Send next{1, pattern(10, 1)};
  Split split;
  CHECK(split.rig.a.channel.abandon(split.send, halyard::aborted()) ==
        protocol::Cancellation::done);
  split.rig.settle();
  split.rig.a.channel.start_send(next);
  split.rig.settle();
  CHECK(split.receive.ended_with(Error::withdrawn));
  Receive second{1, next.data.size()};
  second.start_at(split.rig.b);
  CHECK(second.got(next.data));
}

TEST_CASE("A request for help beyond the single copy breaks the protocol") {
  const std::size_t field = GENERATE(26U, 34U);  // The offset and the size.
  Split split;
  split.request().at(field) ^= std::byte{0x04};
  split.rig.settle();
  CHECK(split.rig.a.channel.violated());
}

}  // namespace
}  // namespace test
