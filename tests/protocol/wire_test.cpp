#include <string>

#include "core/wire_version.hpp"
#include "protocol/greeting.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace std::literals;
using protocol::Greeting;

Frame from_hex(std::string digits) {
  std::erase(digits, ' ');
  Frame bytes;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(digits.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

Frame frame(const std::string& after_token) { return from_hex("8877665544332211" + after_token); }

TEST_CASE("Version 4 of the wire format is these bytes") {
  static_assert(halyard::kWireVersion == 4);
  Send plain{0x0a0b0c0d, {0xaa, 0xbb}};
  Send call{7, {}, Protocol::rendezvous};
  call.pieces = {"a"sv, "bc"sv};
  call.header = "H"sv;
  call.role = protocol::kCall;
  Rig rig;
  rig.a.channel.start_send(plain);
  rig.a.channel.start_send(call);
  CHECK(rig.a.link.in_flight.at(0) == frame("01 00 0000 0d0c0b0a aabb"));
  CHECK(rig.a.link.in_flight.at(1) == frame("01 0b 0100 07000000 0200000000000000 0000000000000000"
                                            "0300000000000000"
                                            "02000000 0100000000000000 0200000000000000 48"));
  CHECK(encode(Greeting{.step = Greeting::Step::join, .token = 1, .ucx_address = "U"}) ==
        from_hex("40000000 03 0f 01 0100000000000000 0000000000000000 0000000000000000"
                 "0000000000000000"
                 "00000000 00000000 00000000 00000000 00000000 00000000 01000000 55"));
}

TEST_CASE("The sizes of a message's pieces add up even if its table changes after the check") {
  Frame body = from_hex("02000000 0100000000000000 0200000000000000 aabbcc");
  protocol::MessageFrame message;
  REQUIRE(message.read({.flags = protocol::kPieceTable}, protocol::WireReader{body}));
  body.at(GENERATE(4, 12)) = std::byte{0xff};
  halyard::MessageInfo info;
  message.describe(info, {});
  CHECK(info.piece_sizes()[0] + info.piece_sizes()[1] == 3);
}

TEST_CASE("A plain tagged message has its source in the prefix if that fits") {
  Send near{7, {0xaa}};
  Send far{7, {0xbb}};
  near.role = far.role = protocol::kTagged;
  near.label = {.mailbox = 3, .source = 0xffff};
  far.label = {.mailbox = 3, .source = 0x10000};
  Rig rig;
  rig.a.channel.start_send(near);
  rig.a.channel.start_send(far);
  CHECK(rig.a.link.in_flight.at(0) == frame("01 50 ffff 07000000 03000000 aa"));
  CHECK(rig.a.link.in_flight.at(1) == frame("01 10 0000 07000000 03000000 00000100 bb"));
  rig.settle();
  CHECK_FALSE(rig.b.channel.violated());
}

TEST_CASE("A batch of tagged messages has one label for all") {
  Rig rig;
  protocol::Mailbox mailbox{rig.matcher_b};
  REQUIRE(mailbox.id() == 1);
  TaggedReceive first{mailbox, 2, 7};
  TaggedReceive second{mailbox, 2, 8};
  rig.matcher_b.start(second);
  rig.b.channel.on_frame(
      frame("03 50 0200 00000000 01000000 07000000 01000000 aa 08000000 00000000"));
  rig.matcher_b.start(first);
  rig.settle();
  CHECK((first.succeeded() && first.received.size() == 1 && first.data[0] == 0xaa));
  CHECK((second.succeeded() && second.received.size() == 0));
}

TEST_CASE("A frame with a wrong length or count or offset is a violation") {
  for (const char* bad : {
           "01 00",                                 // Short of a prefix.
           "63 00 0000 00000000 0000000000000000",  // No such kind.
           "01 80 0000 01000000",                   // It was not wanted.
           "01 10 0000 01000000",                   // No label.
           "01 50 0000 01000000 0300",              // The mailbox is cut short.
           "01 50 0000 01000000 00000000 aa",       // No such mailbox can be.
           "01 51 0000 01000000 0100000000000000 0100000000000000 03000000",  // Not plain.
           "01 00 0500 01000000 aa",           // The header is cut short.
           "01 08 0000 01000000 ffffffff",     // Four billion pieces.
           "01 08 0000 01000000 00000000 aa",  // A payload in no piece.
           "01 08 0000 01000000 02000000 ffffffffffffffff 0200000000000000 aa",  // Sizes wrap.
           "01 01 0000 01000000 0100000000000000 ffffffffffffffff",  // An impossible size.
           "02 00 0000 00000000 0900000000000000",                   // A chunk of nothing.
           "03 00 0000 00000000 01000000 09000000 aa",               // A batch record overruns.
           "03 10 0000 00000000 03000000 01000000 01000000 aa",      // Not a batch's flags.
           "03 50 0000 00000000 00000000 01000000 01000000 aa",      // A batch for no mailbox.
           "09 00 0000 00000000 0100000000000000",                   // Credit that is not owed.
           "0c 00 0000 00000000 0100000000000000",                   // An ack of nothing.
           "19 00 0000 00000000 0100000001000000",                   // No such lane waits.
           "1e 00 0000 00000000 0100000000000000",  // Credit that was not reclaimed.
           "01 04 0000 01000000 0100000000000000 0100008000000000",  // No such kind of reply.
           "26 00 0000 00000000 0100000000000000",                   // No reason for a refusal.
           "26 00 0000 05000000 0100000000000000",                   // No such reason.
           "27 00 0000 00000000 0100000000000000",  // It has had a call that was never made.
       }) {
    CAPTURE(bad);
    Rig rig;
    rig.b.channel.on_frame(frame(bad));
    CHECK(rig.b.channel.violated());
  }
}

TEST_CASE("A peer that ignores its credit or overruns a pull is a violation") {
  Receive receive{1, 4};
  Rig rig;
  SECTION("credit") {
    for (int i = 0; i < 20; ++i) rig.b.channel.on_frame(frame("01 00 0000 01000000 aa"));
    CHECK(rig.b.channel.counters().stored_bytes <= kCredit);
  }
  SECTION("pull") {
    receive.start_at(rig.b);
    rig.b.channel.on_frame(frame("01 01 0000 01000000 0100000000000000 0400000000000000"));
    rig.b.channel.on_frame(frame("02 00 0000 00000000 0100000000000000 0000000000000000" +
                                 std::string(2 * protocol::kChunkPadding, '0') + "aabbccddee"));
    CHECK(receive.data == Data(4));
  }
  CHECK(rig.b.channel.violated());
}

TEST_CASE("A greeting decodes only when whole and asks for no byte beyond itself") {
  const Greeting sent{.step = Greeting::Step::welcome,
                      .token = 5,
                      .credit = 1 << 20,
                      .worker = 6,
                      .offer = {.kinds = 8, .no_shared_memory = "far", .no_rdma = "none"},
                      .encrypts = false,
                      .locality = "here",
                      .client_address = "10.0.0.1:5",
                      .local_key = "key",
                      .ucx_address = "\0\1\2"s};
  const Frame bytes = encode(sent);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const auto part = protocol::decode_greeting(std::span{bytes}.first(size));
    REQUIRE_FALSE(part.error);
    REQUIRE(part.missing > 0);
    REQUIRE(size + part.missing <= bytes.size());
  }
  CHECK(protocol::decode_greeting(bytes).greeting == sent);

  // The size, the step, no link, an unknown link, the switch, the credit, a length, and a text.
  for (const auto& [offset, value] : {std::pair{2UL, 2},
                                      {4UL, 9},
                                      {5UL, 0},
                                      {5UL, 16},
                                      {6UL, 2},
                                      {17UL, 0},
                                      {39UL, 4},
                                      {43UL, 10}}) {
    Frame damaged = bytes;
    damaged.at(offset) = static_cast<std::byte>(value);
    CAPTURE(offset);
    CHECK(protocol::decode_greeting(damaged).error == Error::protocol_violation);
  }
}

TEST_CASE("An offer of links keeps the first reason for each that it loses") {
  using enum protocol::LinkKind;
  protocol::LinkOffer ours;
  protocol::LinkOffer theirs;
  CHECK(ours.best() == shared_memory);
  ours.withdraw(shared_memory, "ours");
  theirs.withdraw(shared_memory, "theirs");
  theirs.withdraw(ucx_network);
  ours.narrow(theirs);
  CHECK(ours.best() == rdma);
  theirs.withdraw(rdma, "no card");
  ours.narrow(theirs);
  CHECK(ours == protocol::LinkOffer{8, "ours", "no card"});
}

}  // namespace
}  // namespace test
