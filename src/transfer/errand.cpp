#include "transfer/errand.hpp"

#include <utility>

#include "core/explained.hpp"

namespace halyard::transfer {

Errand::Errand(messaging::Connection& connection, messaging::Service& watcher, const Access& access,
               ConstPieces out, MutablePieces in)
    : connection_{connection},
      watcher_{watcher},
      changes_region_{access.what == Access::What::write || access.what >= Access::What::add},
      header_{access.encode()},
      in_{std::move(in)},
      call_{connection, watcher, std::move(out)} {
  call_.header = header_;
  call_.role = protocol::kCall;
  call_.is_access = true;
  call_.copies_only = access.copies_only;
  connection.start_send(call_);
}

Errand::~Errand() {
  if (call_.reply != nullptr) protocol::Receiver::release(*call_.reply);
}

bool Errand::advance() {
  if (!call_.outcome) return false;
  if (*call_.outcome) return end(*call_.outcome);
  if (!fetch_ && take_answer()) return true;
  return fetch_ && fetch_->outcome && end(*fetch_->outcome);
}

// True unless there is a payload to fetch.
bool Errand::take_answer() {
  if (error_) return true;
  const std::optional<Answer> answer = Answer::decode(call_.reply->info.header().as_span());
  if (!answer) return end(Error::protocol_violation);
  answer_ = *answer;
  if (answer_.error != kNoError) return end(answer_.error);
  std::uint64_t wanted = 0;
  for (const MutableView& piece : in_.views()) wanted += piece.size();
  if (call_.reply->size != wanted) return end(Error::protocol_violation);
  if (wanted == 0) return true;
  connection_.use().receiver().fetch(*call_.reply,
                                     fetch_.emplace(connection_, watcher_, kFetch, std::move(in_)));
  return false;
}

bool Errand::end(const error_code& error) {
  if (error == Error::no_reply && changes_region_) {
    error_ = explained(Error::outcome_unknown,
                       "the region's owner closed the connection before it answered");
  } else if (error == Error::no_reply || error == Error::withdrawn) {
    error_ = Error::no_such_region;  // The owner has never had one, or has just lost this one.
  } else if (error) {
    error_ = error == Error::rejected ? Error::peer_closed : error;
  }
  return true;
}

void Errand::cancel(const error_code& reason, messaging::Rest rest) {
  error_ = reason;
  if (!call_.outcome) messaging::cancel_send(connection_, call_, reason, rest);
  if (fetch_ && !fetch_->outcome && rest != messaging::Rest::runs_on)
    messaging::cancel_receive(*fetch_, reason, messaging::Rest::is_dropped);
}

PendingErrands::PendingErrands(detail::Object& target, messaging::Connection& connection,
                               detail::Completion& completion, Timeout timeout)
    : Transfer{target.engine, completion, timeout},
      target_{static_cast<messaging::Handle&>(target).shared_from_this()},
      connection_{connection} {
  connection.transfers().add_transfer(*this);
}

void PendingErrands::finish() {
  connection_.transfers().remove_transfer(*this,
                                          connection_.channel().is_open() ? error_code{} : error_);
  complete(error_);
}

void PendingErrands::start_errand(const Access& access, ConstPieces out, MutablePieces in) {
  errands_.emplace_back(connection_, *this, access, std::move(out), std::move(in));
}

void PendingErrands::start_message(MessageId id, ConstView data) {
  message_.emplace(connection_, *this, ConstPieces{data}).id = id;
  connection_.start_send(*message_);
}

void PendingErrands::note(const error_code& error) {
  if (!error_ || error == Error::outcome_unknown) error_ = error;
}

bool PendingErrands::collect() {
  errands_.remove_if([&](Errand& errand) {
    if (!errand.advance()) return false;
    note(errand.error());
    if (!error_) note(attempt([&] { on_answer(errand.answer()); }));
    return true;
  });
  if (message_ && message_->outcome) {
    note(*message_->outcome);
    message_.reset();
  }
  return errands_.empty() && !message_;
}

void PendingErrands::serve() {
  collect();
  bool is_all_started = false;
  if (!error_) note(attempt([&] { is_all_started = go_on(); }));
  if (collect() && (is_all_started || error_)) finish();
}

messaging::Connection* PendingErrands::try_cancel(const error_code& reason, messaging::Rest rest) {
  note(reason);
  for (Errand& errand : errands_) errand.cancel(reason, rest);
  if (message_ && !message_->outcome) messaging::cancel_send(connection_, *message_, reason, rest);
  if (!collect()) return &connection_;
  finish();
  return nullptr;
}

}  // namespace halyard::transfer
