#pragma once

#include <functional>
#include <memory>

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

 protected:
  bool out_of_step_ = false;
};

/// Meets the other ranks through the launcher that `variables` name, and calls `use`. Calls that
/// name the same launcher take turns.
void with_exchange(const Environment& variables, const Network& network, Deadline deadline,
                   const std::function<void(Exchange&)>& use);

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

/// Tells halyard-run whether this process is in a job. Never blocks.
void report_membership(bool is_in_job);

/// Fails the job of a process that is exiting with 0 and has not left it.
void report_false_success();

}  // namespace halyard::bootstrap
