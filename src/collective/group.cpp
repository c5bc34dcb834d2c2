#include "collective/group.hpp"

#include <utility>

#include "core/asio_errors.hpp"

namespace halyard::collective {

Communicator Group::create(std::shared_ptr<Job> job, Roster roster,
                           std::unique_ptr<Mailboxes> mailboxes, SharedSegment ring) {
  auto group = std::make_shared<Group>(std::move(job), std::move(roster), std::move(mailboxes),
                                       std::move(ring));
  group->job().engine().adopt(group);
  group->job().add(group->tagged().id(), *group);
  return detail::Access::handle_from<Communicator>(
      std::make_shared<CommunicatorState>(std::move(group)));
}

Group::Group(std::shared_ptr<Job> job, Roster roster, std::unique_ptr<Mailboxes> mailboxes,
             SharedSegment ring)
    : job_{std::move(job)},
      roster_{std::move(roster)},
      mailboxes_{std::move(mailboxes)},
      sequencer_{*job_, roster_, mailboxes_->collective, std::move(ring)} {}

[[gnu::noinline]] error_code Group::find_obstacle(int rank) const {
  if (closed_) return closed_;
  if (const auto& death = job_->death()) return failure_by_death(roster_, *death).error;
  const auto has_left = [&](int member) { return job_->is_out_of_reach(roster_[member].job_rank); };
  if (rank >= 0) return has_left(rank) ? explain(Error::peer_closed, rank) : error_code{};
  if (rank != any_source || roster_.size() == 1) return {};
  for (int other = 0; other < roster_.size(); ++other) {
    if (other != roster_.rank() && !has_left(other)) return {};
  }
  for (int other = 0; other < roster_.size(); ++other) {
    if (const error_code loss = job_->loss(roster_[other].job_rank)) return loss;
  }
  return explained(Error::peer_closed, "all other ranks have left the job");
}

[[gnu::noinline]] error_code Group::explain(const error_code& error, int rank) const {
  if (error == timed_out() || error == aborted() || error == Error::buffer_too_small) {
    const auto death = error == aborted() && !closed_ ? job_->death() : std::nullopt;
    return death ? failure_by_death(roster_, *death).error : error;
  }
  if (closed_) return closed_;
  if (const auto death = job_->latest_death()) return failure_by_death(roster_, *death).error;
  if (rank < 0 || rank >= roster_.size()) return error;
  const int job_rank = roster_[rank].job_rank;
  if (const error_code loss = job_->loss(job_rank)) return loss;
  // One that leaves with transfers under way cannot close its connections in order.
  const bool left = error == Error::peer_closed || error == Error::rejected ||
                    error == end_of_stream() ||
                    (error == Error::peer_lost && job_->mesh().has_said_goodbye(job_rank));
  if (left || error == Error::peer_lost) bootstrap::blame(job_rank);
  if (left) return failure_by_leave(roster_, rank).error;
  return explained(error, roster_.name(rank) + ": " + error.message());
}

[[gnu::noinline]] void Group::watch_all() {
  if (std::exchange(watches_all_, true)) return;
  for (int other = 0; other < roster_.size(); ++other) watch(other);
}

void Group::on_job_news() {
  sequencer_.on_job_news();
  if (obstacle(kNoRank) || job_->has_any_left()) inform_dependents();
}

void Group::inform_dependents() {
  for (auto next = dependents_.begin(); next != dependents_.end();) next++->check_hope();
}

void Group::shut_down() {
  if (closed_) return;
  closed_ = aborted();
  inform_dependents();
  closed_ = Error::worker_closed;  // Only the worker's end leaves a handle to start more with.
  mailboxes_->tagged.close();
  mailboxes_->collective.close();
  sequencer_.close(closed_, [this] { job_->engine().retire(*this); });
  job_->remove(tagged().id());
}

CommunicatorState::CommunicatorState(std::shared_ptr<Group> its_group)
    : Handle{its_group->job().engine()}, group{std::move(its_group)} {}

CommunicatorState::~CommunicatorState() {
  engine.run([last = std::move(group)] { last->shut_down(); });
}

}  // namespace halyard::collective
