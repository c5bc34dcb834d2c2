#include "progress/pending.hpp"

#include "core/asio_errors.hpp"

namespace halyard::detail {

[[gnu::noinline]] void Pending::make_cancellable(Timeout timeout) {
  if (request_->ticket != 0) scheduler_.cancellable_.emplace(request_->ticket, this);
  if (!timeout.limited()) return;
  deadline_ = std::make_unique<Deadline>(*this);
  scheduler_.poller().start_timer(*deadline_, timeout.duration());
}

[[gnu::noinline]] void Pending::succeed() { complete({}); }

[[gnu::noinline]] void Pending::forget_ticket() { scheduler_.cancellable_.erase(request_->ticket); }

void Pending::Deadline::on_timer() { owner.cancel(timed_out()); }

}  // namespace halyard::detail
