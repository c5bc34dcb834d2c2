#include "messaging/pending.hpp"

#include "core/asio_errors.hpp"
#include "messaging/connection.hpp"

namespace halyard::messaging {

void Pending::make_cancellable(Timeout timeout) {
  if (completion_.ticket != 0) engine_.cancellable().emplace(completion_.ticket, this);
  if (timeout.limited()) engine_.loop().poller().start_timer(*this, timeout.duration());
}

void Pending::on_timer() { cancel(timed_out()); }

void Transfer::cancel(const error_code& reason) {
  if (stalling_ != nullptr) return;
  Connection* connection = try_cancel(reason);
  if (connection == nullptr) return;
  stalling_ = connection;
  start_grace();
}

void Transfer::start_grace() {
  bytes_at_last_look_ = bytes_moved(stalling_->channel().counters());
  engine().loop().poller().start_timer(*this, engine().settings().cancel_grace);
}

void Transfer::on_timer() {
  if (stalling_ == nullptr) return cancel(timed_out());
  if (bytes_moved(stalling_->channel().counters()) != bytes_at_last_look_) return start_grace();
  stalling_->end_stall();
}

}  // namespace halyard::messaging
