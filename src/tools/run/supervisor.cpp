#include "tools/run/supervisor.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <optional>
#include <set>
#include <system_error>

#include "core/text.hpp"
#include "tools/run/family.hpp"
#include "tools/run/output.hpp"
#include "tools/run/placement.hpp"
#include "tools/run/pmi_server.hpp"
#include "tools/run/spawn.hpp"

namespace halyard::run {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A rank that fails because another has left may end before that one does.
constexpr auto kTimeForTheCulpritToEnd = 2s;
constexpr auto kTimeToObeyASignal = 2s;

// After a failure the other ranks may be about to say why, and to end by themselves.
constexpr auto kTimeForLastWords = 1s;
// A rank that left before it failed may just have been the first to reach the program's end.
constexpr auto kTimeToLeaveToo = 5s;
// A rank that has left needs no other, so it may finish unless it is silent for this long.
constexpr auto kSilenceAfterLeaving = 10s;
// The limit for a rank that has left but keeps printing.
constexpr auto kLongestAfterLeaving = 60s;
// A rank's output may still be on its way through a filter that it has started, such as `tee`.
constexpr auto kTimeToDrain = 2s;

/// A process that was started as a rank, or in the place of one.
struct Rank {
  /// Its `PMI_RANK`.
  std::size_t place;
  pid_t process;
  Output output;
  Output errors;
  /// The status from `waitpid`, once the process has ended.
  std::optional<int> ending{};
  bool failed = false;
  bool is_reported = false;
  /// Its failure does not end the job, because the others are recovering from it or never had it.
  bool is_excused = false;
  /// The rank may run on for now, although the job is being ended.
  bool spared = false;
  Clock::time_point last_output{};
  Clock::time_point drains_until{};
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
  explicit Supervisor(const Plan& plan) : plan_{plan}, pmi_{plan.ranks, plan.restarts} {}

