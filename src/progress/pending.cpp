#include "progress/pending.hpp"

#include <algorithm>
#include <tuple>

#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "trace/recorder.hpp"

namespace halyard::detail {

[[gnu::noinline]] void Pending::begin_slowly(Timeout timeout) {
  constexpr Clock::duration longest_lead = std::chrono::seconds{1};
  if (trace::Recorder* recorder = scheduler_.recorder();
      recorder != nullptr && recorder->submitting() == request_)
    recorder->submitting() = this;
  if (has_own_ticket(*request_)) scheduler_.cancellable_.emplace(request_->ticket, this);
  if (!timeout.limited()) return;
  deadline_ = std::make_unique<Deadline>(*this);
  if (timeout.duration() >= Inquirer::kShortestTimeout)
    deadline_->lead = std::min(timeout.duration() / 4, longest_lead);
  scheduler_.poller().start_timer(*deadline_, timeout.duration() - deadline_->lead);
}

[[gnu::noinline]] void Pending::succeed() { complete({}); }

[[gnu::noinline]] void Pending::end_slowly(const error_code& error) {
  scheduler_.is_watched_ ? tell_of_end(error) : end_slowly();
}

[[gnu::noinline]] void Pending::end_slowly() {
  if (scheduler_.is_watched_) [[unlikely]]
    return tell_of_end({});
  scheduler_.cancellable_.erase(request_->ticket);
}

[[gnu::noinline]] void Pending::tell_of_end(const error_code& error) {
  scheduler_.cancellable_.erase(request_->ticket);
  if (request_->ticket == kWatchTicket) request_->ticket = 0;
  for (Observer& observer : scheduler_.loop().observers()) observer.on_end(this, error);
  if (trace::Recorder* recorder = scheduler_.recorder()) {
    trace::Event event{.was_pending = recorder->submitting() != this};
    if (!error) outline_end(event);
    scheduler_.record_end(*request_, error, event);
  }
}

void Pending::Deadline::on_timer() {
  Inquirer* const inquirer = owner.inquirer();
  if (lead != Clock::duration{} && !std::exchange(has_inquired, true)) {
    owner.scheduler_.poller().start_timer_at(*this, due() + lead);
    if (inquirer != nullptr) std::ignore = attempt([&] { inquirer->inquire(owner); });
    return;
  }
  error_code reason = timed_out();
  if (has_inquired && inquirer != nullptr)
    std::ignore = attempt([&] { reason = inquirer->explain_timeout(owner); });
  ++owner.scheduler_.timeouts_;
  owner.cancel(reason);
}

}  // namespace halyard::detail
