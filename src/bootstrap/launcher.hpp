#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "bootstrap/environment.hpp"
#include "bootstrap/store.hpp"

// Asks the launcher for this process's rank, and exchanges data with the other ranks through it.
// Calls block, and throw `launcher_failure` or `timed_out`.
namespace halyard::bootstrap {

/// This process's connection to a launcher that speaks PMI or PMIx.
class Launcher : public Store {
 public:
  /// True if a round failed half way, so that no later one can match those of the other ranks.
  [[nodiscard]] bool is_out_of_step() const { return out_of_step_; }

  /// Tells the launcher that the process is exiting normally.
  virtual void finalize() {}

  /// How many replacements halyard-run has waiting, or may still start.
  virtual int spare_ranks(Deadline /*deadline*/) { return 0; }
  /// The name of the local socket where a grow awaits halyard-run's replacements, if one does.
  virtual std::string open_grow(Deadline /*deadline*/) { return {}; }

 protected:
  bool out_of_step_ = false;
};

/// Meets the other ranks through the launcher that `variables` name, and calls `use`. Calls that
/// name the same launcher take turns.
void with_exchange(const Environment& variables, const Network& network, Deadline deadline,
                   const std::function<void(Exchange&)>& use);

struct Meeting;

/// The same for ranks that meet with no launcher.
void with_exchange(const Meeting& meeting, const Network& network, Deadline deadline,
                   const std::function<void(Exchange&)>& use);

/// Connects to the launcher that speaks PMI or PMIx unless that has been done, and calls `use`.
void with_pmi_launcher(const Environment& variables, Deadline deadline,
                       const std::function<void(Launcher&)>& use);

/// Whether halyard-run has started this process in the place of another.
bool is_replacement(const Environment& variables);

/// What the launcher hears about one job. Nothing here blocks.
class LauncherReports {
 public:
  /// For a job that is none of the launcher's business.
  LauncherReports() = default;
  /// For a job that the launcher has formed.
  static LauncherReports of_launched_job();
  /// For a job that has grown out of one. `processes` has `process_number` by rank, where known.
  explicit LauncherReports(std::map<int, int> processes)
      : is_launched_{true}, processes_{std::move(processes)} {}

  [[nodiscard]] bool is_launched() const { return is_launched_; }

  /// This process has joined the job, or left it normally. If the process ends in between, the
  /// launcher counts it as failed.
  void report_join(std::uint64_t job);
  void report_leave() const;

  /// `rank` failed first, so halyard-run reports that rank if this one fails too.
  void blame(int rank) const;
  /// The survivors have begun to recover from the loss of `rank`, or have agreed on it. A rank
  /// that `has_left` may live on in another job.
  void report_recovery(int rank, bool is_agreed, bool has_left);
  /// The program has begun an `agree` or a `shrink`. The longest time between two tells halyard-run
  /// how long survivors may compute before they recover.
  void report_agreement();

 private:
  void tell_about(std::string_view command, int rank) const;

  bool is_launched_ = false;
  /// Counts the launched jobs of this process, from 1.
  int serial_ = 0;
  /// The same on all ranks.
  std::uint64_t job_ = 0;
  /// None if the numbers are the ranks.
  std::optional<std::map<int, int>> processes_;
  std::chrono::steady_clock::time_point last_agreement_;
  std::chrono::milliseconds pace_told_{100};
  /// Each is told once, so that the launcher's socket has room.
  std::set<std::tuple<int, bool, bool>> recoveries_;
};

/// Asks a launcher that speaks PMI to end all ranks, and itself with `status`. Never blocks.
void ask_for_abort(int status);

// The kinds of launcher.

std::unique_ptr<Launcher> connect_by_pmi(const Environment& variables, Deadline deadline);
std::unique_ptr<Launcher> connect_by_pmix();

/// Sends halyard-run one of the commands that get no reply. Never blocks.
void tell_halyard_run(std::string_view command);

/// halyard-run's number for this process, or -1. Replacements follow the first ranks.
int process_number();

/// Fails the job of a process that is exiting with 0 and has not left it.
void report_false_success();

}  // namespace halyard::bootstrap
