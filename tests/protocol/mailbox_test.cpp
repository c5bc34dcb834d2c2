#include "protocol/mailbox.hpp"

#include <list>
#include <random>

#include "core/asio_errors.hpp"
#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

constexpr std::uint32_t kAny = protocol::Mailbox::kAny;

void tag(Send& send, std::uint32_t mailbox, std::uint32_t source) {
  send.role = protocol::kTagged;
  send.label = {mailbox, source};
}

// The model is MPI's rule as it is written: two lists, each searched from its oldest entry.
void play(unsigned seed) {
  std::minstd_rand random{seed};
  const auto below = [&](unsigned end) { return static_cast<std::uint32_t>(random() % end); };
  std::deque<Send> sends;
  std::deque<TaggedReceive> receives;
  Rig rig;
  protocol::Mailbox mailbox{rig.matcher_b};
  std::list<const Send*> unexpected;
  std::list<TaggedReceive*> posted;
  const unsigned first_wildcard = below(100);
  for (unsigned step = 0; step < 200; ++step) {
    if (below(2) == 0) {
      Send& send = sends.emplace_back(below(3), pattern(below(600), step));
      tag(send, mailbox.id(), below(3));
      rig.a.channel.start_send(send);
      rig.settle();
      const auto match =
          std::ranges::find_if(posted, [&](auto* receive) { return receive->fits(send); });
      if (match == posted.end()) {
        unexpected.push_back(&send);
      } else {
        REQUIRE((*match)->got(send));
        posted.erase(match);
      }
      continue;
    }
    const auto pick = [&] { return step >= first_wildcard && below(3) == 0 ? kAny : below(3); };
    const std::uint32_t source = pick();
    TaggedReceive& receive = receives.emplace_back(mailbox, source, pick());
    rig.matcher_b.start(receive);
    rig.settle();
    const auto match =
        std::ranges::find_if(unexpected, [&](auto* send) { return receive.fits(*send); });
    if (match == unexpected.end()) {
      posted.push_back(&receive);
    } else {
      REQUIRE(receive.got(**match));
      unexpected.erase(match);
    }
  }
  for (TaggedReceive* receive : posted) {
    REQUIRE(receive->pending());
    protocol::Matcher::cancel(*receive, halyard::aborted());
  }
  mailbox.close();
  rig.settle();
  REQUIRE(rig.b.channel.counters().stored_bytes == 0);
  REQUIRE(std::ranges::none_of(sends, &Send::pending));
}

TEST_CASE("Tagged messages and wildcards are matched in the order of MPI") {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    CAPTURE(seed);
    play(seed);
  }
}

TEST_CASE("A tagged message to no mailbox is dropped and never meets an active message's receive") {
  Send eager{1, pattern(10)};
  Send announced{1, pattern(500)};
  Receive receive{1, 600};
  Rig rig;
  receive.start_at(rig.b);
  for (Send* send : {&eager, &announced}) {
    tag(*send, 77, 0);
    rig.a.channel.start_send(*send);
  }
  rig.settle();
  CHECK(receive.pending());
  CHECK(announced.ended_with(Error::rejected));
  CHECK(rig.b.channel.counters().stored_bytes == 0);
}

TEST_CASE("A tagged message from outside a job breaks the protocol") {
  Send send{1, pattern(10)};
  protocol::Matcher matcher;
  const protocol::Mailbox mailbox{matcher};
  End stranger{matcher, true, 1};
  End end{matcher, false, 2, false};
  tag(send, mailbox.id(), 0);
  stranger.channel.start_send(send);
  while (stranger.pump() || stranger.deliver_to(end)) {
  }
  CHECK(end.channel.violated());
}

}  // namespace
}  // namespace test
