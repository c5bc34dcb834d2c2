// Calls, streams, cancellations and drains in random order, checked against what each side saw.

#include <deque>
#include <random>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using protocol::Envelope;
using protocol::Receiver;

struct Numbered final : Recorded<protocol::SendOperation> {
  Numbered(std::size_t its_number, std::size_t bytes) : Recorded{{}}, number{its_number} {
    static const Data zeros(protocol::kStreamWindow);
    pieces = halyard::ConstView{zeros}.subview(0, bytes);
    header = halyard::view_of(number);
  }

  std::size_t number;
};

std::size_t number_of(const Envelope& message) {
  return message.info.header().as_span<std::size_t>()[0];
}

/// One call, as both sides see it.
struct Exchange {
  Exchange(std::size_t number, std::size_t size) : request{number, size} {}

  Numbered request;
  bool was_taken = false;
  Envelope* at_callee = nullptr;
  std::deque<Numbered> replies;

  std::size_t replies_taken = 0;
  Envelope* latest = nullptr;
  Receive* next = nullptr;
};

class CallEpisode {
 public:
  explicit CallEpisode(unsigned seed) : random_{seed} {}

  void play() {
    for (int steps = 0; steps < 300; ++steps) {
      step();
      collect();
      REQUIRE((!rig_.a.channel.violated() && !rig_.b.channel.violated()));
    }
    below(2) == 0 ? wind_down() : rig_.b.cut(Error::peer_lost);
    rig_.a.cut(Error::peer_lost);
    collect();
    check_end();
  }

 private:
  using Goal = protocol::ReceiveOperation::Goal;

  std::size_t below(std::size_t bound) { return random_() % bound; }

  void step() {
    const std::size_t what = below(32);
    if (what < 16) return move_links(what);
    if (what < 18) return call();
    if (what < 20) return take();
    if (what == 20 && below(20) == 0) return rig_.b.channel.start_drain(waits_.emplace_back());
    if (exchanges_.empty()) return;
    Exchange& exchange =
        exchanges_[exchanges_.size() - 1 - below(std::min<std::size_t>(exchanges_.size(), 3))];
    what < 27 ? act_as_callee(exchange) : act_as_caller(exchange);
  }

  void move_links(std::size_t what) {
    End& end = what % 2 == 0 ? rig_.a : rig_.b;
    if (what < 6) end.pump();
    if (what >= 6 && what < 14) end.deliver_to(what % 2 == 0 ? rig_.b : rig_.a);
    if (what >= 14 && !end.land()) end.take_answer();
    if (below(12) == 0) rig_.settle();
  }

  void call() {
    Numbered& request = exchanges_.emplace_back(exchanges_.size(), below(2) * below(600)).request;
    request.role = protocol::kCall;
    request.id = static_cast<halyard::MessageId>(below(2));
    request.has_timeout = below(2) == 0;
    rig_.a.channel.start_send(request);
  }

  void take() {
    rig_.matcher_b.start(
        takes_.emplace_back(static_cast<halyard::MessageId>(below(2)), 0, Goal::envelope));
  }

