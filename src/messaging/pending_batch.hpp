#pragma once

#include <utility>

#include "messaging/connection.hpp"

namespace halyard::messaging {

/// Small sends that leave as one frame. It owns itself.
class PendingBatch : public protocol::BatchOperation, public detail::Cached {
 public:
  explicit PendingBatch(Engine& engine) : engine_{engine} { engine.add_work(); }
  PendingBatch(const PendingBatch&) = delete;
  PendingBatch& operator=(const PendingBatch&) = delete;
  virtual ~PendingBatch() = default;

  /// Adds a message of one piece and no header to the connection's batch, or does nothing. `make`
  /// returns a new batch if none is open.
  template <class Make>
  static bool try_add(Connection& connection, const protocol::MessageOutline& message,
                      Protocol protocol, detail::Completion& completion, Make make) {
    protocol::Sender& sender = connection.channel().sender();
    const ConstView& piece = message.pieces.front();
    if (!sender.can_batch(piece, protocol, message.label)) return false;
    if (sender.open_batch() == nullptr) {
      PendingBatch& fresh = *make();
      fresh.label = message.label;
      sender.start_batch(fresh);
    }
    auto& batch = *static_cast<PendingBatch*>(sender.open_batch());
    completion.next = nullptr;
    *std::exchange(batch.end_, &completion.next) = &completion;
    if (sender.add_to_batch(message.id, piece)) connection.use().pump();
    return true;
  }

  void finish(const error_code& error) override {
    while (first_ != nullptr) {
      detail::Completion& completion = *std::exchange(first_, first_->next);
      if (error) completion.error = error;
      engine_.complete(completion);
    }
    engine_.remove_work();
    delete this;
  }

 private:
  Engine& engine_;
  detail::Completion* first_ = nullptr;
  detail::Completion** end_ = &first_;
};

}  // namespace halyard::messaging
