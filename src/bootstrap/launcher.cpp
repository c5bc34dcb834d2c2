#include "bootstrap/launcher.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <set>

#include "bootstrap/give_up.hpp"
#include "bootstrap/meeting.hpp"
#include "core/asio_errors.hpp"
#include "core/explained.hpp"
#include "core/text.hpp"

namespace halyard::bootstrap {
namespace {

class Alone final : public Exchange {
 public:
  Alone() : Exchange{0, 1} {}
  Posts round(Posts own, Deadline /*deadline*/) override { return own; }
};

// Throws if a launcher started this process but cannot be reached. Otherwise each process of the
// job would run as rank 0 of 1, and compute a wrong result.
void refuse_unreachable_launcher(const Environment& variables) {
  const auto refuse_unless = [&](const char* variable, const char* alone, const char* advice) {
    if (const std::string value = variables.text(variable); !value.empty() && value != alone) {
      give_up(
          concat(variable, '=', value, " says that this process is one of a job, but ", advice));
    }
  };
  refuse_unless("PMI_PORT", "", "Halyard speaks PMI only through PMI_FD");
  refuse_unless("PMI_SIZE", "1", "PMI_FD is not set");
  refuse_unless("PMI_RANK", "0", "PMI_FD is not set");
  refuse_unless("OMPI_COMM_WORLD_SIZE", "1", "PMIX_NAMESPACE is not set");
  refuse_unless("PMIX_RANK", "0", "PMIX_NAMESPACE is not set");
  refuse_unless("SLURM_STEP_NUM_TASKS", "1", "srun was not given --mpi=pmix or --mpi=pmi2");
  if (variables.has("MASTER_ADDR")) refuse_unless("RANK", "0", "WORLD_SIZE is not set");
}

std::string settings_of(const Environment& variables, std::initializer_list<const char*> names) {
  std::string text;
  for (const char* name : names) {
    if (variables.has(name))
      text += concat(text.empty() ? "" : " ", name, '=', variables.text(name));
  }
  return text;
}

/// What the joins of one process share.
struct Joins {
  pid_t process = ::getpid();
  /// A process that this one was forked from has connected to the launcher.
  bool launcher_is_parents = false;

  std::mutex mutex;
  std::condition_variable turn_ended;
  std::set<std::string> busy_channels;

  std::atomic<int> open_jobs = 0;
  std::atomic<int> newest_job = 0;
  std::atomic<bool> is_exiting = false;
  std::atomic<bool> claims_success = false;

