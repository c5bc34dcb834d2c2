// Random users and a random network, against the model.

#include <random>
#include <string>

#include "core/asio_errors.hpp"
#include "core/text.hpp"
#include "protocol/model.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using model::Held;
using model::Message;
using model::Peer;
using model::Receipt;
using model::require;
using Goal = protocol::ReceiveOperation::Goal;

constexpr halyard::MessageId kIds = 3;
constexpr std::size_t kLargest = 5000;

protocol::Link::Sizes sizes_for(std::uint64_t seed) {
  protocol::Link::Sizes sizes = kSizes;
  sizes.closing_stops_reads = seed % 2 == 0;
  sizes.reads_alone = seed % 3 != 0;
  return sizes;
}

class Episode {
 public:
  explicit Episode(std::uint64_t seed) : random_{seed}, model_{sizes_for(seed), seed % 4 < 2} {
    // Some episodes have eager receivers and some have none, which starves the senders of credit.
    for (const Action& action : kActions) weights_.push_back(action.weight * below(4));
    weights_.front() += 1;
    if (below(2) == 0) weights_.back() = 0;
  }

  void run() {
    settle();
    // In half of the episodes, other peers have filled the first worker's budget.
    protocol::CreditWindow& window = model_.peers.front().end.channel.receiver().window();
    const std::uint64_t ballast = below(2) * model_.peers.front().end.matcher.budget().limit();
    window.store_outside(ballast);
    std::discrete_distribution<std::size_t> choose{weights_.begin(), weights_.end()};
    for (std::size_t steps = 50 + below(600); steps > 0; --steps) {
      (this->*kActions.at(choose(random_)).take)(model_.peers.at(below(4)));
      model_.look();
    }
    wind_down();
    window.free_outside(ballast);
    model_.check_end();
  }

 private:
  struct Action {
    void (Episode::*take)(Peer&);
    std::size_t weight;
  };
  static const std::array<Action, 11> kActions;

  std::size_t below(std::size_t bound) { return random_() % bound; }

  template <class Operations>
  auto* any_pending(Operations& operations) {
    std::vector<typename Operations::value_type*> pending;
    for (auto& operation : operations) {
      if (operation.pending()) pending.push_back(&operation);
    }
    return pending.empty() ? nullptr : pending[below(pending.size())];
  }

  Message& add_message(Peer& peer, std::size_t size, std::size_t header, std::size_t pieces) {
    return model_.messages.emplace_back(peer, static_cast<std::uint16_t>(model_.messages.size()),
                                        size, header, pieces);
  }

  Message& random_message(Peer& peer) {
    const std::size_t header = below(3) == 0 ? 2 + below(300) : 0;
    const std::size_t size = below(std::array{1U, 30U, 30U, 300U, 1500U, 4990U}.at(below(6)));
    const std::size_t pieces = below(2) == 0 ? 1 : 1 + below(4);
    Message& message = add_message(peer, header == 0 ? size + 2 : size, header, pieces);
    message.id = static_cast<halyard::MessageId>(below(kIds));
    message.protocol = below(2) == 0 ? Protocol::automatic : static_cast<Protocol>(below(3));
    message.has_timeout = below(3) == 0;
    return message;
  }

  // By the same three ways as the messaging layer: at once, in a batch, or as an operation.
  void send(Peer& peer) {
    Message& message = random_message(peer);
    protocol::Sender& sender = peer.end.channel.sender();
    const auto pieces = message.pieces.views();
    const std::size_t way = below(4);
    if (way == 0 && sender.try_send({.id = message.id, .pieces = pieces, .header = message.header},
                                    message.protocol)) {
      return message.finish({});
    }
    if (way == 1 && pieces.size() == 1 && message.header.empty() &&
        sender.can_batch(pieces.front(), message.protocol)) {
      if (sender.open_batch() == nullptr) sender.start_batch(model_.batches.emplace_back());
      static_cast<model::Batch*>(sender.open_batch())->members.push_back(&message);
      if (sender.add_to_batch(message.id, pieces.front())) peer.end.channel.pump();
      return;
    }
    if (way == 2) message.role = protocol::kCall;
    peer.end.channel.start_send(message);
  }

