// What a peer, or many, can make a worker hold.
#include <deque>

#include "protocol/rig.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using halyard::limits::min_credit_bytes;

/// Sends more than the credit holds, with ids from `first` on in steps of `step`.
void flood(Rig& rig, std::deque<Send>& sends, halyard::MessageId first, halyard::MessageId step,
           Protocol how) {
  for (halyard::MessageId i = 0; i < 40; ++i) {
    rig.a.channel.start_send(sends.emplace_back(first + (i * step), pattern(100, i), how));
    rig.settle();
  }
}

TEST_CASE("Announcements and their headers take credit and past it the sender waits") {
  const Data header(1000);
  std::deque<Send> sends;
  Rig rig;
  for (std::size_t i = 0; i < 20; ++i) {
    sends.emplace_back(1, pattern(1, i), Protocol::rendezvous).header = header;
    rig.a.channel.start_send(sends.back());
  }
  rig.settle();
  CHECK(rig.b.channel.counters().stored_bytes > 3 * header.size());
  CHECK(rig.b.channel.counters().stored_bytes <= kCredit);
  for (const Send& send : sends) {
    Receive receive{1, 1};
    receive.start_at(rig.b);
    rig.settle();
    REQUIRE((receive.got(send.data) && send.succeeded()));
  }
}

TEST_CASE("With no credit left the message that a receive waits for still comes") {
  const Protocol how = GENERATE(Protocol::automatic, Protocol::eager, Protocol::rendezvous);
  const bool names_peer = GENERATE(true, false);
  std::deque<Send> sends;
  Rig rig;
  flood(rig, sends, 0, 1, how);
  for (; !sends.empty(); sends.pop_back()) {
    Receive receive{sends.back().id, 100};
    names_peer ? receive.start_at(rig.b) : rig.matcher_b.start(receive);
    rig.settle();
    REQUIRE((receive.got(sends.back().data) && sends.back().succeeded()));
    REQUIRE(rig.b.channel.counters().stored_bytes <= kCredit);
  }
}

TEST_CASE("Receives that keep being cancelled let only one message past the credit") {
  std::deque<Send> sends;
  Rig rig;
  flood(rig, sends, 1, 0, Protocol::eager);
  for (int i = 0; i < 20; ++i)
    rig.a.channel.start_send(sends.emplace_back(2, pattern(100), Protocol::eager));
  rig.settle();
  for (int i = 0; i < 10; ++i) {
    Receive receive{2, 100};
    receive.start_at(rig.b);
    protocol::Matcher::cancel(receive, halyard::timed_out());
  }
  rig.settle();
  CHECK(rig.b.channel.receiver().queues()[2].messages.size() == 1);
}

TEST_CASE("A call that its caller gives up before it is taken gives its credit back") {
  Rig rig;
  for (int i = 0; i < 100; ++i) {
    Send call{9, pattern(100)};
    call.role = protocol::kCall;
    rig.a.channel.start_send(call);
    rig.settle();
    REQUIRE(rig.b.channel.counters().stored_bytes != 0);
    rig.a.channel.cancel(call, halyard::timed_out());
    rig.settle();
    REQUIRE(rig.b.channel.counters().stored_bytes == 0);
  }
}

TEST_CASE("Tagged messages meet no limit") {
  std::deque<Send> sends;
  Rig rig;
  protocol::Mailbox mailbox{rig.matcher_b};
  for (halyard::MessageId tag = 0; tag < 3 * kMaxPending; ++tag) {
    Send& send = sends.emplace_back(tag, pattern(10, tag));
    send.role = protocol::kTagged;
    send.label = {.mailbox = mailbox.id()};
    rig.a.channel.start_send(send);
  }
  TaggedReceive last{mailbox, 0, sends.back().id};
  rig.matcher_b.start(last);
  rig.settle();
  CHECK(last.got(sends.back()));
  CHECK(rig.b.channel.counters().stored_bytes > sends.size() * protocol::kStorageOverhead / 2);
}

