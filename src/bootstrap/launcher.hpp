#pragma once

#include <chrono>
#include <climits>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bootstrap/environment.hpp"

// Asks the launcher for this process's rank, and exchanges data with the other ranks through it.
// Calls block, and throw `launcher_failure` or `timed_out`.
namespace halyard::bootstrap {

using Deadline = std::chrono::steady_clock::time_point;

/// This process's connection to the launcher that started it.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Waits for all ranks, and returns each one's bytes.
  virtual std::vector<std::string> exchange(const std::string& own, Deadline deadline) = 0;

  /// True if an exchange failed half way, so that no later one can match those of the other ranks.
  [[nodiscard]] bool is_out_of_step() const { return out_of_step_; }

  /// Tells the launcher that the process is exiting normally.
  virtual void finalize() {}

 protected:
  /// Takes the job's size and this process's rank from the variables with these names.
  Launcher(const Environment& variables, const char* size, const char* rank)
      : size_{variables.number(size, 1, INT_MAX)}, rank_{variables.number(rank, 0, size_ - 1)} {}

  int size_ = 1;
  int rank_ = 0;
  bool out_of_step_ = false;
};

/// Calls `use` with the launcher that `variables` name. Calls that name the same launcher take
/// turns.
void with_launcher(const Environment& variables, Deadline deadline,
                   const std::function<void(Launcher&)>& use);

/// Tells halyard-run that `rank` failed first, so that it reports that rank if this one fails too.
/// Never blocks.
void blame(int rank);

/// Tell the launcher that this process has joined a job, or left it normally. If the process ends
/// in between, the launcher counts it as failed.
void report_join();
void report_leave();

/// Asks a launcher that speaks PMI to end all ranks, and itself with `status`. Never blocks.
void ask_for_abort(int status);

// The kinds of launcher.

std::unique_ptr<Launcher> connect_by_pmi(const Environment& variables, Deadline deadline);
std::unique_ptr<Launcher> connect_by_pmix();
std::unique_ptr<Launcher> connect_by_master(const Environment& variables, Deadline deadline);

/// Tells halyard-run whether this process is in a job. Never blocks.
void report_membership(bool is_in_job);

/// Fails the job of a process that is exiting with 0 and has not left it.
void report_false_success();

[[noreturn]] void give_up(const std::string& reason);

}  // namespace halyard::bootstrap
