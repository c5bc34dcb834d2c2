#pragma once

#include "collective/job/mesh.hpp"
#include "messaging/pending.hpp"
#include "protocol/mailbox.hpp"

// A tagged message's two ends, for the users of a mesh to derive from. `finish` may be called
// inside UCX's callbacks.
namespace halyard::collective {

using messaging::Rest;

class Outgoing : public protocol::SendOperation, private Mesh::Waiter {
 public:
  /// Finishes with `peer_closed` if the rank cannot be reached.
  void start(Mesh& mesh, int rank) { mesh.connect(rank, *this); }

  /// The connection that must be waited for, or null if the send has finished.
  Connection* withdraw(const error_code& reason, Rest rest = Rest::runs_on) {
    Connection* const connection = connection_;
    if (connection == nullptr) {
      leave_list<Waiter>(*this);
      finish(reason);
      return nullptr;
    }
    return messaging::cancel_send(*connection, *this, reason, rest);
  }

  /// See `Channel::recall`. Returns the connection.
  Connection& recall() {
    connection_->use().recall(*this);
    return *connection_;
  }

 protected:
  /// `message` has one piece.
  explicit Outgoing(const protocol::MessageOutline& message)
      : SendOperation{message.pieces.front()} {
    header = message.header;
    id = message.id;
    role = protocol::kTagged;
    label = message.label;
  }
  ~Outgoing() = default;

 private:
  void on_connection(Connection* connection) final {
    if (connection == nullptr) return finish(Error::peer_closed);
    connection_ = connection;
    connection->start_send(*this);
  }

  Connection* connection_ = nullptr;
};

/// Sends a small message with no operation, or does nothing and returns false.
inline bool try_send(Mesh& mesh, int rank, const protocol::MessageOutline& message) {
  Connection* connection = mesh.connection_to(rank);
  return connection != nullptr && connection->try_send(message, Protocol::automatic);
}

class Incoming : public protocol::TaggedReceive {
 public:
  /// The connection that must be waited for, or null if the receive has finished.
  Connection* withdraw(const error_code& reason, Rest rest = Rest::runs_on) {
    return messaging::cancel_receive(*this, reason, rest);
  }

  /// Its message is on the way, and the connection will finish it.
  [[nodiscard]] bool is_matched() const { return envelope != nullptr; }

 protected:
  Incoming(protocol::Mailbox& where, Goal wanted, MutableView data, int from, int tag)
      : TaggedReceive{wanted, data} {
    mailbox = &where;
    wanted_source = static_cast<std::uint32_t>(from);
    id = static_cast<MessageId>(tag);
    info = &found;
  }
  ~Incoming() = default;

  MessageInfo found;
};

}  // namespace halyard::collective
