#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bootstrap/environment.hpp"

// Who am I, and where are the others. All of it blocks, and throws `launcher_failure` or
// `timed_out`.
namespace halyard::bootstrap {

using Deadline = std::chrono::steady_clock::time_point;

/// This process's line to whatever started it.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Waits for all ranks, and returns each one's bytes.
  virtual std::vector<std::string> exchange(const std::string& own, Deadline deadline) = 0;

  /// An exchange has failed half way, so that no later one could match those of the other ranks.
  [[nodiscard]] virtual bool is_out_of_step() const { return false; }

  /// The process is ending in good order.
  virtual void finalize() {}
};

/// Gives `use` the launcher that the `variables` name, for as long as it runs. Calls that
/// name the same one take turns.
void with_launcher(const Environment& variables, Deadline deadline,
                   const std::function<void(Launcher&)>& use);

/// Tells halyard-run that if this rank fails, that one failed first. Never blocks.
void blame(int rank);

/// This process has entered a job, or left one in good order. If it ends in between, its launcher
/// takes it for failed.
void report_join();
void report_leave();

/// Asks a launcher that speaks PMI to end all ranks, and itself with `status`. Never blocks.
void ask_for_abort(int status);

// The kinds of launcher.

std::unique_ptr<Launcher> connect_by_pmi(const Environment& variables, Deadline deadline);
std::unique_ptr<Launcher> connect_by_pmix();
std::unique_ptr<Launcher> meet_at_master(const Environment& variables, Deadline deadline);

/// Tells halyard-run whether this process is in a job. Never blocks.
void report_membership(bool is_in_job);

[[noreturn]] void give_up(const std::string& reason);

}  // namespace halyard::bootstrap
