#include "job/job.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "core/explained.hpp"
#include "core/local_rank.hpp"
#include "core/log.hpp"
#include "trace/recorder.hpp"

namespace halyard::job {

Job::Job(messaging::Engine& engine, WireUp& wire_up)
    : engine_{engine},
      id_{wire_up.id},
      rank_{wire_up.rank},
      peer_infos_{wire_up.address_book.directory.peer_infos()},
      neighbours_{std::move(wire_up.neighbours)},
      control_block_{std::move(wire_up.control_block)},
      all_have_devices_{wire_up.address_book.directory.all_have_devices()},
      launcher_{std::move(wire_up.launcher)},
      membership_{peer_infos_.size()},
      doorbell_{engine.poller(),
                [this] {
                  control_block_->doorbell().silence();
                  read_control_block();
                }},
      connections_{engine, *this, peer_infos_, neighbours_, wire_up},
      crash_detector_{engine, peer_infos_, membership_, connections_, [this](int rank) {
                        note_death({rank, "it or another rank of its host ended without leaving"});
                      }} {
  note_joined_as(peer_info(rank_).local_rank, static_cast<int>(neighbours_.size()));
  launcher_.report_join(id_);
  if (trace::Recorder* recorder = engine.recorder()) recorder->add_rank(rank_);
  if (wire_up.crowded) engine.loop().yield_when_idle();

  doorbell_.start(control_block_->doorbell().descriptor(), EPOLLIN);
  for (WireUp::Neighbour& neighbour : neighbours_) {
    if (!neighbour.process.is_open()) continue;
    neighbour.exit = std::make_shared<ExitWatch>(engine.poller(), std::move(neighbour.process));
    neighbour.exit->add(exits_.emplace_back([this, exited = neighbour.rank] { on_exit(exited); }));
  }
  watch_previous_neighbour();
  log(LogLevel::info, "joined as rank ", rank_, " of ", size(), ", with ", neighbours_.size(),
      " on this host", wire_up.crowded ? ", which has fewer processors" : "");
}

void Job::remove(std::uint32_t id) {
  users_.erase(id);
  if (users_.empty()) shut_down();
}

bool Job::is_watched_here(int rank) const {
  if (control_block_ == nullptr || rank == rank_) return true;
  return connections_.is_neighbour(rank) &&
         neighbours_[static_cast<std::size_t>(peer_info(rank).local_rank)].exit != nullptr;
}

bool Job::has_said_goodbye(int rank) const {
  return connections_.has_said_goodbye(rank) ||
         (control_block_ != nullptr && connections_.is_neighbour(rank) &&
          has_announced_leave(rank));
}

error_code Job::suspicious_loss(int rank) const {
  const error_code loss = membership_.loss(rank);
  return loss == Error::peer_lost && has_said_goodbye(rank) ? error_code{} : loss;
}

std::optional<Membership::Death> Job::first_death(const std::function<bool(int)>& concerns) const {
  const auto known = std::ranges::find_if(membership_.deaths(), concerns, &Membership::Death::rank);
  if (known != membership_.deaths().end()) return *known;
  if (control_block_ == nullptr || control_block_->deaths_version() == deaths_version_)
    return std::nullopt;
  for (const int rank : control_block_->deaths()) {
    if (concerns(rank)) return Membership::Death{rank, {}};
  }
  return std::nullopt;
}

void Job::settle_device_fault(int rank) {
  const error_code loss = membership_.loss(rank);
  if (loss == Error::device_failure && !is_dead(rank) && !has_said_goodbye(rank))
    note_death({has_device_fault_ ? rank_ : rank, loss.message()});
}

void Job::on_death(int witness, Membership::Death death) {
  // A rank that was cut off takes all others for dead, and must not be believed.
  if (!is_dead(witness)) note_death(std::move(death));
}

void Job::on_ended(int rank, Ending ending, const std::string& cause) {
  if (control_block_ == nullptr || ending == Ending::given_up) return;
  if (ending == Ending::own_fault) return note_death({rank_, cause});
  if (ending == Ending::severed) {
    if (!cause.empty()) has_device_fault_ = true;
    if (!connections_.is_neighbour(rank) && !said_goodbye_) crash_detector_.on_cut_off(rank);
    return note_loss(rank, Error::device_failure,
                     cause.empty()
                         ? concat("is cut off from rank ", rank_, " by a fault of its own device")
                         : concat("is cut off by a fault of rank ", rank_, "'s device: ", cause));
  }
  if (ending == Ending::unknown && !connections_.is_neighbour(rank)) {
    crash_detector_.on_vanished(rank);
    return note_loss(rank, Error::peer_lost, "has gone without a word, and may have crashed");
  }
  // A rank of this host records its leave in the node control block before it closes anything.
  const bool died = connections_.is_neighbour(rank)
                        ? ending != Ending::left && !has_announced_leave(rank)
                        : ending == Ending::died;
  if (died) return note_death({rank, cause});
  membership_.note_leave(rank);
  read_control_block();
}

void Job::on_exit(int rank) {
  if (has_announced_leave(rank)) return read_control_block();
  note_death({rank, "its process ended without leaving the job"});
}

void Job::read_control_block() {
  take_announced_deaths();
  for (const WireUp::Neighbour& neighbour : neighbours_) {
    if (membership_.has_left(neighbour.rank) || membership_.is_dead(neighbour.rank) ||
        !has_announced_leave(neighbour.rank))
      continue;
    // If there is a connection, messages may still be on their way, so its end records the leave.
    connections_.accept_queues();
    if (!connections_.is_in_touch(neighbour.rank)) membership_.note_leave(neighbour.rank);
  }
  if (!membership_.is_whole() && !said_goodbye_ && !membership_.is_dead(rank_)) {
    mend_ring();
    watch_previous_neighbour();
    crash_detector_.review();
  }
  tell_users();
}

// From the join on, each rank watches the one before it, so that some rank sees any death. When
// that one has gone, the nearest that has not takes its place.
void Job::mend_ring() {
  for (; steps_to_previous_ < size(); ++steps_to_previous_) {
    const int previous = (rank_ + size() - steps_to_previous_) % size();
    if (has_gone(previous)) continue;
    if (steps_to_previous_ > 1) watch(previous);
    return;
  }
}

// Other nodes rely on this one to report its own crashes. Where the kernel reports no exits, its
// ranks therefore form a ring of their own.
void Job::watch_previous_neighbour() {
  const std::size_t count = neighbours_.size();
  if (watches_neighbours() || count == peer_infos_.size()) return;
  const auto own = static_cast<std::size_t>(peer_info(rank_).local_rank);
  for (std::size_t step = 1; step < count; ++step) {
    const int previous = neighbours_[(own + count - step) % count].rank;
    if (!has_gone(previous)) return watch(previous);
  }
}

void Job::note_loss(int rank, Error error, const std::string& cause) {
  membership_.note_loss(rank, explained(error, concat("rank ", rank, " of the job ", cause)));
  read_control_block();
}

void Job::note_death(Membership::Death death) {
  if (control_block_ == nullptr || membership_.is_dead(death.rank)) return;
  if (!is_dead(rank_)) {
    control_block_->announce_death(death.rank);
    // Keeps the order of the announcements, and this one's cause.
    for (const int rank : control_block_->deaths())
      record_death(rank == death.rank ? death : Membership::Death{rank, {}});
    record_death(std::move(death));  // A forked child announces nothing.
  }
  read_control_block();
}

void Job::take_announced_deaths() {
  const std::uint64_t version = control_block_->deaths_version();
  if (std::exchange(deaths_version_, version) == version) return;
  for (const int rank : control_block_->deaths()) record_death({rank, {}});
}

void Job::record_death(Membership::Death death) {
  const int rank = death.rank;
  if (membership_.is_dead(rank) || membership_.is_dead(rank_)) return;
  log(LogLevel::warn, "rank ", rank, " is lost", death.cause.empty() ? "" : ": ", death.cause);
  launcher_.blame(rank);
  membership_.note_death(std::move(death));
  if (rank == rank_) crash_detector_.stop();
  connections_.spread_death(rank);
}

// By keys, because a communicator may make or end others meanwhile.
void Job::tell_users() {
  for (auto next = users_.begin(); next != users_.end();) {
    const auto [id, user] = *next;
    user->on_job_news();
    next = users_.upper_bound(id);
  }
}

bool Job::is_patient() const { return !is_dead(rank_) && std::uncaught_exceptions() == 0; }

bool Job::is_last_of_node() const {
  return std::ranges::all_of(neighbours_,
                             [this](const WireUp::Neighbour& neighbour) {
                               return has_announced_leave(neighbour.rank) ||
                                      is_dead(neighbour.rank);
                             }) &&
         control_block_->claim_last_goodbye();
}

void Job::say_goodbye() {
  if (control_block_ == nullptr || std::exchange(said_goodbye_, true)) return;
  crash_detector_.stop();
  // A rank that leaves with a window lock held counts as dead, since nothing else would end the
  // waits for that lock.
  if (control_block_->locks_held != 0) {
    control_block_->announce_death(rank_);
    return record_death({rank_, "it has left with a window's lock"});
  }
  take_announced_deaths();
  launcher_.report_leave();
  if (membership_.is_dead(rank_)) return;
  control_block_->announce_leave();
  connections_.say_goodbye(is_last_of_node(), is_patient());
}

void Job::shut_down() {
  if (control_block_ == nullptr) return;
  say_goodbye();
  doorbell_.stop();
  exits_.clear();
  control_block_ = nullptr;
  connections_.close(is_patient());
  neighbours_.clear();
  engine_.resources().retire(*this);
}

}  // namespace halyard::job
