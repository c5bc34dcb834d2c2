#pragma once

#include <algorithm>
#include <halyard/core/limits.hpp>
#include <halyard/core/metrics.hpp>
#include <set>
#include <utility>

#include "core/flat_map.hpp"
#include "protocol/credit.hpp"
#include "protocol/envelope.hpp"
#include "protocol/id_table.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

class Mailbox;

/// Is told when a message of its id finds no receive, and may `take` the message later.
class Subscriber {
 public:
  virtual void on_message_kept(MessageId id) = 0;

 protected:
  ~Subscriber() = default;
};

/// Serves the calls that are meant for Halyard itself and not for the program.
class InternalCallServer {
 public:
  /// The server must release the envelope later. It must not call into the protocol from here.
  virtual void on_internal_call(Envelope& envelope) = 0;

 protected:
  ~InternalCallServer() = default;
};

/// The receives and messages of one id that wait for each other. One of the lists is always empty.
template <class Scope>
struct Queues {
  List<ReceiveOperation> receives;
  List<Envelope, Scope> messages;
  Subscriber* subscriber = nullptr;
  /// A receive from any peer has asked for this id, so another is likely to.
  bool asked_for = false;
  /// In a peer's queues: the peer has been sent a `want` for this id.
  bool is_wanted = false;
  /// In a peer's queues: how many receives from any peer wait for one of its payloads. They may
  /// still give their messages back.
  std::uint32_t awaited_payloads = 0;

  /// Whether `IdTable` may erase this entry. One that was asked for survives one sweep.
  bool expire() {
    return receives.empty() && messages.empty() && subscriber == nullptr && awaited_payloads == 0 &&
           !std::exchange(asked_for, false);
  }
};

using PeerQueues = IdTable<Queues<ByPeer>>;

/// Puts a message before those that its peer sent later.
template <class Scope>
void insert_in_order(List<Envelope, Scope>& messages, Envelope& envelope) {
  const auto is_later = [&](const Envelope& other) {
    return &other.receiver == &envelope.receiver && other.arrival > envelope.arrival;
  };
  messages.insert(std::ranges::find_if(messages, is_later), envelope);
}

/// The base by which a receiver is listed while its peer has sends that wait for credit.
struct Starved : ListHook<Starved> {
  /// Lets the peer send the next message of this id without credit, unless one is already stored.
  virtual void want(MessageId id) = 0;
  /// Has the peer say again which ids wait.
  virtual void ask_what_waits() = 0;

 protected:
  ~Starved() = default;
};

/// Pairs messages with receives for all peers of a worker, in constant time. A receive that names
/// the peer has priority over one from any peer, and that over a subscriber.
///
/// Peers take turns with their calls: those behind a peer's first of an id are hidden from the
/// receives from any peer, and from subscribers.
class Matcher {
 public:
  explicit Matcher(std::uint64_t limit = limits::max_credit_bytes) : budget_{limit} {}

  Budget& budget() { return budget_; }
  /// How many chunks of offers wait in the worker's links.
  std::size_t& offered_chunks() { return offered_chunks_; }
  void start(ReceiveOperation& receive);

  /// Puts a receive whose message was lost back at the head of its queue.
  void restart(ReceiveOperation& receive) { post(receive, Place::first); }

  static Cancellation cancel(ReceiveOperation& receive, const error_code& reason);

  /// The receive that the next message with this id from this peer would match, or null.
  ReceiveOperation* next_receive(PeerQueues& peer, MessageId id) {
    auto& named = peer[id];
    if (!named.receives.empty()) [[likely]]
      return &named.receives.front();
    if (!named.messages.empty() || named.awaited_payloads != 0) return nullptr;
    auto& any = any_peer_[id].receives;
    return any.empty() ? nullptr : &any.front();
  }

  /// Whether a receive or a subscriber has nothing to take until this peer sends this id.
  bool waits_for(PeerQueues& peer, MessageId id);
  /// Asks the peers that wait for credit for their next message of this id.
  void want_from_starved(MessageId id);
  void note_starved(Starved& peer) {
    if (!in_list<Starved>(peer)) starved_.push_back(peer);
  }

  /// Matches a new message or keeps it. A tagged one is dropped if its mailbox is gone.
  void offer(Envelope& envelope);
  /// Like `offer`, for a message that had been matched. It goes before its peer's later messages.
  void put_back(Envelope& envelope);
  /// Shows a peer's hidden messages to receives from any peer. A message is hidden from them while
  /// it is being pulled, because a stalled sender would hold them up. So are the peer's later
  /// messages of that id, which must not overtake it, also while another such receive waits for the
  /// pull. Call this when the pull or that wait has ended.
  void reveal(PeerQueues& peer, MessageId id);

  /// Passes the call to the server. If there is none, the call is dropped unanswered.
  void offer_internal_call(Envelope& envelope);
  InternalCallServer*& internal_server() { return internal_server_; }

  /// Null if the mailbox has been closed.
  Mailbox* find_mailbox(std::uint32_t id) {
    if (id != last_found_.first) [[unlikely]]
      look_up_mailbox(id);
    return last_found_.second;
  }

