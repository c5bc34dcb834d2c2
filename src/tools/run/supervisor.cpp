#include "tools/run/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>

#include "core/text.hpp"
#include "tools/run/family.hpp"
#include "tools/run/ranks.hpp"
#include "tools/run/spawn.hpp"

namespace halyard::run {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A rank that fails because another has left may end before that one does.
constexpr auto kTimeForTheCulpritToEnd = 2s;

// After a failure the other ranks may be about to say why, and to end by themselves.
constexpr auto kTimeForLastWords = 1s;
constexpr auto kLongestSilentWait = 3s;
// A rank that left before it failed may just have been the first to reach the program's end.
constexpr auto kTimeToLeaveToo = 5s;
// A rank that has left needs no other, so it may finish unless it is silent for this long.
constexpr auto kSilenceAfterLeaving = 10s;
// The limit for a rank that has left but keeps printing.
constexpr auto kLongestAfterLeaving = 60s;

/// What the supervisor makes of a rank.
struct Fate {
  bool failed = false;
  bool is_reported = false;
  /// Its failure does not end the job, because the others are recovering from it or never had it.
  bool is_excused = false;
  /// The rank may run on for now, although the job is being ended.
  bool spared = false;
};

std::string describe_failure(int ending) {
  if (ending == 0)
    return "exited with status 0 without leaving the job (by MPI_Finalize, or destroying its "
           "worker)";
  if (!WIFSIGNALED(ending)) return concat("exited with status ", WEXITSTATUS(ending));
  const char* name = ::strsignal(WTERMSIG(ending));  // NOLINT(concurrency-mt-unsafe): one thread
  return concat("was ended by signal ", WTERMSIG(ending), " (", name, ')');
}

class Supervisor {
 public:
  explicit Supervisor(const Plan& plan)
      : plan_{plan},
        pmi_{plan.ranks, plan.restarts},
        fates_(static_cast<std::size_t>(plan.ranks)) {}

  int run() {
    try {
      ranks_.start_all();
    } catch (const CannotRun& error) {
      ranks_.say(error.what());
      return error.status;
    }
    while (!have_all_ended() || ranks_.is_draining() || ranks_.awaits_kill()) {
      wait_and_serve();
      reap();
      decide();
    }
    count_failures();
    if (!ranks_.finish()) status_ = status_.value_or(1);
    return status_.value_or(0);
  }

 private:
  enum class Phase : std::uint8_t {
    running,
    finding_culprit,
    awaiting_recovery,
    carrying_on,
    ending
  };

  void wait_and_serve() {
    ranks_.wait_and_serve(phase_ != Phase::running && phase_ != Phase::carrying_on);
  }

  void reap() {
    for (const std::size_t rank : ranks_.reap()) {
      pmi_.drop(rank);
      fates_[rank].failed = ranks_.ending(rank) != 0 || pmi_.is_in_job(rank);
      fates_[rank].failed ? failures_.push_back(rank) : pmi_.write_off(rank);
    }
    // A replacement says that it has joined before any other rank can count on it, and then end.
    for (auto rank = static_cast<std::size_t>(plan_.ranks); rank < ranks_.size(); ++rank) {
      if (pmi_.is_spare(rank)) pmi_.serve(rank);
    }
  }

  // But for replacements that still wait to be taken in.
  [[nodiscard]] bool have_all_ended() const {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (!ranks_.ending(rank) && (!pmi_.is_spare(rank) || pmi_.is_in_job(rank))) return false;
    }
    return true;
  }

  void decide() {
    if (const int signal = take_signal_for_ranks()) ranks_.signal_all(signal);
    if (const int signal = ending_signal(); signal != 0 && !std::exchange(interrupted_, true)) {
      interrupt(signal);
    } else if (phase_ == Phase::ending) {
      go_on_ending();
    } else if (const auto& abort = pmi_.abort(); abort && phase_ != Phase::awaiting_recovery) {
      ranks_.say_about(abort->rank, concat("aborted the job with status ", abort->status));
      end_job(abort->status, kTimeForLastWords, Clock::now());
    } else {
      excuse_failures();
      judge_failures();
    }
  }

  void excuse_failures() {
    for (const std::size_t rank : std::vector{failures_}) {
      if (!pmi_.is_spare(rank) && pmi_.recovery_from(rank) == PmiServer::Recovery::none) continue;
      fates_[rank].is_excused = true;
      std::erase(failures_, rank);
      if (rank == culprit_ || phase_ == Phase::finding_culprit) phase_ = Phase::running;
      report(rank, pmi_.is_spare(rank) ? " before it was taken in" : "; the others are recovering");
      if (pmi_.restarts_left() != 0 && !have_all_ended()) replace(rank);
      pmi_.write_off(rank);
    }
  }

  void replace(std::size_t rank) {
    ranks_.say(concat("starting a replacement for ", ranks_.name_of(rank)));
    try {
      ranks_.start_in_place_of(rank);
      fates_.emplace_back();
    } catch (const std::runtime_error& error) {
      ranks_.say(error.what());
      pmi_.disconnect(ranks_.size());
    }
  }