  // PMI and PMIx take one init and one finalize from a process, however often it joins. The members
  // below are guarded by a `Turn` on `kPmiChannel`.
  std::atomic<bool> has_connected = false;
  std::unique_ptr<Launcher> launcher;
  std::string settings;
  std::string failure;
};

constexpr const char* kPmiChannel = "PMI";

constinit std::atomic<Joins*> latest_joins = nullptr;

// Never destroyed, because an abandoned join may still be using it. A forked child starts afresh,
// since the threads that had a turn are not there to end it.
Joins& joins() {
  Joins* known = latest_joins;
  if (known != nullptr && known->process == ::getpid()) return *known;
  auto fresh = std::make_unique<Joins>();
  fresh->launcher_is_parents =
      known != nullptr && (known->has_connected || known->launcher_is_parents);
  return latest_joins.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

/// Gives one join of this process exclusive use of a channel to a launcher.
class Turn {
 public:
  Turn(std::string channel, Deadline deadline) : channel_{std::move(channel)} {
    std::unique_lock lock{joins_.mutex};
    // Waits on the system clock, because ThreadSanitizer does not intercept steady-clock waits.
    const auto limit = std::chrono::system_clock::now() + (deadline - Deadline::clock::now());
    if (!joins_.turn_ended.wait_until(lock, limit,
                                      [&] { return joins_.busy_channels.insert(channel_).second; }))
      throw system_error{timed_out(), "an earlier join is still waiting"};
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const std::scoped_lock lock{joins_.mutex};
    joins_.busy_channels.erase(channel_);
    joins_.turn_ended.notify_all();
  }

 private:
  Joins& joins_ = joins();
  std::string channel_;
};

// Finalizes PMI once the process is exiting and has left all its jobs. Either may come last, since
// a static worker may leave its job after the exit handlers have run.
void finalize_if_done() try {
  Joins& own = joins();
  if (!own.is_exiting || own.open_jobs > 0) return;
  const Turn turn{kPmiChannel, Deadline::clock::now()};
  if (own.launcher == nullptr || !own.failure.empty()) return;
  own.failure = "the process is exiting";
  own.launcher->finalize();
} catch (const system_error&) {
  return;  // An abandoned join is in the middle of an exchange.
}

void finalize_at_exit(int status, void* /*unused*/) {
  joins().claims_success = (status & 0xff) == 0;
  joins().is_exiting = true;
  finalize_if_done();
}

// Runs after the program's static destructors, which may still leave a job.
[[gnu::destructor]] void check_exit() {
  const Joins* own = latest_joins;
  if (own != nullptr && own->claims_success && own->open_jobs > 0) report_false_success();
}

}  // namespace

void with_pmi_launcher(const Environment& variables, Deadline deadline,
                       const std::function<void(Launcher&)>& use) {
  Joins& own = joins();
  const bool speaks_pmi = variables.has("PMI_FD");
  const std::string settings = speaks_pmi
                                   ? settings_of(variables, {"PMI_FD", "PMI_RANK", "PMI_SIZE"})
                                   : settings_of(variables, {"PMIX_NAMESPACE", "PMIX_RANK"});
  if (own.launcher_is_parents) {
    give_up(concat("this process was forked from the rank with ", settings,
                   "; unset those to make a job of its own"));
  }
  const Turn turn{kPmiChannel, deadline};
  if (own.launcher == nullptr) {
    own.has_connected = true;
    own.launcher = speaks_pmi ? connect_by_pmi(variables, deadline) : connect_by_pmix();
    own.settings = settings;
    if (own.open_jobs > 0) tell_halyard_run("joined");  // A job joined through torchrun is open.
    if (::on_exit(finalize_at_exit, nullptr) != 0) give_up("no room for an exit handler");
  }
  if (settings != own.settings)
    give_up(concat("the launcher's variables have changed from ", own.settings, " to ", settings));
  if (!own.failure.empty()) give_up("an earlier join failed: " + own.failure);
  try {
    use(*own.launcher);
  } catch (const system_error& error) {
    if (own.launcher->is_out_of_step()) own.failure = explained(error).message();
    throw;
  }
}

void with_exchange(const Meeting& meeting, const Network& network, Deadline deadline,
                   const std::function<void(Exchange&)>& use) {
  if (meeting.size == 1) {
    Alone alone;
    return use(alone);
  }
  const Turn turn{record_of(meeting.where(), meeting.attempt.rank), deadline};
  use(*(meeting.attempt.rank == 0 ? hold_meeting(meeting, deadline)
                                  : attend_meeting(meeting, network, deadline)));
}

void with_exchange(const Environment& variables, const Network& network, Deadline deadline,
                   const std::function<void(Exchange&)>& use) {
  // torchrun is often started by another launcher, whose variables then reach its children too.
  const bool by_torchrun = variables.has("TORCHELASTIC_RUN_ID");
  if (!by_torchrun && (variables.has("PMI_FD") || variables.has("PMIX_NAMESPACE"))) {
    return with_pmi_launcher(variables, deadline, [&](Launcher& launcher) {
      use(*meet_through(launcher, network, deadline));
    });
  }
  if (by_torchrun || variables.has("WORLD_SIZE"))
    return with_exchange(Meeting::of_torchrun(variables), network, deadline, use);
  refuse_unreachable_launcher(variables);
  with_exchange(Meeting{}, network, deadline, use);
}

LauncherReports LauncherReports::of_launched_job() {
  LauncherReports reports;
  reports.is_launched_ = true;
  return reports;
}

void LauncherReports::report_join(std::uint64_t job) {
  if (!is_launched_) return;
  job_ = job;
  last_agreement_ = std::chrono::steady_clock::now();
  serial_ = ++joins().newest_job;
  if (joins().open_jobs++ == 0) tell_halyard_run("joined");
  tell_halyard_run(concat("newest job=", job));
}

void LauncherReports::report_leave() const {
  if (!is_launched_) return;
  if (--joins().open_jobs != 0) {
    if (serial_ == joins().newest_job) tell_halyard_run("leaving");
    return;
  }
  tell_halyard_run(concat("left job=", job_));
  finalize_if_done();
}

void LauncherReports::blame(int rank) const { tell_about("blame", rank); }

void LauncherReports::report_recovery(int rank, bool is_agreed, bool has_left) {
  if (recoveries_.emplace(rank, is_agreed, has_left).second)
    tell_about(
        concat(is_agreed ? "recovered" : "recovering", has_left ? concat(" left=", job_) : ""),
        rank);
}

// Only a much longer time is told, so that the launcher's socket has room.
void LauncherReports::report_agreement() {
  const auto now = std::chrono::steady_clock::now();
  const auto pace =
      duration_cast<std::chrono::milliseconds>(now - std::exchange(last_agreement_, now));
  if (!is_launched_ || pace < pace_told_ * 5 / 4) return;
  pace_told_ = pace;
  tell_halyard_run(concat("pace milliseconds=", pace.count()));
}

void LauncherReports::tell_about(std::string_view command, int rank) const {
  if (!is_launched_ || (processes_ && !processes_->contains(rank))) return;
  tell_halyard_run(concat(command, " rank=", processes_ ? processes_->at(rank) : rank));
}

}  // namespace halyard::bootstrap
