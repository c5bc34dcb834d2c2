#pragma once

#include <algorithm>
#include <deque>
#include <halyard/memory/buffer.hpp>
#include <optional>
#include <vector>

#include "protocol/channel.hpp"
#include "protocol/mailbox.hpp"
#include "support/pattern.hpp"
#include "transport/payloads.hpp"

// Channels joined by queues in memory, which move only when a test says so.
namespace test {

namespace protocol = halyard::protocol;
using halyard::ConstView;
using halyard::Error;
using halyard::error_code;
using halyard::Protocol;
using Frame = std::vector<std::byte>;

/// Like UCX's queue: it holds a few frames, and reads a waiting one only when there is room.
class FakeLink final : public protocol::Link {
 public:
  explicit FakeLink(const Sizes& sizes) { sizes_ = sizes; }

  bool try_send(halyard::Bytes frame) override {
    if (in_flight.size() >= capacity) return false;
    in_flight.emplace_back(frame.begin(), frame.end());
    return true;
  }

  bool send(protocol::OutgoingFrame& frame) override {
    copying_ = &frame;
    return take_waiting_frame();
  }

  bool send_zero_copy(halyard::Bytes head, ConstView payload) override {
    zero_copy_ = {head, payload.as_span()};
    return take_waiting_frame();
  }

  bool has_room_for(std::size_t frames, std::size_t /*bytes*/) override {
    return in_flight.size() + frames <= capacity;
  }
  bool is_peer_alive() override { return has_live_peer; }
  bool can_reach(ConstView /*on_device*/, Use /*use*/) override { return false; }
  void request_pump() override { wants_pump = true; }

  /// True if a frame was waiting and now has a place.
  bool take_waiting_frame() {
    if (in_flight.size() >= capacity || (copying_ == nullptr && !zero_copy_)) return false;
    Frame& frame = in_flight.emplace_back();
    if (copying_ != nullptr) {
      frame.resize(copying_->size());
      const std::size_t half = frame.size() / 2;
      copying_->copy_out(0, std::span{frame}.first(half));
      copying_->copy_out(half, std::span{frame}.subspan(half));
    } else if (zero_copy_) {
      frame.assign(zero_copy_->first.begin(), zero_copy_->first.end());
      frame.insert(frame.end(), zero_copy_->second.begin(), zero_copy_->second.end());
    }
    forget_waiting_frame();
    return true;
  }

  void forget_waiting_frame() {
    copying_ = nullptr;
    zero_copy_.reset();
  }

  std::deque<Frame> in_flight;
  std::size_t capacity = 4;
  bool wants_pump = false;
  bool has_live_peer = true;

 private:
  protocol::OutgoingFrame* copying_ = nullptr;
  std::optional<std::pair<halyard::Bytes, halyard::Bytes>> zero_copy_;
};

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
  }

  bool pump() {
    if (!std::exchange(link.wants_pump, false)) return false;
    channel.pump();
    return true;
  }

  bool deliver_to(End& other) {
    if (link.in_flight.empty()) return false;
    other.channel.on_frame(link.in_flight.front());
    link.in_flight.pop_front();
    if (link.take_waiting_frame()) channel.on_link_ready();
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
    while (a.pump() || b.pump() || a.deliver_to(b) || b.deliver_to(a)) {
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
  [[nodiscard]] bool pending() const { return finishes == 0; }
  [[nodiscard]] bool ended_with(const error_code& error) const {
    return finishes == 1 && result == error;
  }
  [[nodiscard]] bool succeeded() const { return ended_with({}); }

  error_code result;
  int finishes = 0;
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
