#include "job/job.hpp"

#include <sys/epoll.h>

#include <exception>
#include <utility>

#include "core/explained.hpp"
#include "core/local_rank.hpp"
#include "core/log.hpp"

namespace halyard::job {

Job::Job(messaging::Engine& engine, WireUp& wire_up)
    : engine_{engine},
      rank_{wire_up.rank},
      peer_infos_{wire_up.address_book.directory.peer_infos()},
      neighbours_{std::move(wire_up.neighbours)},
      control_block_{std::move(wire_up.control_block)},
      all_have_devices_{wire_up.address_book.directory.all_have_devices()},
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
  bootstrap::report_join();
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

std::optional<Membership::Death> Job::latest_death() const {
  if (membership_.first_death() || control_block_ == nullptr) return membership_.first_death();
  if (const std::optional<int> rank = control_block_->death()) return Membership::Death{*rank, {}};
  return std::nullopt;
}

void Job::on_ended(int rank, Ending ending, const std::string& cause) {
  if (control_block_ == nullptr) return;
  if (ending == Ending::own_fault) return note_death({rank_, cause});
  if (ending == Ending::severed) {
    if (!cause.empty()) has_device_fault_ = true;
    if (!connections_.is_neighbour(rank) && !said_goodbye_ && !membership_.first_death())
      crash_detector_.on_cut_off(rank);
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
  if (const std::optional<int> rank = control_block_->death()) return note_death({*rank, {}});
  for (const WireUp::Neighbour& neighbour : neighbours_) {
    if (membership_.has_left(neighbour.rank) || !has_announced_leave(neighbour.rank)) continue;
    // If there is a connection, messages may still be on their way, so its end records the leave.
    connections_.accept_queues();
    if (!connections_.is_in_touch(neighbour.rank)) membership_.note_leave(neighbour.rank);
  }
  if (!membership_.is_whole() && !said_goodbye_) {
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
  if (membership_.first_death() || control_block_ == nullptr) return;
  if (const int first = control_block_->announce_death(death.rank); first != death.rank)
    death = {first, {}};
  log(LogLevel::warn, "rank ", death.rank, " is lost", death.cause.empty() ? "" : ": ",
      death.cause);
  bootstrap::blame(death.rank);
  membership_.note_death(death);
  crash_detector_.stop();
  connections_.spread_death(death.rank);
  tell_users();
}

void Job::tell_users() {
  for (const auto& [id, user] : users_) user->on_job_news();
}

bool Job::is_patient() const { return !latest_death() && std::uncaught_exceptions() == 0; }

void Job::say_goodbye() {
  if (control_block_ == nullptr || std::exchange(said_goodbye_, true)) return;
  crash_detector_.stop();
  // A rank that leaves with a window lock held counts as dead, since nothing else would end the
  // waits for that lock.
  if (control_block_->locks_held != 0)
    return connections_.spread_death(control_block_->announce_death(rank_));
  const bool is_last = control_block_->announce_leave();
  bootstrap::report_leave();
  connections_.say_goodbye(is_last, is_patient());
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