TEST_CASE("Two peers that are out of credit can close at once") {
  std::deque<Send> sends;
  Wait close_a;
  Wait close_b;
  Rig rig;
  for (End* end : {&rig.a, &rig.b}) {
    Receive earlier{1, 0};  // So that the stored messages outlast the close.
    end->matcher.start(earlier);
    protocol::Matcher::cancel(earlier, halyard::aborted());
    for (int i = 0; i < 20; ++i)
      end->channel.start_send(sends.emplace_back(1, pattern(100), Protocol::eager));
  }
  rig.settle();
  rig.a.channel.start_close(close_a);
  rig.b.channel.start_close(close_b);
  rig.settle();
  CHECK((!close_a.pending() && !close_b.pending() && !sends.back().pending()));
  for (End* end : {&rig.a, &rig.b}) end->channel.abort();
}

/// Clients of one worker, each of which would get 1 MiB of credit if it were alone.
struct Crowd {
  static constexpr std::uint64_t kLimit = 4 << 20;

  struct Client {
    explicit Client(protocol::Matcher& worker)
        : far{matcher, false, 1, true, kSizes, 1 << 20},
          near{worker, true, 2, true, kSizes, 1 << 20} {}
    std::deque<Send> sends;
    protocol::Matcher matcher;
    End far;
    End near;
  };

  void settle() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (Client& one : clients) {
        while (one.far.pump() || one.near.pump() || one.far.deliver_to(one.near) ||
               one.near.deliver_to(one.far))
          moved = true;
      }
    }
  }

  Client& connect() {
    clients.emplace_back(worker);
    settle();
    return clients.back();
  }

  /// Returns how many bytes went.
  std::uint64_t fill(Client& client) {
    const std::uint64_t before = client.near.channel.counters().stored_bytes;
    while (client.sends.empty() || client.sends.back().succeeded()) {
      client.far.channel.start_send(client.sends.emplace_back(1, Data(30'000), Protocol::eager));
      settle();
    }
    return client.near.channel.counters().stored_bytes - before;
  }

  protocol::Matcher worker{kLimit};
  std::deque<Client> clients;
};

TEST_CASE("All peers together store no more than the worker's limit and idle ones make room") {
  Crowd crowd;
  for (int i = 0; i < 16; ++i) crowd.connect();
  for (Crowd::Client& client : crowd.clients) CHECK(crowd.fill(client) >= Crowd::kLimit / 32);
  CHECK(crowd.worker.counters().stored_bytes <= Crowd::kLimit + (16 * min_credit_bytes));
}

TEST_CASE("A busy peer among many idle ones gets its full credit, and the bound still holds") {
  constexpr std::uint64_t peers = 100;
  Crowd crowd;
  for (std::uint64_t i = 0; i < peers; ++i) crowd.connect();
  const auto has_full_credit = [](Crowd::Client& client) {
    return !client.far.channel.sender().low_on_credit();
  };
  // More than there is spare credit for at once, so the later ones get what the earlier ones had.
  for (std::size_t busy = 0; busy < 10; ++busy) {
    Crowd::Client& client = crowd.clients.at(busy);
    for (int i = 0; !has_full_credit(client); ++i) {
      REQUIRE(i < 10'000);
      Send send{2, pattern(10'000), Protocol::eager};
      Receive receive{2, 10'000};
      receive.start_at(client.near);
      client.far.channel.start_send(send);
      crowd.settle();
      REQUIRE((send.succeeded() && receive.succeeded()));
    }
  }
  for (Crowd::Client& client : crowd.clients) crowd.fill(client);
  CHECK(crowd.worker.counters().stored_bytes <= Crowd::kLimit + (peers * min_credit_bytes));
}

TEST_CASE(
    "What departed peers left counts against the limit and live ones wait until it is received") {
  Crowd crowd;
  std::size_t sent = 0;
  for (int i = 0; i < 40; ++i) {
    Crowd::Client& client = crowd.connect();
    crowd.fill(client);
    sent += client.sends.size() - 1;
    client.far.cut(Error::peer_lost);
    client.near.cut(Error::peer_lost);
  }
  CHECK(crowd.worker.counters().left_behind_bytes > Crowd::kLimit / 2);
  CHECK(crowd.worker.counters().left_behind_bytes <= Crowd::kLimit + min_credit_bytes);
  Crowd::Client& late = crowd.connect();
  CHECK(crowd.fill(late) == 0);
  for (std::size_t i = 0; i < sent; ++i) {
    REQUIRE(crowd.worker.has_message(1));
    protocol::Receiver::release(crowd.worker.take(1));
  }
  crowd.settle();
  CHECK(late.sends.back().succeeded());
  CHECK(crowd.worker.counters().left_behind_bytes == 0);
}

}  // namespace
}  // namespace test