  /// Null ends the subscription.
  void subscribe(MessageId id, Subscriber* subscriber);

  /// The same for the subscriber that gets the ids which nothing else has asked for.
  void subscribe_to_others(Subscriber* subscriber);

  /// Leaves out the subscriber to other ids.
  Subscriber* own_subscriber(MessageId id) { return any_peer_[id].subscriber; }
  Subscriber* subscriber_to_others() { return others_; }
  Subscriber* subscriber(MessageId id) { return subscriber_of(any_peer_[id], id); }
  /// Notes that the program takes this id's messages by receives, also while none is pending.
  void note_received(MessageId id);
  /// Whether anything is likely to take a call of this id from this peer.
  bool is_served(PeerQueues& peer, MessageId id) {
    return next_receive(peer, id) != nullptr || is_wanted(id) || received_ids_.contains(id);
  }

  bool has_message(MessageId id) {
    auto& any = any_peer_[id];
    prepare(any);
    return !any.messages.empty();
  }

  /// Whether this id is received from any peer, so that its messages outlive their endpoint.
  bool is_wanted(MessageId id) {
    const auto& any = any_peer_[id];
    return any.asked_for || subscriber_of(any, id) != nullptr;
  }

  /// The oldest kept message of this id, which must exist. The caller must release it.
  Envelope& take(MessageId id);

  /// Makes the next receive of this id from any peer fail with `messages_dropped`.
  void note_dropped(MessageId id);
  [[nodiscard]] WorkerCounters counters() const;

  /// Finishes all receives from any peer.
  void fail_receives(const error_code& error);
  /// While it is set, a receive from any peer that finds no message fails with `draining`.
  void set_drained(bool is_drained);
  [[nodiscard]] bool is_drained() const { return is_drained_; }

  LatencyById& calls_served() { return calls_served_; }

  /// Takes a message out of the queues.
  static void remove(Envelope& envelope) {
    leave_list<ByPeer>(envelope);
    leave_list<ByWorker>(envelope);
    leave_list<BySource>(envelope);
    leave_list<ByTag>(envelope);
  }

 private:
  friend Mailbox;

  enum class Place : std::uint8_t { first, last };

  template <class Scope>
  void post(Queues<Scope>& queues, ReceiveOperation& receive, Place place) {
    if (!queues.messages.empty()) {
      match(receive, queues.messages.front());
    } else if (place == Place::last) {
      queues.receives.push_back(receive);
    } else {
      queues.receives.push_front(receive);
    }
  }
  void post(ReceiveOperation& receive, Place place);

  /// False if the receive only peeked or was too small: it has finished, and the message stays.
  bool match(ReceiveOperation& receive, Envelope& envelope);
  /// The same, but it reveals nothing.
  static bool match_alone(ReceiveOperation& receive, Envelope& envelope);
  bool match_and_reveal(ReceiveOperation& receive, Envelope& envelope);
  void post_to_stored(Queues<ByPeer>& named, ReceiveOperation& receive, Place place);
  void match_first(List<ReceiveOperation>& receives, Envelope& envelope);
  Subscriber* subscriber_of(const Queues<ByWorker>& any, MessageId id) const {
    if (any.subscriber != nullptr || others_ == nullptr) return any.subscriber;
    return any.asked_for || received_ids_.contains(id) ? nullptr : others_;
  }
  static void offer_kept(const Queues<ByWorker>& any, Subscriber& subscriber);
  /// Makes the first message, if any is left, one that may be taken.
  void prepare(Queues<ByWorker>& any);
  bool fail_on_obstacle(ReceiveOperation& receive);
  static void hide(Queues<ByPeer>& lane);

  std::uint32_t add(Mailbox& mailbox);
  void add_as(std::uint32_t id, Mailbox& mailbox);
  void remove_mailbox(std::uint32_t id);
  void look_up_mailbox(std::uint32_t id);

  IdTable<Queues<ByWorker>> any_peer_;
  FlatMap<std::uint32_t, Mailbox*> mailboxes_;
  std::pair<std::uint32_t, Mailbox*> last_found_{};
  std::uint32_t last_mailbox_ = 0;
  InternalCallServer* internal_server_ = nullptr;
  List<Starved, Starved> starved_;
  Budget budget_;
  std::size_t offered_chunks_ = 0;
  std::set<MessageId> dropped_ids_;
  std::uint64_t dropped_messages_ = 0;
  bool is_drained_ = false;
  /// Set if the worker is drained, or may have dropped messages.
  bool may_have_obstacle_ = false;
  Subscriber* others_ = nullptr;
  FlatMap<MessageId, bool> received_ids_;
  LatencyById calls_served_;
};

/// Empties a list, finishing each operation.
template <class Item>
void finish_all(List<Item>& operations, const error_code& error) {
  while (!operations.empty()) {
    Item& operation = operations.front();
    operations.pop_front();
    operation.finish(error);
  }
}

}  // namespace halyard::protocol
