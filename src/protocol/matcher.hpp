#pragma once

#include <utility>

#include "protocol/envelope.hpp"
#include "protocol/id_table.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

/// Hears that a message of its id found no receive, and may `take` it later.
class Subscriber {
 public:
  virtual void on_message_kept() = 0;

 protected:
  ~Subscriber() = default;
};

/// The receives and messages of one id that wait for each other. One of the lists is always empty.
template <class Scope>
struct Queues {
  List<ReceiveOperation> receives;
  List<Envelope, Scope> messages;
  Subscriber* subscriber = nullptr;
  /// A receive from any peer has asked for this id, so another is likely to.
  bool asked_for = false;

  /// Whether a sweep may take it. One that was asked for survives the first.
  bool expire() {
    return receives.empty() && messages.empty() && subscriber == nullptr &&
           !std::exchange(asked_for, false);
  }
};

using PeerQueues = IdTable<Queues<ByPeer>>;

/// Pairs messages with receives for all peers of a worker, in constant time.
/// A receive that names the peer goes before one from any peer, and that before a subscriber.
class Matcher {
 public:
  void start(ReceiveOperation& receive);

  /// Puts a receive whose message was lost back at the head of its queue.
  void restart(ReceiveOperation& receive);

  static Cancellation cancel(ReceiveOperation& receive, const error_code& reason);

  /// The receive that the next message with this id from this peer would meet, or null.
  ReceiveOperation* next_receive(PeerQueues& peer, MessageId id) {
    if (auto& named = peer[id].receives; !named.empty()) [[likely]]
      return &named.front();
    auto& any = any_peer_[id].receives;
    return any.empty() ? nullptr : &any.front();
  }

  /// Matches a new message or keeps it.
  void offer(Envelope& envelope);

  /// Null ends the subscription.
  void subscribe(MessageId id, Subscriber* subscriber) { any_peer_[id].subscriber = subscriber; }

  Subscriber* subscriber(MessageId id) { return any_peer_[id].subscriber; }
  bool has_message(MessageId id) { return !any_peer_[id].messages.empty(); }
  std::size_t count_messages(MessageId id) { return any_peer_[id].messages.size(); }

  /// Whether messages of this id are taken from any peer, and so are of use without their endpoint.
  bool is_wanted(MessageId id) {
    const auto& any = any_peer_[id];
    return any.asked_for || any.subscriber != nullptr;
  }

  /// The oldest kept message of this id, which must exist. The caller must release it.
  Envelope& take(MessageId id);

  /// Finishes all receives from any peer.
  void fail_receives(const error_code& error);

  /// Takes a message out of the queues.
  static void remove(Envelope& envelope) {
    leave_list<ByPeer>(envelope);
    leave_list<ByWorker>(envelope);
  }

 private:
  enum class Place : std::uint8_t { first, last };

  template <class Scope>
  static void post(Queues<Scope>& queues, ReceiveOperation& receive, Place place);
  void post(ReceiveOperation& receive, Place place);

  /// False if the receive was too small: it has failed and the message is untouched.
  static bool match(ReceiveOperation& receive, Envelope& envelope);

  IdTable<Queues<ByWorker>> any_peer_;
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
