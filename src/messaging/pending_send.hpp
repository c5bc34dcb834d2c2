#pragma once

#include <utility>

#include "messaging/cancellation.hpp"
#include "messaging/handles.hpp"

namespace halyard::messaging {

/// A send, a call or a reply that did not finish at once.
class PendingSend : public protocol::SendOperation, public PayloadOperation {
 public:
  template <class Descriptor>
  PendingSend(Descriptor& descriptor, Request& request)
      : SendOperation{std::move(descriptor.pieces)},
        PayloadOperation{descriptor.target->engine, request, descriptor.options.timeout},
        connection_{connection_of(*descriptor.target)} {
    header = descriptor.options.header;
    protocol = descriptor.options.protocol;
    is_held = bool{descriptor.options.queue};
  }

  void start(MessageId message_id) {
    id = message_id;
    connection_.start_send(*this);
  }

  void finish(const error_code& error) override { complete(error); }

 protected:
  [[nodiscard]] bool is_cancellable() const override { return has_timeout_or_ticket(); }
  [[nodiscard]] Connection& connection() const { return connection_; }

 private:
  void outline_end(trace::Event& event) final { event.take(route); }
  void on_queue_turn() final { connection_.use().release(*this); }

  Connection* try_cancel(const error_code& reason, Rest rest) final {
    return cancel_send(connection_, *this, reason, rest);
  }
  [[nodiscard]] Direction direction() const final { return Direction::sending; }

  Connection& connection_;
};

}  // namespace halyard::messaging