  Receipt& start_receive(Peer& peer, halyard::MessageId id, Goal goal, bool names_peer) {
    Receipt& receipt =
        model_.receipts.emplace_back(goal, below(8) == 0 ? below(300) : kLargest, 1 + below(3));
    receipt.id = id;
    receipt.has_timeout = below(3) == 0;
    receipt.source = names_peer ? &peer.end.channel.receiver() : nullptr;
    peer.end.matcher.start(receipt);
    return receipt;
  }

  void receive(Peer& peer) {
    start_receive(peer, static_cast<halyard::MessageId>(below(kIds)),
                  below(2) == 0 ? Goal::data : Goal::envelope, below(3) != 0);
  }

  void fetch(const Held& held) {
    Receipt& receipt = model_.receipts.emplace_back(Goal::fetch, kLargest, 1 + below(3));
    receipt.match = held.message;
    held.envelope->receiver.fetch(*held.envelope, receipt);
  }

  void release(std::size_t index) {
    const Held held = model_.held[index];
    model_.held.erase(model_.held.begin() + static_cast<std::ptrdiff_t>(index));
    const protocol::Envelope& envelope = *held.envelope;
    const bool is_being_fetched =
        (envelope.keeper ? envelope.keeper->waiter : envelope.target) != nullptr;
    held.message->dropped = !held.message->delivered && !is_being_fetched;
    protocol::Receiver::release(*held.envelope);
  }

  void use_held(Peer& /*peer*/) {
    if (model_.held.empty()) return;
    const std::size_t index = below(model_.held.size());
    const Held held = model_.held[index];
    const std::size_t what = below(3);
    if (what == 0) return release(index);
    if (what == 1 || !held.envelope->is_call) return fetch(held);
    Message& reply = random_message(*held.by);
    reply.answers = held.message;
    reply.role = protocol::kReply;
    held.by->end.channel.start_reply(*held.envelope, reply);
  }

  void cancel_send(Peer& /*peer*/) {
    Message* message = any_pending(model_.messages);
    if (message == nullptr || message->serial == 0) return;  // It is in a batch.
    message->cancelled = true;
    protocol::Channel& channel = message->from.end.channel;
    const auto outcome = below(2) == 0 ? channel.cancel(*message, halyard::timed_out())
                                       : channel.abandon(*message, halyard::timed_out());
    require(message->pending() == (outcome == protocol::Cancellation::too_late),
            "a cancellation says whether it ended the send");
  }

  void cancel_receive(Peer& /*peer*/) {
    Receipt* receipt = any_pending(model_.receipts);
    if (receipt == nullptr) return;
    const auto outcome = protocol::Matcher::cancel(*receipt, halyard::timed_out());
    if (outcome == protocol::Cancellation::done || below(2) == 0) return;
    if (receipt->goal == Goal::fetch && !receipt->envelope->held) return;
    if (receipt->envelope->landings != 0 && receipt->envelope->keeper == nullptr) return;
    require(receipt->envelope->receiver.detach(*receipt, halyard::timed_out()) ==
                protocol::Cancellation::done,
            "a receive can leave a payload that the link only copies");
    if (receipt->goal == Goal::data) note_put_back(*receipt);
  }

  static void note_put_back(Receipt& receipt) {
    Message& message = *std::exchange(receipt.match, nullptr);
    message.matched = false;
    message.was_put_back = true;
  }

  void stall(Peer& peer) {
    std::vector<std::pair<Receipt*, const protocol::Envelope*>> waiting;
    for (Receipt& receipt : model_.receipts) {
      if (receipt.pending() && receipt.envelope != nullptr)
        waiting.emplace_back(&receipt, receipt.envelope);
    }
    peer.end.channel.receiver().on_stall();
    for (const auto& [receipt, envelope] : waiting) {
      if (receipt->envelope != envelope) note_put_back(*receipt);
    }
  }

  model::Flush& add_flush(Peer& peer) {
    model::Flush& flush = model_.flushes.emplace_back();
    flush.by = &peer;
    flush.messages_before = model_.messages.size();
    return flush;
  }

