#include "communicator/state.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "collective/failures.hpp"
#include "core/asio_errors.hpp"

namespace halyard::communicator {

// For `any_source`, this many ranks of other hosts are watched at once, and as many more in each
// second that a receive waits. Dialling all of a large job at once would swamp it.
constexpr int kRanksPerWatchStep = 64;
constexpr std::chrono::seconds kTimePerWatchStep{1};

Communicator CommunicatorState::create(std::shared_ptr<collective::JobResources> resources,
                                       job::Group group, std::unique_ptr<Mailboxes> mailboxes,
                                       std::unique_ptr<collective::Ring> ring) {
  auto communicator = std::make_shared<CommunicatorState>(std::move(resources), std::move(group),
                                                          std::move(mailboxes), std::move(ring));
  communicator->job().engine().resources().adopt(communicator);
  communicator->job().add(communicator->tagged().id(), *communicator);
  if (!communicator->job().membership().is_whole()) communicator->on_job_news();
  return detail::HandleAccess::handle_from<Communicator>(
      std::make_shared<CommunicatorHandle>(std::move(communicator)));
}

CommunicatorState::CommunicatorState(std::shared_ptr<collective::JobResources> resources,
                                     job::Group group, std::unique_ptr<Mailboxes> mailboxes,
                                     std::unique_ptr<collective::Ring> ring)
    : job_{resources->job},
      group_{std::move(group)},
      mailboxes_{std::move(mailboxes)},
      resources_{std::move(resources)},
      sequencer_{*resources_, group_, mailboxes_->collective, std::move(ring)} {
  resources_->reporter.add(*this);
  // Watching ranks of the same host needs no connection, and so costs nothing.
  if (group_.local_size() == group_.size() && job_->watches_neighbours()) watch_all();
}

Communicator CommunicatorState::make_by_messages(std::vector<job::Group::Member> members,
                                                 std::unique_ptr<Mailboxes> mailboxes) const {
  job::Group group{*job_, std::move(members)};
  group.dissolve_clusters();
  return create(resources_, std::move(group), std::move(mailboxes), {});
}

[[gnu::noinline]] error_code CommunicatorState::find_obstacle(int rank) const {
  if (failure_ || rank == kNoRank) return failure_;
  if (rank == any_source) return obstacle_for_any_source();
  if (rank == kAnySourceOrSelf) return unacknowledged_failure();
  if (rank == kAllRanks) {
    const auto death = collective::first_death_in(*job_, group_);
    return death ? collective::failure_by_death(group_, *death).error : error_code{};
  }
  return job_->membership().is_present(group_[rank].job_rank) ? error_code{}
                                                              : explain(Error::peer_closed, rank);
}

error_code CommunicatorState::unacknowledged_failure() const {
  const int failed = failed_ranks_.first_unacknowledged();
  if (failed == kNobody) return {};
  const error_code death = death_of(failed);
  return death ? death : explained(Error::peer_lost, group_.name(failed) + " has failed");
}

// The awaited message may have been the failed rank's. Only the program knows, and says so.
error_code CommunicatorState::obstacle_for_any_source() const {
  if (const error_code failure = unacknowledged_failure()) return failure;
  if (group_.size() == 1) return {};
  for (int other = first_source_; other < end_of_sources_; ++other) {
    if (other != group_.rank() && job_->membership().is_present(group_[other].job_rank)) return {};
  }
  for (int other = first_source_; other < end_of_sources_; ++other) {
    if (const error_code death = death_of(other)) return death;
    if (const error_code loss = job_->suspicious_loss(group_[other].job_rank)) return loss;
  }
  return explained(Error::peer_closed, end_of_sources_ - first_source_ == group_.size()
                                           ? "all other ranks have left the job"
                                           : "all ranks of the remote group have left the job");
}

error_code CommunicatorState::death_of(int rank) const {
  const int job_rank = group_[rank].job_rank;
  if (!job_->is_dead(job_rank)) return {};
  const auto death = job_->first_death([&](int dead) { return dead == job_rank; });
  return collective::failure_by_death(group_, death.value_or(job::Membership::Death{job_rank, {}}))
      .error;
}

[[gnu::noinline]] error_code CommunicatorState::explain(const error_code& error, int rank) const {
  if (error == timed_out() || error == Error::buffer_too_small) return error;
  if (error == aborted() && (!failure_ || is_closed_)) return error;
  job_->engine().note_setback();
  if (failure_) return failure_;
  if (const error_code own = death_of(group_.rank())) return own;
  if (rank < 0 || rank >= group_.size()) return error;
  if (const error_code death = death_of(rank)) return death;
  const int job_rank = group_[rank].job_rank;
  if (const error_code loss = job_->membership().loss(job_rank)) return loss;
  // A rank that leaves with transfers under way cannot close in order, so it may look lost.
  const bool left = error == Error::peer_closed || error == Error::rejected ||
                    error == end_of_stream() ||
                    (error == Error::peer_lost && job_->has_said_goodbye(job_rank));
  if (left || error == Error::peer_lost) job_->launcher().blame(job_rank);
  if (left) return collective::failure_by_leave(group_, rank).error;
  return explained(error, group_.name(rank) + ": " + error.message());
}

[[gnu::noinline]] void CommunicatorState::watch_all() {
  if (!std::exchange(has_begun_watch_, true)) extend_watch(0);
}

// Watches the ranks of this host, the nearest few of other hosts that are present, and `more`
// others.
void CommunicatorState::extend_watch(int more) {
  if (failure_) return;
  const job::ConnectionTable& connections = job_->connections();
  int remote = 0;
  watches_all_ = true;
  // Goes backwards from this rank, because a rank that leaves sends its goodbye datagrams forwards.
  for (int step = 0; step < group_.size(); ++step) {
    const int other = group_[(group_.rank() + group_.size() - step) % group_.size()].job_rank;
    if (!job_->membership().is_present(other)) continue;
    const bool is_among_first = connections.is_neighbour(other) || ++remote <= kRanksPerWatchStep;
    if (connections.is_in_touch(other)) continue;
    if (is_among_first || connections.has_said_goodbye(other) || more-- > 0) {
      job_->watch(other);
    } else {
      watches_all_ = false;
    }
  }
  if (!watches_all_ && !next_extension_.timer_runs())
    job_->engine().poller().start_timer(next_extension_, kTimePerWatchStep);
}

void CommunicatorState::on_extension_due() {
  // With no such receive the timer rests, and the next one starts it again.
  has_begun_watch_ = awaits_any_source();
  if (has_begun_watch_)
    extend_watch(std::min(kRanksPerWatchStep, job_->connections().room_for_watching()));
}

bool CommunicatorState::awaits_any_source() const {
  return std::ranges::count(operations_, any_source, &PointToPoint::needed_rank) != 0;
}

void CommunicatorState::on_job_news() {
  const job::Membership& membership = job_->membership();
  for (int rank = 0; !is_troubled_ && !membership.is_whole() && rank < group_.size(); ++rank)
    is_troubled_ = !membership.is_present(group_[rank].job_rank);
  sequencer_.on_job_news();
  take_deaths();
  if (is_revoked()) revocation_.on_job_news();
  agreements_.on_job_news();
  if (!is_troubled_) return;
  check_operations();
  // The ranks that were watched may have gone, and others must then take their place.
  if (!watches_all_ && awaits_any_source()) extend_watch(0);
}

void CommunicatorState::list_operations(std::vector<collective::Reporter::Entry>& entries,
                                        std::size_t most) {
  sequencer_.list_operations(entries, most / 2);
  for (const int rank : agreements_.awaited()) {
    if (entries.size() < most - 1)
      entries.push_back({{.kind = diagnosis::Operation::Kind::agreement, .peer = rank}});
  }
  for (PointToPoint& operation : operations_ | std::views::reverse) {
    if (entries.size() >= most) return;
    if (const auto entry = operation.entry(); entry.pending != nullptr) entries.push_back(entry);
  }
}

void CommunicatorState::list_unmatched(std::vector<diagnosis::Unmatched>& messages,
                                       std::size_t most) {
  for (const protocol::Envelope& message : tagged().messages()) {
    if (messages.size() >= most) return;
    messages.push_back({.bytes = message.size,
                        .source = static_cast<int>(message.label.source),
                        .tag = static_cast<int>(message.id)});
  }
}

void CommunicatorState::set_fails_at_any_death(bool fails) {
  if (std::exchange(fails_at_any_death_, fails) == fails || job_->is_dead(job_->rank())) return;
  if (!fails && failure_ == Error::peer_lost) failure_ = {};
  if (!fails || failure_) return;
  failure_ = unacknowledged_failure();
  if (!failure_) return;
  is_troubled_ = true;
  check_operations();
}

void CommunicatorState::take_deaths() {
  const std::vector<job::Membership::Death>& deaths = job_->membership().deaths();
  while (deaths_taken_ < deaths.size()) {
    const job::Membership::Death death = deaths[deaths_taken_++];
    const int rank = group_.rank_of(death.rank);
    if (rank == kNobody && !fails_at_any_death_) continue;
    const Failure failure = collective::failure_by_death(group_, death);
    is_troubled_ = true;
    sequencer_.fail(failure);
    if (rank != kNobody) failed_ranks_.add(rank);
    if (rank == group_.rank() || (fails_at_any_death_ && !failure_)) failure_ = failure.error;
    if (rank == group_.rank()) agreements_.stop(failure.error);
  }
}

// A send fails as soon as its connection breaks, and the program may then ask why.
collective::FailedRanks& CommunicatorState::failed_ranks() {
  for (const int lost : job_->connections().lost_in_doubt()) {
    if (const int rank = group_.rank_of(lost); rank != kNobody) failed_ranks_.add(rank);
  }
  return failed_ranks_;
}

// The failure of a collective may bring the news first.
bool CommunicatorState::is_revoked() {
  const Failure& failure = sequencer_.failure();
  if (failure.error == Error::revoked && failure.rank >= 0 && failure.rank < group_.size())
    revocation_.begin(failure.rank);
  return revocation_.has_begun();
}

void CommunicatorState::on_revoked(int rank) {
  const Failure revocation = collective::failure_by_revocation(group_, rank);
  is_troubled_ = true;
  watches_all_ = false;
  const error_code own_death = death_of(group_.rank());
  failure_ = own_death ? own_death : revocation.error;
  if (!own_death) sequencer_.revoke(revocation);
  check_operations();
  tagged().drop_payloads();
  partitioned().drop_payloads();
}

void CommunicatorState::on_agreement() {
  resources_->reporter.note_agreement_ended(*this);
  revocation_.on_agreement();
  if (failed_ranks_.first_unacknowledged() == kNobody) return;
  is_troubled_ = true;
  check_operations();
}

[[gnu::noinline]] void CommunicatorState::check(PointToPoint& operation) const {
  const error_code error = find_obstacle(operation.needed_rank());
  if (!error) return;
  leave_list<PointToPoint>(operation);
  operation.fail(error);
}

void CommunicatorState::check_operations() {
  if (!is_closed_) job_->engine().note_setback();
  for (auto next = operations_.begin(); next != operations_.end();) check(*next++);
}

void CommunicatorState::shut_down() {
  if (std::exchange(is_closed_, true)) return;
  is_troubled_ = true;
  next_extension_.stop_timer();
  failure_ = aborted();
  check_operations();
  agreements_.stop(failure_);
  failure_ = Error::worker_closed;  // A handle outlives this only if the worker has ended.
  agreements_.stop(failure_);
  agreements_.close();
  revocation_.close();
  resources_->reporter.remove(*this);
  mailboxes_->partitioned.close();
  mailboxes_->tagged.close();
  mailboxes_->collective.close();
  sequencer_.close(failure_, [this] { job_->engine().resources().retire(*this); });
  job_->remove(tagged().id());
}

CommunicatorHandle::CommunicatorHandle(std::shared_ptr<CommunicatorState> its_communicator)
    : Handle{its_communicator->job().engine()}, communicator{std::move(its_communicator)} {}

CommunicatorHandle::~CommunicatorHandle() {
  engine.run_before_returning([last = std::move(communicator)] { last->shut_down(); });
}

}  // namespace halyard::communicator

namespace halyard {

using communicator::state_behind;

int Communicator::rank() const { return state_behind(state_).group().rank(); }
int Communicator::size() const { return state_behind(state_).group().size(); }
int Communicator::local_rank() const { return state_behind(state_).group().local_rank(); }
int Communicator::local_size() const { return state_behind(state_).group().local_size(); }

Failure Communicator::failure() const {
  communicator::CommunicatorState& state = state_behind(state_);
  const Scheduler::Guard guard{state_->engine};
  return state.collectives().failure();
}

Communicator::executor_type Communicator::get_executor() const {
  return messaging::state_of<detail::Object>(state_).executor;
}

}  // namespace halyard
