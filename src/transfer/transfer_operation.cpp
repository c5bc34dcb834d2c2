#include "transfer/transfer_operation.hpp"

#include <utility>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"

namespace halyard::transfer {

TransferOperation::TransferOperation(detail::Object& target, messaging::Connection& connection,
                                     Request& request, Timeout timeout)
    : PayloadOperation{target.engine, request, timeout},
      target_{static_cast<messaging::Handle&>(target).shared_from_this()},
      connection_{connection} {
  connection.transfers().add_transfer(*this);
}

void TransferOperation::finish() {
  if (error_ == Error::peer_closed && by_rdma_ && by_rdma_->may_have_written())
    error_ =
        explained(Error::outcome_unknown, "the region's owner closed the connection in mid-write");
  on_end(error_);
  connection_.transfers().remove_transfer(*this,
                                          connection_.channel().is_open() ? error_code{} : error_);
  complete(error_);
}

void TransferOperation::start_call(const Access& access, ConstPieces out, MutablePieces in) {
  calls_.emplace_back(connection_, *this, access, std::move(out), std::move(in),
                      has_timeout_or_ticket());
}

void TransferOperation::start_message(MessageId id, ConstView data) {
  message_.emplace(connection_, *this, ConstPieces{data}).id = id;
  message_->may_be_cancelled = has_timeout_or_ticket();
  connection_.start_send(*message_);
}

// The channel ends the calls itself.
void TransferOperation::on_abort() {
  if (!ends_on_abort()) return;
  if (by_rdma_) by_rdma_->cancel(aborted(), messaging::Rest::is_cut_short);
  note(aborted());
  scheduler().loop().defer(*this);
}

void TransferOperation::note(const error_code& error) {
  if (!error_ || error == Error::outcome_unknown) error_ = error;
}

bool TransferOperation::collect() {
  calls_.remove_if([&](AccessCall& call) {
    if (!call.advance()) return false;
    note(call.error());
    if (!error_) note(attempt([&] { on_answer(call.answer()); }));
    return true;
  });
  if (message_ && message_->result) {
    note(*message_->result);
    message_.reset();
  }
  return (!by_rdma_ || by_rdma_->collect()) && calls_.empty() && !message_;
}

void TransferOperation::run_deferred() {
  collect();
  bool is_all_started = false;
  if (!error_ && !std::exchange(has_started_, true)) note(attempt([&] { start(); }));
  if (!error_) note(attempt([&] { is_all_started = advance(); }));
  if (collect() && (is_all_started || error_)) finish();
}

messaging::Connection* TransferOperation::try_cancel(const error_code& reason,
                                                     messaging::Rest rest) {
  note(reason);
  for (AccessCall& call : calls_) call.cancel(reason, rest);
  if (message_ && !message_->result) messaging::cancel_send(connection_, *message_, reason, rest);
  if (by_rdma_) by_rdma_->cancel(reason, rest);
  if (collect()) {
    finish();
    return nullptr;
  }
  // Puts and gets that were cut short end by themselves, and cost the connection nothing.
  return rest != messaging::Rest::runs_on && calls_.empty() && !message_ ? nullptr : &connection_;
}

}  // namespace halyard::transfer
