#include "transfer/access_call.hpp"

#include <utility>

#include "core/explained.hpp"

namespace halyard::transfer {

AccessCall::AccessCall(messaging::Connection& connection, DeferredTask& watcher,
                       const Access& access, ConstPieces out, MutablePieces in, bool is_cancellable)
    : connection_{connection},
      watcher_{watcher},
      changes_region_{access.what == Access::What::write || access.what == Access::What::add ||
                      access.what == Access::What::compare_swap},
      header_{access.encode()},
      in_{std::move(in)},
      call_{connection, watcher, std::move(out)} {
  call_.header = header_;
  call_.role = protocol::kCall;
  call_.is_internal = true;
  call_.copies_only = access.copies_only;
  call_.may_be_cancelled = is_cancellable;
  connection.start_send(call_);
}

AccessCall::~AccessCall() {
  if (call_.reply != nullptr) protocol::Receiver::release(*call_.reply);
}

bool AccessCall::advance() {
  if (!call_.result) return false;
  if (*call_.result) return end(*call_.result);
  if (!fetch_ && take_answer()) return true;
  return fetch_ && fetch_->result && end(*fetch_->result);
}

// Decodes the reply. True if that ends the call, and false if its payload is being fetched.
bool AccessCall::take_answer() {
  if (error_) return true;
  const std::optional<Answer> answer = Answer::decode(call_.reply->info.header().as_span());
  if (!answer) return end(Error::protocol_violation);
  answer_ = *answer;
  if (answer_.error != kNoError) return end(answer_.error);
  std::uint64_t wanted = 0;
  for (const MutableView& piece : in_.views()) wanted += piece.size();
  if (call_.reply->size != wanted) return end(Error::protocol_violation);
  if (wanted == 0) return true;
  fetch_.emplace(connection_, watcher_, kFetch, std::move(in_));
  fetch_->may_be_cancelled = call_.may_be_cancelled;
  connection_.use().receiver().fetch(*call_.reply, *fetch_);
  return false;
}

bool AccessCall::end(const error_code& error) {
  if (error == Error::no_reply && changes_region_) {
    error_ = explained(Error::outcome_unknown,
                       "the region's owner closed the connection before it answered");
  } else if (error == Error::no_reply || error == Error::withdrawn) {
    error_ = Error::no_such_region;  // The owner has no regions, or has just revoked this one.
  } else if (error) {
    error_ = error == Error::rejected ? Error::peer_closed : error;
  }
  return true;
}

void AccessCall::cancel(const error_code& reason, messaging::Rest rest) {
  error_ = reason;
  if (!call_.result) messaging::cancel_send(connection_, call_, reason, rest);
  if (fetch_ && !fetch_->result && rest != messaging::Rest::runs_on)
    messaging::cancel_receive(*fetch_, reason, messaging::Rest::is_dropped);
}

}  // namespace halyard::transfer
