#pragma once

#include <cstdint>
#include <halyard/core/timeout.hpp>
#include <optional>
#include <set>

#include "collective/call.hpp"
#include "collective/roster.hpp"

namespace halyard::collective {

class Sequencer;

/// Finds out why a collective stands still. Ranks whose calls differ may never exchange any data,
/// so one that has waited for a while sends its recent calls to the rank that it waits for. Under a
/// timeout it also follows who waits for whom, to the rank that is really late.
class Inquiry {
 public:
  /// Of all of a job's inquiries. The more calls stand still, the less often each one asks.
  struct Load {
    std::int64_t stalled_calls = 0;
    /// Counts the first questions of calls since a moment.
    messaging::Clock::time_point burst_start;
    unsigned burst = 0;
  };

  Inquiry(Job& job, const Roster& roster, Sequencer& sequencer, Load& load);

  /// The current call waits.
  void watch(Timeout timeout) {
    if (!timer_.timer_runs() || ((timeout.limited() || is_stalled_) && !is_current()))
      start_watching(timeout);
  }

  void note_stage_done() {
    if (is_stalled_) [[unlikely]]
      stop();
  }

  /// Data from `rank` shows that some earlier call differed. Finds out which.
  void ask_about_the_past(int rank);

  /// The best guess at the rank that holds the current call up. `kNobody` if it is not waiting.
  [[nodiscard]] int late_rank() const;

  void on_notice(const Notice& notice);

  /// Tells the ranks that are in touch, and that do not share this one's ring.
  void spread(const Failure& failure);

  void stop();

 private:
  /// Whether the sequencer is still where it was when this started to watch.
  [[nodiscard]] bool is_current() const;
  void start_watching(Timeout timeout);
  void set_stalled(bool is_stalled);
  bool may_ask_first_question();
  void on_timer();
  void ask(int rank);
  void on_question(const Notice& question);
  void on_answer(const Notice& answer);
  void send(int rank, Notice notice);

  Job& job_;
  const Roster& roster_;
  Sequencer& sequencer_;
  Load& load_;
  bool is_stalled_ = false;
  messaging::CallbackTimer timer_;
  Timeout timeout_;
  std::uint64_t moves_ = 0;
  /// A stopped rank must not be sent one question after another.
  std::set<int> unanswered_;
  int asked_last_ = kNobody;
  int hops_ = 0;
  int late_ = kNobody;
  int lost_track_ = kNobody;
  int differed_ = kNobody;
};

}  // namespace halyard::collective