  int run() {
    try {
      start_ranks();
    } catch (const CannotRun& error) {
      say(error.what());
      return error.status;
    }
    while (!have_all_ended() || is_draining() ||
           (phase_ == Phase::ending && kill_at_ && has_children_)) {
      wait_and_serve();
      reap();
      decide();
    }
    count_failures();
    kill_all_descendants();
    for (Rank& rank : ranks_) {
      rank.output.finish();
      rank.errors.finish();
    }
    if (const int error = output_.write_error(); error != 0) {
      say("cannot write the output: " + std::generic_category().message(error));
      status_ = status_.value_or(1);
    }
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

  void start_ranks() {
    prepare_to_spawn(plan_.restarts != 0);
    if (!plan_.is_unbound) processors_ = divide_processors(plan_.ranks);
    for (std::size_t rank = 0; std::cmp_less(rank, plan_.ranks); ++rank) start_rank(rank);
  }

  void start_rank(std::size_t place) {
    auto [output, ranks_output] = make_output_channel();
    auto [errors, ranks_errors] = make_pipe();
    const pid_t process =
        spawn({.command = plan_.command,
               .rank = place,
               .ranks = plan_.ranks,
               .replacement = std::max(0, static_cast<int>(ranks_.size()) + 1 - plan_.ranks),
               .processors = processors_.empty() ? nullptr : &processors_[place],
               .pmi = pmi_.connect(ranks_.size()),
               .output = ranks_output,
               .errors = ranks_errors});
    const std::string tag = plan_.tags_output ? concat('[', place, "] ") : "";
    ranks_.push_back({place,
                      process,
                      {std::move(output), output_, patience_with(place), tag},
                      {std::move(errors), errors_, patience_with(place), tag}});
  }

  // On a terminal, rank 0's unfinished line may be a prompt, or a line that came in two reads.
  [[nodiscard]] std::optional<Clock::duration> patience_with(std::size_t rank) const {
    if (plan_.ranks == 1) return 0s;
    if (rank == 0 && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0) return 100ms;
    return std::nullopt;
  }

  void wait_and_serve() {
    Rank& first = ranks_.front();
    std::vector<pollfd> events;
    for (std::size_t i = 0; i < ranks_.size(); ++i) {
      for (const int descriptor :
           {ranks_[i].output.descriptor(), ranks_[i].errors.descriptor(), pmi_.descriptor(i)}) {
        events.push_back({.fd = descriptor, .events = POLLIN, .revents = 0});
      }
    }
    const timespec a_moment{.tv_sec = 0, .tv_nsec = 50'000'000};
    const bool has_deadline = (phase_ != Phase::running && phase_ != Phase::carrying_on) ||
                              is_draining() || first.output.holds_prompt() ||
                              first.errors.holds_prompt();
    // Writing unblocks signals too, so after a write a SIGCHLD may have been handled already, and
    // this poll must not sleep.
    const timespec at_once{};
    const timespec* limit = has_deadline ? &a_moment : nullptr;
    ::ppoll(events.data(), events.size(), std::exchange(wrote_, false) ? &at_once : limit,
            &open_signal_mask());
    polled_at_ = Clock::now();
    for (std::size_t i = 0; i < ranks_.size(); ++i) {
      if (events[3 * i].revents != 0) ranks_[i].output.pass_on();
      if (events[(3 * i) + 1].revents != 0) ranks_[i].errors.pass_on();
      if ((events[3 * i].revents | events[(3 * i) + 1].revents) != 0)
        ranks_[i].last_output = Clock::now();
      if (events[(3 * i) + 2].revents != 0) pmi_.serve(i);
    }
    first.output.pass_on_prompt();
    first.errors.pass_on_prompt();
  }

  void reap() {
    int ending = 0;
    pid_t process = 0;
    while ((process = ::waitpid(-1, &ending, WNOHANG)) > 0) {
      const auto found = std::ranges::find_if(
          ranks_, [&](const Rank& rank) { return rank.process == process && !rank.ending; });
      if (found == ranks_.end()) continue;  // An orphan of some rank.
      found->ending = ending;
      if (!asked_to_end_.contains(process)) found->drains_until = Clock::now() + kTimeToDrain;
      const auto rank = static_cast<std::size_t>(found - ranks_.begin());
      pmi_.drop(rank);
      found->failed = ending != 0 || pmi_.is_in_job(rank);
      found->failed ? failures_.push_back(rank) : pmi_.write_off(rank);
    }
    // A replacement says that it has joined before any other rank can count on it, and then end.
    for (auto rank = static_cast<std::size_t>(plan_.ranks); rank < ranks_.size(); ++rank) {
      if (pmi_.is_spare(rank)) pmi_.serve(rank);
    }
    has_children_ = process == 0;
  }

  // But for replacements that still wait to be taken in.
  [[nodiscard]] bool have_all_ended() const {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (!ranks_[rank].ending && (!pmi_.is_spare(rank) || pmi_.is_in_job(rank))) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_draining() const {
    return !interrupted_ && std::ranges::any_of(ranks_, [this](const Rank& rank) {
      return polled_at_ < rank.drains_until &&
             (rank.output.descriptor() >= 0 || rank.errors.descriptor() >= 0);
    });
  }

  void decide() {
    if (const int signal = take_signal_for_ranks()) signal_ranks(signal);
    if (const int signal = ending_signal(); signal != 0 && !std::exchange(interrupted_, true)) {
      interrupt(signal);
    } else if (phase_ == Phase::ending) {
      go_on_ending();
    } else if (const auto& abort = pmi_.abort(); abort && phase_ != Phase::awaiting_recovery) {
      say_about(abort->rank, concat("aborted the job with status ", abort->status));
      end_job(abort->status, kTimeForLastWords, Clock::now());
    } else {
      excuse_failures();
      judge_failures();
    }
  }

  void excuse_failures() {
    for (const std::size_t rank : std::vector{failures_}) {
      if (!pmi_.is_spare(rank) && pmi_.recovery_from(rank) == PmiServer::Recovery::none) continue;
      ranks_[rank].is_excused = true;
      std::erase(failures_, rank);
      if (rank == culprit_ || phase_ == Phase::finding_culprit) phase_ = Phase::running;
      report(rank, pmi_.is_spare(rank) ? " before it was taken in" : "; the others are recovering");
      if (pmi_.restarts_left() != 0 && !have_all_ended()) replace(rank);
      pmi_.write_off(rank);
    }
  }

  void replace(std::size_t rank) {
    say(concat("starting a replacement for ", name_of(rank)));
    try {
      start_rank(ranks_[rank].place);
    } catch (const std::runtime_error& error) {
      say(error.what());
      pmi_.disconnect(ranks_.size());
    }
  }

  void judge_failures() {
    if (phase_ == Phase::running && !failures_.empty())
      enter(Phase::finding_culprit, kTimeForTheCulpritToEnd);
    if (phase_ == Phase::finding_culprit) {
      culprit_ = culprit();
      if (culprit_) enter(Phase::awaiting_recovery, kTimeForLastWords);
    }
    if (phase_ != Phase::awaiting_recovery || !culprit_) return;
    const std::size_t rank = *culprit_;
    if (plan_.keeps_going) {
      report(rank, "");
      phase_ = Phase::carrying_on;
      return;
    }
    // Whoever asks for replacements has a program that recovers, however long it computes first.
    if (failures_.size() <= pmi_.restarts_left()) deadline_ = Clock::now() + kTimeForLastWords;
    if (polled_at_ < deadline_ && !have_all_ended() && !pmi_.abort()) return;
    report(rank, have_all_ended() ? "" : "; ending the others");
    end_job(status_of(rank), pmi_.has_left(rank) ? kTimeToLeaveToo : kTimeForLastWords,
            deadline_ - kTimeForLastWords);
  }

  // The rank that failed first, found by following who blames whom. Empty while that depends on a
  // rank that may be about to end.
  [[nodiscard]] std::optional<std::size_t> culprit() const {
    std::size_t rank = failures_.front();
    for (std::size_t hops = 0; hops < ranks_.size(); ++hops) {
      const std::optional<std::size_t> blamed = pmi_.blamed_by(rank);
      if (blamed && !ranks_[*blamed].ending && Clock::now() < deadline_) return std::nullopt;
      if (!blamed || !ranks_[*blamed].failed || ranks_[*blamed].is_excused) break;
      rank = *blamed;
    }
    return rank;
  }

  void report(std::size_t rank, const char* outcome) {
    if (std::exchange(ranks_[rank].is_reported, true)) return;
    reported_.push_back(rank);
    say_about(rank, describe_failure(ranks_[rank].ending.value_or(0)) + outcome);
  }

  [[nodiscard]] int status_of(std::size_t failed) const {
    const int ending = ranks_[failed].ending.value_or(0);
    return ending == 0 ? 1 : shell_status(ending);
  }

  void interrupt(int signal) {
    if (phase_ == Phase::awaiting_recovery && culprit_) report(*culprit_, "");
    set_status(128 + signal);
    phase_ = Phase::ending;
    for (Rank& rank : ranks_) rank.spared = false;
    ask_to_end(ending_signal_reached_all() ? 0 : signal);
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
    for (Rank& rank : ranks_) {
      rank.spared = true;
      rank.last_output = std::max(rank.last_output, since);
    }
    go_on_ending();
  }

  void go_on_ending() {
    if (is_draining()) return;
    bool fewer_spared = false;
    for (std::size_t i = 0; i < ranks_.size(); ++i) {
      Rank& rank = ranks_[i];
      if (!rank.spared || (!rank.ending && polled_at_ < spared_until(i))) continue;
      if (!rank.ending && pmi_.has_left(i))
        say_about(i, "has left the job but not ended; ending it");
      rank.spared = false;
      fewer_spared = true;
    }
    if (fewer_spared) ask_to_end(SIGTERM);
    if (kill_at_ && Clock::now() >= *kill_at_) {
      signal_descendants(SIGKILL, spared());
      kill_at_.reset();
    }
  }

  [[nodiscard]] Clock::time_point spared_until(std::size_t rank) const {
    if (!pmi_.has_left(rank)) return deadline_;
    // Output earns a rank no more time if it left because of the failure, or the job was aborted:
    // it then has no result to write.
    if (pmi_.blamed_by(rank) || pmi_.abort()) return ending_since_ + kSilenceAfterLeaving;
    return std::min(ranks_[rank].last_output + kSilenceAfterLeaving,
                    ending_since_ + kLongestAfterLeaving);
  }

  // Signals all descendants: a rank may be a script, whose program also needs time to end cleanly.
  void ask_to_end(int signal) {
    for (const pid_t process : descendants(spared())) {
      if (!asked_to_end_.insert(process).second) continue;
      ::kill(process, signal);
      ::kill(process, SIGCONT);  // A stopped process could not obey.
      kill_at_ = Clock::now() + kTimeToObeyASignal;
    }
  }

  [[nodiscard]] std::vector<pid_t> spared() const {
    std::vector<pid_t> processes;
    for (const Rank& rank : ranks_) {
      if (rank.spared) processes.push_back(rank.process);
    }
    return processes;
  }

  void enter(Phase phase, Clock::duration limit) {
    phase_ = phase;
    deadline_ = Clock::now() + limit;
  }

  void signal_ranks(int signal) const {
    for (const Rank& rank : ranks_) {
      if (!rank.ending) ::kill(rank.process, signal);
    }
  }

  void say_about(std::size_t rank, const std::string& text) {
    ranks_[rank].output.catch_up();
    ranks_[rank].errors.catch_up();
    say(concat(name_of(rank), ' ', text));
  }

  [[nodiscard]] std::string name_of(std::size_t rank) const {
    const std::size_t place = ranks_[rank].place;
    return rank == place ? concat("rank ", rank) : concat("rank ", place, "'s replacement");
  }

  void say(const std::string& text) {
    errors_.write(this, "halyard-run: " + text + '\n');
    wrote_ = true;
  }

  const Plan& plan_;
  PmiServer pmi_;
  Sink output_{STDOUT_FILENO};
  Sink errors_{STDERR_FILENO};
  std::vector<cpu_set_t> processors_;
  std::deque<Rank> ranks_;
  Phase phase_ = Phase::running;
  Clock::time_point deadline_;
  Clock::time_point ending_since_;
  /// When the ranks' output was last polled. Time limits use this, because a slow reader may block
  /// the supervisor, and hide what the ranks have written since.
  Clock::time_point polled_at_;
  /// Those that are not excused, in the order of their ends.
  std::vector<std::size_t> failures_;
  std::optional<std::size_t> culprit_;
  std::vector<std::size_t> reported_;
  std::optional<int> status_;
  std::set<pid_t> asked_to_end_;
  std::optional<Clock::time_point> kill_at_;
  bool interrupted_ = false;
  bool wrote_ = false;
  bool has_children_ = false;
};

}  // namespace

int supervise(const Plan& plan) { return Supervisor{plan}.run(); }

}  // namespace halyard::run
