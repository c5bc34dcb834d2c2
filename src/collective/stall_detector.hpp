#pragma once

#include <cstdint>
#include <halyard/core/timeout.hpp>
#include <set>

#include "collective/job_resources.hpp"

namespace halyard::collective {

class Sequencer;

/// Finds out why a collective stands still. Ranks whose calls differ may never exchange any data,
/// so one that has waited for a while sends its recent calls to the rank that it waits for. Under a
/// timeout it also follows who waits for whom, to the rank that is really late. `Inquiry` only
/// words a timeout's text, from the reports of a few ranks; these questions can fail a call.
class StallDetector final : public Notices::Listener {
 public:
  StallDetector(JobResources& resources, const job::Group& group, Sequencer& sequencer);

  /// Call when the current call has to wait.
  void watch(Timeout timeout) {
    if (!timer_.timer_runs() || ((timeout.limited() || is_stalled_) && !is_current()))
      start_watching(timeout);
  }

  void note_call_done() {
    if (is_stalled_) [[unlikely]]
      stop();
  }

  /// Data from `rank` shows that some earlier call differed. Finds out which.
  void ask_about_the_past(int rank);
  /// The rank given to `ask_about_the_past`, or `kNobody`.
  [[nodiscard]] int differing_rank() const { return differed_; }

  /// The best guess at the rank that holds the current call up. `kNobody` if it is not waiting.
  [[nodiscard]] int late_rank() const;

  void on_notice(const Notice& notice, std::string_view body) override;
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
  void send(int rank, const Notice& notice) { resources_.notices.send(group_, rank, notice); }

  JobResources& resources_;
  const job::Group& group_;
  Sequencer& sequencer_;
  JobResources::StallLoad& load_;
  bool is_stalled_ = false;
  CallbackTimer timer_;
  Timeout timeout_;
  std::uint64_t moves_ = 0;
  /// Ranks with a question outstanding. They get no other, so that none pile up at a stopped rank.
  std::set<int> unanswered_;
  int asked_last_ = kNobody;
  int hops_ = 0;
  int late_ = kNobody;
  int lost_track_ = kNobody;
  int differed_ = kNobody;
};

}  // namespace halyard::collective
