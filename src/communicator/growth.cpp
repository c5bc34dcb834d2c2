#include "communicator/growth.hpp"

namespace halyard::communicator {

Growth::Growth(messaging::Engine& engine, Request& request, std::chrono::nanoseconds timeout)
    : engine_{engine},
      deadline_{Clock::now() + timeout},
      pending_{new DelegatedPending{engine, request, timeout + kSlack,
                                    [this](const error_code& reason) { finish(reason); }}} {}

void Growth::start(const std::shared_ptr<Growth>& growth) {
  growth->engine_.resources().adopt(growth);
  // At once, because a member's first step takes its place in the order of the collectives.
  growth->run_deferred();
}

void Growth::join(const bootstrap::Assignment& own, Socket listener,
                  std::optional<int> process_number) {
  bootstrap::Meeting meeting = bootstrap::Meeting::at(own.venue, own.rank, own.size, {});
  if (listener.is_open()) meeting.listener = std::make_shared<Socket>(std::move(listener));
  Request& request = begin(joined_);
  const error_code error = attempt([&] {
    start_join(engine_, request, deadline_ - Clock::now(), std::move(meeting), process_number);
  });
  if (error) engine_.complete(request, error);
}

bool Growth::has_joined() const {
  // No launcher takes part, so a meeting that breaks up has lost a rank.
  if (joined_.error == Error::launcher_failure)
    throw system_error{Error::peer_lost, joined_.error.message()};
  if (joined_.error) throw system_error{joined_.error};
  return joined_.test();
}

void Growth::confirm() {
  submit(detail::AgreeDescriptor{detail::HandleAccess::state_of(joined_.result), 0, {}, false},
         confirmed_);
  let_go({});
}

void Growth::run_deferred() {
  if (pending_ == nullptr) {
    end_now(joined_.result);
    on_late_step();
    if (std::ranges::all_of(steps_, &Request::test)) engine_.resources().retire(*this);
  } else if (is_confirming()) {
    if (confirmed_.test()) conclude();
  } else if (const error_code error = attempt([&] { advance(); })) {
    finish(error);
  }
}

void Growth::on_step_done(const Request& step) {
  if (&step == leftover_) engine_.add_work();
  wake();
}

void Growth::conclude() {
  if (confirmed_.error) return finish(confirmed_.error);
  if (const std::vector<int>& absent = confirmed_.result.failed_ranks; !absent.empty()) {
    return finish(explained(
        Error::peer_lost, concat("rank ", absent.front(), " of the grown job has gone half way")));
  }
  pending_->result<Communicator>() = std::exchange(joined_.result, {});
  on_success();
  finish({});
}

void Growth::finish(const error_code& error) {
  if (pending_ == nullptr) return;
  Pending* const pending = std::exchange(pending_, nullptr);
  let_go(error);
  end_now(joined_.result);
  for (Request* step : steps_) {
    if (step->test() || step->pending == nullptr) continue;
    if (must_complete(*step)) {
      leftover_ = step;
      engine_.remove_work();
    } else {
      step->pending->cancel(error == timed_out() ? timed_out() : aborted());
    }
  }
  pending->complete(error);
  wake();
}

}  // namespace halyard::communicator
