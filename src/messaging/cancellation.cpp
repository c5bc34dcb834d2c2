#include "messaging/cancellation.hpp"

#include "core/asio_errors.hpp"

namespace halyard::messaging {

Connection* cancel_receive(protocol::ReceiveOperation& receive, const error_code& reason,
                           Rest rest) {
  using protocol::Cancellation;
  if (protocol::Matcher::cancel(receive, reason) == Cancellation::done) return nullptr;
  auto& connection = *static_cast<Connection*>(receive.envelope->receiver.owner());
  // A caller that cancels may discard the result, so only a receive that has timed out runs on.
  if (rest == Rest::runs_on && reason == timed_out()) return &connection;
  protocol::Receiver& receiver = connection.use().receiver();
  const Cancellation result = rest == Rest::is_dropped ? receiver.abandon(receive, reason)
                                                       : receiver.detach(receive, reason);
  return result == Cancellation::done ? nullptr : &connection;
}

Connection* cancel_send(Connection& connection, protocol::SendOperation& send,
                        const error_code& reason, Rest rest) {
  protocol::Channel& channel = connection.use();
  const auto result =
      rest == Rest::runs_on ? channel.cancel(send, reason) : channel.abandon(send, reason);
  return result == protocol::Cancellation::done ? nullptr : &connection;
}

struct PayloadMover::Watch {
  error_code reason;
  StallWatchdog watchdog;
};

[[gnu::noinline]] void PayloadMover::DeleteWatch::operator()(Watch* watch) const { delete watch; }

void PayloadMover::end_or_watch(const error_code& reason, Rest first, Rest on_stall) {
  if (watch_ != nullptr) return;
  const error_code kept = reason;  // `reason` may be a member, which a successful cancel frees.
  Connection* const connection = try_cancel(kept, first);
  if (connection == nullptr) return;
  const auto bytes_moved = [connection, way = direction()] {
    const Counters counters =
        way == Direction::both ? connection->counters() : connection->channel().counters();
    return (way == Direction::receiving ? 0 : counters.bytes_sent) +
           (way == Direction::sending ? 0 : counters.bytes_received);
  };
  const auto cut_off = [this, on_stall] {
    if (Connection* stuck = try_cancel(error_code{watch_->reason}, on_stall)) stuck->end_stall();
  };
  Scheduler& scheduler = connection->engine();
  watch_.reset(new Watch{
      kept, {scheduler.poller(), scheduler.settings().cancel_grace, bytes_moved, cut_off}});
}

}  // namespace halyard::messaging
