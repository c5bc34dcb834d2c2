#include "collective/job/job.hpp"

#include <sys/epoll.h>

#include <exception>
#include <utility>

#include "core/explained.hpp"
#include "core/local_rank.hpp"
#include "core/log.hpp"

namespace halyard::collective {

Job::Job(messaging::Engine& engine, Muster& muster, std::unique_ptr<protocol::Mailbox> notices)
    : engine_{engine},
      rank_{muster.rank},
      cards_{std::move(muster.cards)},
      neighbours_{std::move(muster.neighbours)},
      board_{std::move(muster.board)},
      all_have_devices_{muster.all_have_devices},
      left_(cards_.size()),
      mesh_{engine, *this, rank_, cards_, std::move(muster.listener), std::move(muster.side_ports)},
      notices_{
          engine, mesh_, rank_, cards_, std::move(notices), [this](int rank, const Notice& notice) {
            on_notice(rank, notice);
          }} {
  for (int rank = 0; rank < size(); ++rank) has_clusters_ |= card(rank).cluster != rank;
  note_joined_as(card(rank_).seat, static_cast<int>(neighbours_.size()));
  bootstrap::report_join();
  if (muster.crowded) engine.loop().yield_when_idle();

  messaging::Poller& poller = engine.loop().poller();
  const auto on_bell = [this] {
    board_->bell().silence();
    read_board();
  };
  watches_.emplace_back(poller, on_bell).start(board_->bell().descriptor(), EPOLLIN);
  for (const auto& [rank, process] : neighbours_) {
    if (!process.is_open()) continue;
    watches_.emplace_back(poller, [this, exited = rank] { on_exit(exited); })
        .start(process.number(), EPOLLIN | EPOLLONESHOT);
  }
  log(LogLevel::info, "joined as rank ", rank_, " of ", size(), ", with ", neighbours_.size(),
      " on this host", muster.crowded ? ", which has fewer processors" : "");
}

void Job::add(std::uint32_t id, User& user) {
  users_.emplace(id, &user);
  if (const auto early = early_verdicts_.extract(id)) user.on_notice(early.mapped());
}

void Job::remove(std::uint32_t id) {
  users_.erase(id);
  if (users_.empty()) shut_down();
}

bool Job::is_watched_here(int rank) const {
  if (board_ == nullptr || rank == rank_) return true;
  return is_neighbour(rank) &&
         neighbours_[static_cast<std::size_t>(card(rank).seat)].process.is_open();
}

std::optional<Job::Death> Job::latest_death() const {
  if (death_ || board_ == nullptr) return death_;
  if (const std::optional<int> rank = board_->death()) return Death{*rank, {}};
  return std::nullopt;
}

void Job::on_ended(int rank, Mesh::Ending ending, const std::string& cause) {
  if (board_ == nullptr) return;
  if (ending == Mesh::Ending::own_fault) return note_death({rank_, cause});
  if (ending == Mesh::Ending::severed) {
    if (!cause.empty()) has_device_fault_ = true;
    return note_loss(rank, Error::device_failure,
                     cause.empty()
                         ? concat("is cut off from rank ", rank_, " by a fault of its own device")
                         : concat("is cut off by a fault of rank ", rank_, "'s device: ", cause));
  }
  // If it has died, the ranks that it was connected to will say so.
  if (ending == Mesh::Ending::unknown && !is_neighbour(rank))
    return note_loss(rank, Error::peer_lost, "has gone without a word, and may have crashed");
  // A neighbour that leaves says so on the board before it closes anything.
  const bool died = is_neighbour(rank)
                        ? ending != Mesh::Ending::left && !board_->has_left(card(rank).seat)
                        : ending == Mesh::Ending::died;
  if (died) return note_death({rank, cause});
  note_leave(rank);
  read_board();
}

void Job::on_exit(int rank) {
  if (board_->has_left(card(rank).seat)) return read_board();
  note_death({rank, "its process ended without leaving the job"});
}

void Job::read_board() {
  if (const std::optional<int> rank = board_->death()) return note_death({*rank, {}});
  for (const auto& [rank, process] : neighbours_) {
    // With a connection, messages may still be on their way, and its end will tell.
    if (board_->has_left(card(rank).seat) && !mesh_.is_in_touch(rank)) note_leave(rank);
  }
  tell_users();
}

void Job::note_leave(int rank) {
  left_[static_cast<std::size_t>(rank)] = 1;
  has_any_left_ = true;
}

void Job::note_loss(int rank, Error error, const std::string& cause) {
  losses_.emplace(rank, explained(error, concat("rank ", rank, " of the job ", cause)));
  has_any_left_ = true;
  read_board();
}

void Job::note_death(Death death) {
  if (death_ || board_ == nullptr) return;
  if (const int first = board_->announce_death(death.rank); first != death.rank)
    death = {first, {}};
  log(LogLevel::warn, "rank ", death.rank, " is lost", death.cause.empty() ? "" : ": ",
      death.cause);
  bootstrap::blame(death.rank);
  death_ = death;
  mesh_.spread_death(death.rank);
  tell_users();
}

void Job::tell_users() {
  notices_.serve();  // They may tell why a rank has left.
  for (const auto& [id, user] : users_) user->on_job_news();
}

void Job::on_notice(int rank, const Notice& notice) {
  if (const auto found = users_.find(notice.to_group); found != users_.end()) {
    return found->second->on_notice(notice);
  }
  const auto is_being_made = [this](std::uint32_t group) {
    return engine_.matcher().find_mailbox(group) != nullptr;
  };
  if (notice.kind == Notice::Kind::question) {
    notices_.send(rank, notice.answer(is_being_made(notice.to_group) ? Notice::kNotStarted
                                                                     : Notice::kLostTrack));
  } else if (notice.kind == Notice::Kind::verdict && is_being_made(notice.to_group)) {
    std::erase_if(early_verdicts_, [&](const auto& entry) { return !is_being_made(entry.first); });
    early_verdicts_.emplace(notice.to_group, notice);
  }
}

void Job::say_goodbye() {
  if (board_ == nullptr || std::exchange(said_goodbye_, true)) return;
  // Those who wait for a lock that this rank holds can only be told by its death.
  if (board_->locks_held != 0) return mesh_.spread_death(board_->announce_death(rank_));
  board_->announce_leave();
  bootstrap::report_leave();
  mesh_.say_goodbye();
}

void Job::shut_down() {
  if (board_ == nullptr) return;
  say_goodbye();
  watches_.clear();
  neighbours_.clear();
  board_ = nullptr;
  notices_.close();
  mesh_.close(!death_ && std::uncaught_exceptions() == 0);
  engine_.retire(*this);
}

}  // namespace halyard::collective