  void flush(Peer& peer) {
    model::Flush& flush = add_flush(peer);
    flush.mark = peer.end.channel.sender().next_serial();
    peer.end.channel.start_flush(flush);
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is an action
  void pump(Peer& peer) { peer.end.pump(); }

  void deliver(Peer& peer) {
    if (below(20) == 0) peer.end.link.capacity = 1 + below(6);
    if (!peer.other->cut) peer.end.deliver_to(peer.other->end);
  }

  void move_chunk(Peer& peer) { below(2) == 0 ? peer.end.land() : peer.end.take_answer(); }

  // As a connection does: only closing the link stops a chunk that is moving.
  static void leave(Peer& peer) {
    protocol::Channel& channel = peer.end.channel;
    channel.leave(protocol::Receiver::Discard::unwanted);
    if (channel.sender().has_pulled_chunks() || channel.receiver().landing())
      cut(peer, Error::endpoint_closed);
  }

  static void cut(Peer& peer, const std::optional<error_code>& error) {
    peer.cut = true;
    peer.end.cut(error);
  }

  void end(Peer& peer) {
    const std::size_t how = below(6);
    if (how == 0) return cut(peer, Error::peer_lost);
    peer.gave_up = true;
    if (how == 1) return cut(peer, std::nullopt);
    if (how == 2) return leave(peer);
    peer.end.channel.start_close(add_flush(peer));
  }

  // Runs the network until it is quiet. A peer that is cut is lost once its last frame is read.
  void settle() {
    for (bool moved = true; moved;) {
      moved = false;
      for (Peer& peer : model_.peers) {
        moved |= peer.end.pump();
        model_.look();
        moved |= !peer.other->cut && peer.end.deliver_to(peer.other->end);
        model_.look();
        moved |= peer.end.land() || peer.end.take_answer();
        model_.look();
        if (peer.cut && !peer.other->cut && peer.end.link.in_flight.empty()) {
          cut(*peer.other, Error::peer_lost);
          model_.look();
          moved = true;
        }
      }
    }
  }

  bool take_one_of_each() {
    bool took = false;
    for (Peer& peer : model_.peers) {
      for (halyard::MessageId id = 0; id < kIds; ++id) {
        Receipt& receipt = start_receive(peer, id, Goal::envelope, true);
        if (receipt.pending()) protocol::Matcher::cancel(receipt, halyard::timed_out());
        took |= receipt.succeeded();
        model_.look();
      }
    }
    took |= !model_.held.empty();
    while (!model_.held.empty()) {
      fetch(model_.held.back());
      release(model_.held.size() - 1);
      model_.look();
    }
    return took;
  }

  // With receivers that take everything, all must end with no help from a cancellation.
  void wind_down() {
    do {
      settle();
    } while (take_one_of_each());
    while (Receipt* receipt = any_pending(model_.receipts)) {
      protocol::Matcher::cancel(*receipt, halyard::timed_out());
      require(!receipt->pending(), "no transfer is left standing");
    }
    for (Peer& peer : model_.peers) {
      if (!peer.end.channel.is_open() || !peer.other->end.channel.is_open()) continue;
      Message& whole_credit = add_message(peer, kCredit - protocol::plain_credit_cost(0), 0, 1);
      whole_credit.protocol = Protocol::eager;
      peer.end.channel.start_send(whole_credit);
      settle();
      require(whole_credit.succeeded(), "all credit comes back");
      take_one_of_each();
    }
    model_.look();
  }

  std::mt19937_64 random_;
  std::vector<std::size_t> weights_;
  model::Model model_;
};

constexpr std::array<Episode::Action, 11> Episode::kActions{{{&Episode::send, 60},
                                                             {&Episode::receive, 40},
                                                             {&Episode::use_held, 40},
                                                             {&Episode::cancel_send, 10},
                                                             {&Episode::cancel_receive, 10},
                                                             {&Episode::stall, 15},
                                                             {&Episode::flush, 5},
                                                             {&Episode::pump, 120},
                                                             {&Episode::deliver, 160},
                                                             {&Episode::move_chunk, 120},
                                                             {&Episode::end, 2}}};

std::uint64_t setting(const std::string& variable, std::uint64_t otherwise) {
  const std::string text = halyard::environment(variable);
  return text.empty() ? otherwise : std::stoull(text);
}

TEST_CASE("Random traffic with cancellations and shortages and closes keeps to the model") {
  const std::uint64_t first = setting("PROPERTY_FIRST_SEED", 0);
  const std::uint64_t count = setting("PROPERTY_EPISODES", 1000);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    REQUIRE_NOTHROW(Episode{seed}.run());
  }
}

}  // namespace
}  // namespace test
