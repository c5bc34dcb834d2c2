#pragma once

#include <sched.h>
#include <unistd.h>

#include <deque>
#include <set>
#include <span>
#include <vector>

#include "tools/run/output.hpp"
#include "tools/run/pmi_server.hpp"
#include "tools/run/supervisor.hpp"

namespace halyard::run {

/// The processes of a job: it starts them, passes on their output, signals them and reaps them.
/// Replacements take the numbers after the last rank's.
class Ranks {
 public:
  using Clock = std::chrono::steady_clock;

  Ranks(const Plan& plan, PmiServer& pmi) : plan_{plan}, pmi_{pmi} {}

  // Both throw if a process cannot be started.
  void start_all();
  void start_in_place_of(std::size_t rank) { start(ranks_[rank].place); }

  [[nodiscard]] std::size_t size() const { return ranks_.size(); }
  /// The status from `waitpid`, once the process has ended.
  [[nodiscard]] std::optional<int> ending(std::size_t rank) const { return ranks_[rank].ending; }
  [[nodiscard]] Clock::time_point last_output(std::size_t rank) const {
    return ranks_[rank].last_output;
  }
  /// When the output was last polled. Time limits use this, because a slow reader may block the
  /// supervisor, and hide what the ranks have written since.
  [[nodiscard]] Clock::time_point polled_at() const { return polled_at_; }

  /// Waits for output, a request or a signal, and for only a moment if the caller `has_deadline`.
  void wait_and_serve(bool has_deadline);
  /// Returns the ranks that have ended since the last call.
  std::vector<std::size_t> reap();

  /// Whether the output of a rank that has ended may still be on its way.
  [[nodiscard]] bool is_draining() const;
  void stop_draining() { drains_ = false; }

  void signal_all(int signal) const;
  /// Signals all processes but those of the `spared` ranks, and starts their time to obey.
  void ask_to_end(int signal, std::span<const std::size_t> spared);
  void kill_if_due(std::span<const std::size_t> spared);
  [[nodiscard]] bool awaits_kill() const { return kill_at_ && has_children_; }
  /// Kills what is left, and passes on the last output. False if some could not be written.
  bool finish();

  [[nodiscard]] std::string name_of(std::size_t rank) const;
  void say(const std::string& text);
  void say_about(std::size_t rank, const std::string& text);

 private:
  struct Rank {
    /// Its `PMI_RANK`.
    std::size_t place;
    pid_t process;
    Output output;
    Output errors;
    std::optional<int> ending{};
    Clock::time_point last_output{};
    Clock::time_point drains_until{};
  };

  void start(std::size_t place);
  [[nodiscard]] std::optional<Clock::duration> patience_with(std::size_t rank) const;
  [[nodiscard]] std::vector<pid_t> processes_of(std::span<const std::size_t> ranks) const;

  const Plan& plan_;
  PmiServer& pmi_;
  Sink output_{STDOUT_FILENO};
  Sink errors_{STDERR_FILENO};
  std::vector<cpu_set_t> processors_;
  std::deque<Rank> ranks_;
  Clock::time_point polled_at_;
  std::set<pid_t> asked_to_end_;
  std::optional<Clock::time_point> kill_at_;
  bool drains_ = true;
  bool wrote_ = false;
  bool has_children_ = false;
};

}  // namespace halyard::run
