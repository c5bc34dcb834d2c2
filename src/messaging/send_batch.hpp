#pragma once

#include <utility>

#include "messaging/connection.hpp"

namespace halyard::messaging {

/// Small sends that leave as one frame. It owns itself.
class SendBatch : public protocol::BatchOperation, public detail::Cached {
 public:
  explicit SendBatch(Scheduler& scheduler) : scheduler_{scheduler} { scheduler.add_work(); }
  SendBatch(const SendBatch&) = delete;
  SendBatch& operator=(const SendBatch&) = delete;
  virtual ~SendBatch() = default;

  /// Adds a message to the connection's batch if it is part of a burst, or if nobody waits for it
  /// and the link is busy anyway. `make` returns a new batch if none is open.
  template <class Make>
  static bool try_add(Connection& connection, const protocol::MessageOutline& message,
                      const SendOptions& options, bool is_in_burst, Request& request, Make make) {
    protocol::Sender& sender = connection.channel().sender();
    const bool can_be_cancelled = has_own_ticket(request) || options.timeout.limited() ||
                                  request.waiter == Request::Waiter::operation;
    const bool is_polled = request.waiter == Request::Waiter::poller;
    const bool gains = is_in_burst || (is_polled && sender.is_link_busy());
    if (!gains || can_be_cancelled || message.pieces.size() != 1 || !message.header.empty() ||
        !sender.can_batch(message.pieces.front(), options.protocol, message.label)) {
      return false;
    }
    if (sender.open_batch() == nullptr) {
      SendBatch& fresh = *make();
      fresh.label = message.label;
      sender.start_batch(fresh);
    }
    auto& batch = *static_cast<SendBatch*>(sender.open_batch());
    request.next = nullptr;
    *std::exchange(batch.end_, &request.next) = &request;
    if (sender.add_to_batch(message.id, message.pieces.front())) connection.use().pump();
    if (is_in_burst && is_polled) connection.hold_back();
    return true;
  }

  void finish(const error_code& error) override {
    if (scheduler_.recorder() != nullptr) [[unlikely]] {
      for (Request* request = first_; request != nullptr; request = request->next)
        scheduler_.record_end(*request, error, {.ways = trace::kBatched});
    }
    while (first_ != nullptr) scheduler_.complete(*std::exchange(first_, first_->next), error);
    scheduler_.remove_work();
    delete this;
  }

 private:
  Scheduler& scheduler_;
  Request* first_ = nullptr;
  Request** end_ = &first_;
};

}  // namespace halyard::messaging