  void act_as_callee(Exchange& exchange) {
    if (exchange.at_callee == nullptr) return;
    Envelope& call = *exchange.at_callee;
    const std::size_t what = below(16);
    if (what == 0) return Receiver::release(*std::exchange(exchange.at_callee, nullptr));
    if (what == 1) return call.receiver.fetch(call, receives_.emplace_back(0, 600, Goal::fetch));
    if (what == 2 && !exchange.replies.empty()) {
      Numbered& reply = exchange.replies[below(exchange.replies.size())];
      if (reply.pending()) rig_.b.channel.cancel(reply, halyard::timed_out());
      return;
    }
    // Two large parts fill the window.
    Numbered& reply = exchange.replies.emplace_back(exchange.replies.size(), below(2) * 600'000);
    reply.has_timeout = true;
    reply.reply_terms = what < 5 ? what % 2 : protocol::kReplyPart;
    rig_.b.channel.start_reply(call, reply);
    if (reply.serial == 0) exchange.replies.pop_back();  // It was refused, and has finished.
  }

  void act_as_caller(Exchange& exchange) {
    const bool gives_up = below(8) == 0;
    if (exchange.request.pending()) {
      if (gives_up) rig_.a.channel.cancel(exchange.request, halyard::aborted());
    } else if (exchange.next != nullptr) {
      if (gives_up) streams().cancel_next(exchange.request.serial, halyard::aborted());
    } else if (exchange.latest != nullptr) {
      if (!gives_up && exchange.latest->has_more()) {
        exchange.next = &receives_.emplace_back(0, 0, Goal::envelope);
        streams().start_next(exchange.request.serial, *exchange.next);
      }
      Receiver::release(*std::exchange(exchange.latest, nullptr));
    }
  }

  protocol::StreamReceiver& streams() { return rig_.a.channel.receiver().streams(); }

  void collect() {
    for (Receive& take : takes_) {
      if (!take.succeeded() || take.envelope == nullptr) continue;
      Exchange& exchange = exchanges_[number_of(*take.envelope)];
      REQUIRE_FALSE(std::exchange(exchange.was_taken, true));
      exchange.at_callee = std::exchange(take.envelope, nullptr);
    }
    for (Exchange& exchange : exchanges_) {
      Envelope* reply =
          exchange.request.pending() ? nullptr : std::exchange(exchange.request.reply, nullptr);
      if (exchange.next != nullptr && !exchange.next->pending())
        reply = std::exchange(exchange.next, nullptr)->envelope;
      if (reply == nullptr) continue;
      REQUIRE(number_of(*reply) == exchange.replies_taken++);
      exchange.latest = reply;
    }
  }

  void release_all() {
    for (Exchange& exchange : exchanges_) {
      if (exchange.at_callee != nullptr)
        Receiver::release(*std::exchange(exchange.at_callee, nullptr));
      if (exchange.latest != nullptr) Receiver::release(*std::exchange(exchange.latest, nullptr));
    }
  }

  // Once both sides have taken and dropped everything, nothing may be left waiting.
  void wind_down() {
    for (std::size_t round = 0; round < exchanges_.size() + 3; ++round) {
      for (const halyard::MessageId id : {0U, 1U})
        rig_.matcher_b.start(takes_.emplace_back(id, 0, Goal::envelope));
      rig_.settle();
      collect();
      release_all();
    }
    rig_.settle();
    REQUIRE((rig_.a.channel.sender().is_idle() && rig_.b.channel.sender().is_idle()));
    REQUIRE(std::ranges::none_of(receives_, &Receive::pending));
    REQUIRE(std::ranges::none_of(waits_, &Wait::pending));
    rig_.b.cut(Error::peer_lost);
  }

  void check_end() {
    release_all();
    rig_.matcher_b.fail_receives(halyard::aborted());
    rig_.b.cut(std::nullopt);
    for (const Exchange& exchange : exchanges_) {
      const Numbered& request = exchange.request;
      REQUIRE(request.finishes == 1);
      REQUIRE(
          (rig_.a.channel.sender().may_have_run(request, request.result) || !exchange.was_taken));
      for (const Numbered& reply : exchange.replies) REQUIRE(reply.finishes == 1);
    }
    for (const Receive& receive : receives_) REQUIRE(receive.finishes == 1);
    const halyard::Counters counters = rig_.b.channel.counters();
    REQUIRE((counters.stored_bytes == 0 && counters.pending_calls == 0));
  }

  std::mt19937 random_;
  std::deque<Exchange> exchanges_;
  std::deque<Receive> takes_;
  std::deque<Receive> receives_;
  std::deque<Wait> waits_;
  Rig rig_;
};

TEST_CASE("Random calls and streams leave no gap and no operation waiting") {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    CallEpisode{seed}.play();
  }
}

TEST_CASE("A deadline crosses to another clock as the time that is left") {
  using protocol::CallClock;
  using namespace std::chrono_literals;
  const CallClock::time_point start = CallClock::now();
  const std::uint64_t word = protocol::encode_deadline(start + 1h, false);
  const CallClock::time_point there{7h};
  const auto left = protocol::decode_deadline(word, there) - there;
  CHECK((left <= 1h && left >= 1h - (CallClock::now() - start)));
  CHECK(protocol::decode_deadline(protocol::encode_deadline(start, true), there) == start);
  CHECK(protocol::decode_deadline(protocol::encode_deadline(start - 1s, false), there) ==
        there + 1ns);
  CHECK(protocol::decode_deadline(0, there) == protocol::kNoDeadline);
  CHECK(protocol::decode_deadline(UINT64_MAX >> 1U, there) == protocol::kNoDeadline);
}

}  // namespace
}  // namespace test
