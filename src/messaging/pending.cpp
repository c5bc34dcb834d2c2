#include "messaging/pending.hpp"

#include "core/asio_errors.hpp"
#include "messaging/connection.hpp"

namespace halyard::messaging {

void Pending::make_cancellable(Timeout timeout) {
  if (completion_.ticket != 0) engine_.cancellable().emplace(completion_.ticket, this);
  if (timeout.limited()) engine_.loop().poller().start_timer(*this, timeout.duration());
}

void Pending::on_timer() { cancel(timed_out()); }

Connection* cancel_receive(protocol::ReceiveOperation& receive, const error_code& reason,
                           Rest rest) {
  using protocol::Cancellation;
  if (protocol::Matcher::cancel(receive, reason) == Cancellation::done) return nullptr;
  auto& connection = *static_cast<Connection*>(receive.envelope->receiver.owner());
  // Whoever cancels may discard the result, so only a receive that has timed out runs on.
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

void Transfer::cancel(const error_code& reason) {
  if (stalling_ != nullptr) return;
  Connection* connection = try_cancel(reason, Rest::runs_on);
  if (connection == nullptr) return;
  has_timed_out_ = reason == timed_out();
  stalling_ = connection;
  start_grace();
}

void Transfer::start_grace() {
  bytes_at_last_look_ = bytes_moved(stalling_->channel().counters());
  engine().loop().poller().start_timer(*this, engine().settings().cancel_grace);
}

void Transfer::on_timer() {
  if (stalling_ == nullptr) return cancel(timed_out());
  const bool has_moved = bytes_moved(stalling_->channel().counters()) != bytes_at_last_look_;
  start_grace();
  if (has_moved) return;
  if (Connection* stuck = try_cancel(has_timed_out_ ? timed_out() : aborted(), Rest::is_cut_short))
    stuck->end_stall();
}

}  // namespace halyard::messaging
