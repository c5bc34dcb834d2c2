#pragma once

#include <algorithm>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <vector>

#include "protocol/channel.hpp"
#include "protocol/fake_link.hpp"
#include "protocol/mailbox.hpp"
#include "support/pattern.hpp"
#include "transport/payloads.hpp"

// Channels joined by queues in memory, which move only when a test says so.
namespace test {

using halyard::Error;
using halyard::error_code;
using halyard::Protocol;

inline constexpr std::uint64_t kCredit = 4096;
inline constexpr std::size_t kMaxPending = 64;
inline constexpr protocol::Link::Sizes kSizes{.eager_threshold = 200,
                                              .copied_chunk = 100,
                                              .least_zero_copy = 300,
                                              .most_zero_copy = 400,
                                              .largest_batched = 32,
                                              .batch_messages = 4,
                                              .batch_bytes = 128,
                                              .least_mapped = 150,
                                              .most_mapped = 250};

struct End {
  End(protocol::Matcher& its_matcher, bool opens_first, std::uint64_t id, bool in_job = true,
      const protocol::Link::Sizes& sizes = kSizes, std::uint64_t credit = kCredit)
      : matcher{its_matcher},
        link{sizes},
        channel{link,
                payloads,
                matcher,
                {.id = halyard::EndpointId{id},
                 .opens_first = opens_first,
                 .peer_token = 0x1122334455667788,
                 .our_credit = credit,
                 .peer_credit = credit,

                 .max_pending = kMaxPending,
                 .takes_tagged = in_job,
                 .must_stay_open = in_job}} {
    channel.open();
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { cut(std::nullopt); }

  /// Fails the channel with `error`, or else aborts it, and closes the link.
  void cut(const std::optional<error_code>& error) {
    if (error) {
      channel.fail(*error);
    } else {
      channel.abort();
    }
    link.forget_waiting_frame();
    channel.on_link_ready();
    link.answered.clear();
    for (const auto& chunk : link.chunks) {
      if (void* send = std::exchange(chunk->send, nullptr)) channel.on_zero_copy_ended(send, false);
    }
    for (const ZeroCopyChunk* chunk : std::exchange(link.landings, {}))
      channel.on_landing_ended(chunk->landing, 0);
  }

  bool pump() {
    if (!std::exchange(link.wants_pump, false)) return false;
    channel.pump();
    return true;
  }

  bool deliver_to(End& other) {
    if (link.in_flight.empty()) return false;
    if (link.in_flight.front().empty()) {
      ZeroCopyChunk& chunk = *other.link.seen.emplace_back(link.unseen.front());
      link.unseen.pop_front();
      if (!other.channel.on_zero_copy_chunk(chunk.head, chunk.payload.size(), &chunk))
        FakeLink::answer(chunk, false);
    } else {
      other.channel.on_frame(link.in_flight.front());
    }
    link.in_flight.pop_front();
    if (link.take_waiting_frame()) channel.on_link_ready();
    return true;
  }

  /// Reads one of the peer's zero-copy chunks. If the peer has closed, it reads rubbish or nothing.
  bool land() {
    if (link.landings.empty()) return false;
    ZeroCopyChunk& chunk = *link.landings.front();
    if (chunk.send == nullptr && link.sizes().closing_stops_reads) return false;
    link.landings.pop_front();
    const Frame rubbish(chunk.payload.size(), std::byte{0xee});
    halyard::PieceCursor<halyard::MutableView>{chunk.places}.write(
        chunk.send == nullptr ? rubbish : chunk.payload);
    FakeLink::answer(chunk, true);
    channel.on_landing_ended(chunk.landing, chunk.payload.size());
    return true;
  }

  /// Learns of the end of one of its own zero-copy chunks.
  bool take_answer() {
    if (link.answered.empty()) return false;
    ZeroCopyChunk& chunk = *link.answered.front();
    link.answered.pop_front();
    channel.on_zero_copy_ended(std::exchange(chunk.send, nullptr), chunk.was_taken);
    return true;
  }

  protocol::Matcher& matcher;
  FakeLink link;
  halyard::transport::Payloads payloads;
  protocol::Channel channel;
};

struct Rig {
  explicit Rig(const protocol::Link::Sizes& sizes = kSizes)
      : a{matcher_a, true, 1, true, sizes}, b{matcher_b, false, 2, true, sizes} {
    settle();
  }

  void settle() {
    while (a.pump() || b.pump() || a.deliver_to(b) || b.deliver_to(a) || a.land() || b.land() ||
           a.take_answer() || b.take_answer()) {
    }
  }

  protocol::Matcher matcher_a;
  protocol::Matcher matcher_b;
  End a;
  End b;
};

/// An operation that remembers how it ended.
template <class Base>
struct Recorded : Base {
  using Base::Base;

  void finish(const error_code& error) override {
    result = error;
    ++finishes;
  }
  [[nodiscard]] bool is_cancellable() const override { return has_timeout; }
  [[nodiscard]] bool pending() const { return finishes == 0; }
  [[nodiscard]] bool ended_with(const error_code& error) const {
    return finishes == 1 && result == error;
  }
  [[nodiscard]] bool succeeded() const { return ended_with({}); }

  error_code result;
  int finishes = 0;
  bool has_timeout = false;
};

struct Send final : Recorded<protocol::SendOperation> {
  Send(halyard::MessageId message_id, Data payload, Protocol how = Protocol::automatic)
      : Recorded{{}}, data{std::move(payload)} {
    pieces = data;
    id = message_id;
    protocol = how;
  }

  /// Sends from a shared copy of the data.
  Send& shared() {
    buffer = {halyard::MemoryKind::shared, data.size()};
    halyard::copy(buffer, data);
    pieces = buffer;
    return *this;
  }

  Data data;
  halyard::Buffer buffer;
};

struct Receive final : Recorded<protocol::ReceiveOperation> {
  Receive(halyard::MessageId message_id, std::size_t room, Goal wanted = Goal::data)
      : Recorded{wanted, {}}, data(room) {
    pieces = data;
    id = message_id;
    info = &received;
  }

  void start_at(End& end) {
    source = &end.channel.receiver();
    end.matcher.start(*this);
  }

  [[nodiscard]] bool got(const Data& expected) const {
    return succeeded() && received.size() == expected.size() &&
           std::equal(expected.begin(), expected.end(), data.begin());
  }

  Data data;
  halyard::MessageInfo received;
};

struct TaggedReceive final : Recorded<protocol::TaggedReceive> {
  TaggedReceive(protocol::Mailbox& where, std::uint32_t from, std::uint32_t tag)
      : Recorded{Goal::data, {}} {
    pieces = data;
    mailbox = &where;
    wanted_source = from;
    id = tag;
    info = &received;
  }

  [[nodiscard]] bool fits(const Send& send) const {
    return (wanted_source == protocol::Mailbox::kAny || wanted_source == send.label.source) &&
           (id == protocol::Mailbox::kAny || id == send.id);
  }

  [[nodiscard]] bool got(const Send& send) const {
    return succeeded() && found_source == send.label.source && received.id() == send.id &&
           received.size() == send.data.size() &&
           std::equal(send.data.begin(), send.data.end(), data.begin());
  }

  Data data = Data(600);
  halyard::MessageInfo received;
};

struct Wait final : Recorded<protocol::WaitOperation> {
  void flush(End& end) {
    mark = end.channel.sender().next_serial();
    end.channel.start_flush(*this);
  }
};

}  // namespace test
