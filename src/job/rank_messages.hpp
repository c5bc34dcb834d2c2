#pragma once

#include "job/connection_table.hpp"
#include "messaging/cancellation.hpp"
#include "protocol/mailbox.hpp"

// Base classes for sending a tagged message to a rank, and for receiving one. Their `finish` may be
// called inside UCX's callbacks.
namespace halyard::job {

using messaging::Rest;

class RankSend : public protocol::SendOperation, private ConnectionTable::Waiter {
 public:
  /// Finishes with `peer_closed` if the rank cannot be reached.
  void start(ConnectionTable& connections, int rank) { connections.connect(rank, *this); }

  /// Cancels the send. Returns the connection that must be waited for, or null if it has finished.
  Connection* withdraw(const error_code& reason, Rest rest = Rest::runs_on) {
    Connection* const connection = connection_;
    if (connection == nullptr) {
      leave_list<Waiter>(*this);
      finish(reason);
      return nullptr;
    }
    return messaging::cancel_send(*connection, *this, reason, rest);
  }

  /// Lets a held send go.
  void release() {
    is_held = false;
    if (connection_ != nullptr) connection_->use().release(*this);
  }

  /// See `Channel::recall`. Returns the connection.
  Connection& recall() {
    connection_->use().recall(*this);
    return *connection_;
  }

 protected:
  /// `message` has one piece.
  explicit RankSend(const protocol::MessageOutline& message)
      : SendOperation{message.pieces.front()} {
    header = message.header;
    id = message.id;
    role = protocol::kTagged;
    label = message.label;
  }
  ~RankSend() = default;

 private:
  void on_connection(Connection* connection) final {
    if (connection == nullptr) return finish(Error::peer_closed);
    connection_ = connection;
    connection->start_send(*this);
  }

  Connection* connection_ = nullptr;
};

class RankReceive : public protocol::TaggedReceive {
 public:
  /// Cancels the receive. Returns the connection that must be waited for, or null if it has
  /// finished.
  Connection* withdraw(const error_code& reason, Rest rest = Rest::runs_on) {
    return messaging::cancel_receive(*this, reason, rest);
  }

  /// True once a message has matched it. The connection will then finish the receive.
  [[nodiscard]] bool is_matched() const { return envelope != nullptr; }

 protected:
  RankReceive(protocol::Mailbox& where, Goal wanted, MutableView data, int from, int tag)
      : TaggedReceive{wanted, data} {
    mailbox = &where;
    wanted_source = static_cast<std::uint32_t>(from);
    id = static_cast<MessageId>(tag);
    info = &found;
  }
  ~RankReceive() = default;

  MessageInfo found;
};

}  // namespace halyard::job