  void judge_failures() {
    if (phase_ == Phase::running && !failures_.empty())
      enter(Phase::finding_culprit, kTimeForTheCulpritToEnd);
    if (phase_ == Phase::finding_culprit) {
      culprit_ = culprit();
      if (culprit_) enter(Phase::awaiting_recovery, kTimeForLastWords);
      culprit_found_at_ = Clock::now();
    }
    if (phase_ != Phase::awaiting_recovery || !culprit_) return;
    const std::size_t rank = *culprit_;
    if (plan_.keeps_going) {
      report(rank, "");
      phase_ = Phase::carrying_on;
      return;
    }
    // Whoever asks for replacements has a program that recovers, however long it computes first.
    if (failures_.size() <= pmi_.restarts_left() || may_yet_recover())
      deadline_ = Clock::now() + kTimeForLastWords;
    if (Clock::now() - culprit_found_at_ > kLongestSilentWait)
      report(rank, "; waiting for the others to recover");
    if (ranks_.polled_at() < deadline_ && !have_all_ended() && !pmi_.abort()) return;
    report(rank, have_all_ended() ? "" : "; ending the others");
    end_job(status_of(rank), pmi_.has_left(rank) ? kTimeToLeaveToo : kTimeForLastWords,
            deadline_ - kTimeForLastWords);
  }

  // A program that has agreed before will do so again, at about the same pace.
  [[nodiscard]] bool may_yet_recover() const {
    if (Clock::now() - culprit_found_at_ >= 2 * pmi_.pace()) return false;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (!ranks_.ending(rank) && pmi_.is_in_job(rank)) return true;
    }
    return false;
  }

  // The rank that failed first, found by following who blames whom. Empty while that depends on a
  // rank that may be about to end.
  [[nodiscard]] std::optional<std::size_t> culprit() const {
    std::size_t rank = failures_.front();
    for (std::size_t hops = 0; hops < ranks_.size(); ++hops) {
      const std::optional<std::size_t> blamed = pmi_.blamed_by(rank);
      if (blamed && !ranks_.ending(*blamed) && Clock::now() < deadline_) return std::nullopt;
      if (!blamed || !fates_[*blamed].failed || fates_[*blamed].is_excused) break;
      rank = *blamed;
    }
    return rank;
  }

  void report(std::size_t rank, const char* outcome) {
    if (std::exchange(fates_[rank].is_reported, true)) return;
    reported_.push_back(rank);
    ranks_.say_about(rank, describe_failure(ranks_.ending(rank).value_or(0)) + outcome);
  }

  [[nodiscard]] int status_of(std::size_t failed) const {
    const int ending = ranks_.ending(failed).value_or(0);
    return ending == 0 ? 1 : shell_status(ending);
  }

  void interrupt(int signal) {
    if (phase_ == Phase::awaiting_recovery && culprit_) report(*culprit_, "");
    set_status(128 + signal);
    phase_ = Phase::ending;
    for (Fate& fate : fates_) fate.spared = false;
    ranks_.stop_draining();
    ranks_.ask_to_end(ending_signal_reached_all() ? 0 : signal, {});
  }

  // The first failure that the others have not recovered from gives the exit status.
  void count_failures() {
    for (const std::size_t rank : reported_) {
      if (!pmi_.is_spare(rank) && pmi_.recovery_from(rank) != PmiServer::Recovery::agreed)
        status_ = status_.value_or(status_of(rank));
    }
  }

  void set_status(int status) {
    count_failures();
    status_ = status_.value_or(status);
  }

  void end_job(int status, Clock::duration patience, Clock::time_point since) {
    set_status(status);
    phase_ = Phase::ending;
    deadline_ = since + patience;
    ending_since_ = since;
    for (Fate& fate : fates_) fate.spared = true;
    go_on_ending();
  }

  void go_on_ending() {
    if (ranks_.is_draining()) return;
    bool fewer_spared = false;
    for (const std::size_t rank : spared()) {
      if (!ranks_.ending(rank) && ranks_.polled_at() < spared_until(rank)) continue;
      if (!ranks_.ending(rank) && pmi_.has_left(rank))
        ranks_.say_about(rank, "has left the job but not ended; ending it");
      fates_[rank].spared = false;
      fewer_spared = true;
    }
    if (fewer_spared) ranks_.ask_to_end(SIGTERM, spared());
    ranks_.kill_if_due(spared());
  }

  [[nodiscard]] Clock::time_point spared_until(std::size_t rank) const {
    if (!pmi_.has_left(rank)) return deadline_;
    // Output earns a rank no more time if it left because of the failure, or the job was aborted:
    // it then has no result to write.
    if (pmi_.blamed_by(rank) || pmi_.abort()) return ending_since_ + kSilenceAfterLeaving;
    return std::min(std::max(ranks_.last_output(rank), ending_since_) + kSilenceAfterLeaving,
                    ending_since_ + kLongestAfterLeaving);
  }

  [[nodiscard]] std::vector<std::size_t> spared() const {
    std::vector<std::size_t> ranks;
    for (std::size_t rank = 0; rank < fates_.size(); ++rank) {
      if (fates_[rank].spared) ranks.push_back(rank);
    }
    return ranks;
  }

  void enter(Phase phase, Clock::duration limit) {
    phase_ = phase;
    deadline_ = Clock::now() + limit;
  }

  const Plan& plan_;
  PmiServer pmi_;
  Ranks ranks_{plan_, pmi_};
  std::vector<Fate> fates_;
  Phase phase_ = Phase::running;
  Clock::time_point deadline_;
  Clock::time_point culprit_found_at_;
  Clock::time_point ending_since_;
  /// Those that are not excused, in the order of their ends.
  std::vector<std::size_t> failures_;
  std::optional<std::size_t> culprit_;
  std::vector<std::size_t> reported_;
  std::optional<int> status_;
  bool interrupted_ = false;
};

}  // namespace

int supervise(const Plan& plan) { return Supervisor{plan}.run(); }

}  // namespace halyard::run
