#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "protocol/envelope.hpp"
#include "protocol/id_table.hpp"
#include "protocol/operation.hpp"

namespace halyard::protocol {

class Mailbox;

/// Hears that a message of its id found no receive, and may `take` it later.
class Subscriber {
 public:
  virtual void on_message_kept() = 0;

 protected:
  ~Subscriber() = default;
};

/// Answers a worker's accesses.
class AccessServer {
 public:
  /// It must release the envelope, but not call into the protocol now.
  virtual void on_access(Envelope& envelope) = 0;

 protected:
  ~AccessServer() = default;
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

  /// The same for a tagged message, which is dropped if its mailbox is gone.
  void offer(Envelope& envelope, std::uint32_t mailbox);

  /// With no server, the call is dropped unanswered.
  void offer_access(Envelope& envelope);
  AccessServer*& access_server() { return access_server_; }

  /// Null if it is gone.
  Mailbox* find_mailbox(std::uint32_t id) {
    if (id != last_found_.first) [[unlikely]]
      look_up_mailbox(id);
    return last_found_.second;
  }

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
    leave_list<BySource>(envelope);
    leave_list<ByTag>(envelope);
  }

 private:
  friend Mailbox;

  enum class Place : std::uint8_t { first, last };

  template <class Scope>
  static void post(Queues<Scope>& queues, ReceiveOperation& receive, Place place) {
    if (!queues.messages.empty()) {
      match(receive, queues.messages.front());
    } else if (place == Place::last) {
      queues.receives.push_back(receive);
    } else {
      queues.receives.push_front(receive);
    }
  }
  void post(ReceiveOperation& receive, Place place);

  /// False if the receive only peeked or was too small: it has finished and the message is
  /// untouched.
  static bool match(ReceiveOperation& receive, Envelope& envelope);

  std::uint32_t add(Mailbox& mailbox);
  void remove_mailbox(std::uint32_t id);
  void look_up_mailbox(std::uint32_t id);

  IdTable<Queues<ByWorker>> any_peer_;
  boost::unordered_flat_map<std::uint32_t, Mailbox*> mailboxes_;
  std::pair<std::uint32_t, Mailbox*> last_found_{};
  std::uint32_t last_mailbox_ = 0;
  AccessServer* access_server_ = nullptr;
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
