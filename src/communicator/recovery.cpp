// What a program does about failed ranks, but for `shrink`.
#include "communicator/recovery.hpp"

#include "core/asio_errors.hpp"
#include "messaging/adapters.hpp"

namespace halyard::communicator {
namespace {

// A rank that has only dropped the communicator may still fail later, and must not be excused.
void report_if_lost(const CommunicatorState& communicator, int rank, bool is_agreed) {
  job::Job& job = communicator.job();
  const int job_rank = communicator.group()[rank].job_rank;
  if (job.is_dead(job.rank())) return;
  const bool is_dead = job.is_dead(job_rank);
  if (!is_dead && job.membership().is_present(job_rank)) return;
  job.launcher().report_recovery(job_rank, is_agreed,
                                 !is_dead && job.membership().has_left(job_rank));
}

// Keeps halyard-run from ending the job for the ranks that the communicator has lost.
void report_losses(const CommunicatorState& communicator) {
  const job::Job& job = communicator.job();
  if (job.membership().is_whole() && !job.first_death([](int) { return true; })) return;
  for (int rank = 0; rank < communicator.group().size(); ++rank)
    report_if_lost(communicator, rank, false);
}

}  // namespace

Recovery::Recovery(CommunicatorState& communicator, Request& request, Timeout timeout)
    : communicator_{communicator},
      engine_{communicator.job().engine()},
      pending_{new DelegatedPending{engine_, request, timeout,
                                    [this](const error_code& reason) { cancel(reason); },
                                    &communicator.resources()->inquiry}} {}

void Recovery::start(const std::shared_ptr<Recovery>& recovery, bool tells_launcher) {
  recovery->engine_.resources().adopt(recovery);
  if (tells_launcher) {
    recovery->communicator_.job().launcher().report_agreement();
    recovery->keep_launcher_told();
  }
  recovery->communicator_.agreements().add(*recovery);
}

// A rank may die while this one waits for others that still compute.
void Recovery::keep_launcher_told() {
  report_losses(communicator_);
  engine_.poller().start_timer(next_report_, std::chrono::milliseconds{100});
}

void Recovery::report_done_without(const collective::Agreement::Ranks& absent) const {
  if (!next_report_.timer_runs()) return;
  for (const int rank : absent) report_if_lost(communicator_, rank, true);
}

void Recovery::cancel(const error_code& reason) {
  const collective::Agreement::Ranks awaited = communicator_.agreements().awaited();
  if (reason != timed_out() || awaited.empty()) return report(reason);
  report(explained(
      reason, concat("the agreement timed out, waiting for ",
                     communicator_.group().name(awaited.front()), Inquirer::diagnosis_in(reason))));
}

void Recovery::report(const error_code& error) {
  if (pending_ != nullptr) std::exchange(pending_, nullptr)->complete(error);
}

void Recovery::finish(const error_code& error) {
  communicator_.agreements().finish();
  on_failure(error);
}

void Recovery::finish_for_mismatch() {
  finish(explained(Error::collective_mismatch, "some ranks called agree, and others shrink"));
}

void Recovery::on_failure(const error_code& error) {
  next_report_.stop_timer();
  report(error);
  wind_down();
}

namespace {

class Agree final : public Recovery {
 public:
  Agree(const detail::AgreeDescriptor& descriptor, Request& request)
      : Recovery{communicator_of(*descriptor.target), request, descriptor.options.timeout},
        value_{descriptor.value} {}

 private:
  void begin() override { communicator().agreements().contribute({.flags = value_}); }

  void on_decision(const collective::Agreement::Value& decided) override {
    if (!decided.words.empty()) return finish_for_mismatch();
    report_done_without(decided.absent);
    succeed(
        Agreed{.value = decided.flags,
               .failed_ranks = decided.absent,
               .has_new_failures = !std::ranges::includes(decided.acknowledged, decided.absent)});
  }

  std::uint64_t value_;
};

}  // namespace
}  // namespace halyard::communicator

namespace halyard {

std::vector<int> Communicator::failed_ranks() const {
  communicator::CommunicatorState& state = communicator::state_behind(state_);
  const Scheduler::Guard guard{state_->engine};
  return state.failed_ranks().all();
}

std::size_t Communicator::acknowledge_failures(std::size_t most) {
  communicator::CommunicatorState& state = communicator::state_behind(state_);
  const Scheduler::Guard guard{state_->engine};
  return state.failed_ranks().acknowledge(most);
}

bool Communicator::is_revoked() const {
  communicator::CommunicatorState& state = communicator::state_behind(state_);
  const Scheduler::Guard guard{state_->engine};
  return state.is_revoked();
}

namespace detail {

void submit(RevokeCommunicatorDescriptor& descriptor, Request& request) {
  messaging::Engine& engine = descriptor.target->engine;
  if (engine.is_shut_down()) return engine.complete(request, Error::worker_closed);
  communicator::CommunicatorState& state = communicator::communicator_of(*descriptor.target);
  communicator::report_losses(state);
  state.revoke();
  engine.complete(request);
}

void submit(AgreeDescriptor& descriptor, Request& request) {
  communicator::Recovery::start(std::make_shared<communicator::Agree>(descriptor, request),
                                descriptor.is_recovery);
}

std::string describe(const RevokeCommunicatorDescriptor& /*descriptor*/) { return "revoke"; }
std::string describe(const AgreeDescriptor& /*descriptor*/) { return "agree"; }

HALYARD_INSTANTIATE(RevokeCommunicatorDescriptor);
HALYARD_INSTANTIATE_POLLED(AgreeDescriptor);

}  // namespace detail
}  // namespace halyard
