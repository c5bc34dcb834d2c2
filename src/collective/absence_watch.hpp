#pragma once

#include <set>

#include "collective/job_resources.hpp"

namespace halyard::collective {

class Sequencer;

/// Fails the collectives if a `ConcurrentCollective` waits for a rank that has dropped the
/// communicator. Such a rank tells nobody, so those that are awaited for long are asked.
class AbsenceWatch final : public Notices::Listener {
 public:
  AbsenceWatch(JobResources& resources, const job::Group& group, Sequencer& sequencer)
      : resources_{resources}, group_{group}, sequencer_{sequencer} {}

  /// Call when a concurrent collective has to wait.
  void watch() {
    if (!timer_.timer_runs()) start_timer();
  }
  void stop() { timer_.stop_timer(); }

  void on_notice(const Notice& notice, std::string_view body) override;

 private:
  void start_timer();
  void on_timer();

  JobResources& resources_;
  const job::Group& group_;
  Sequencer& sequencer_;
  CallbackTimer timer_{[this] { on_timer(); }};
  /// Ranks with a question outstanding. They get no other, so that none pile up at a stopped rank.
  std::set<int> unanswered_;
  std::set<int> absent_;
};

}  // namespace halyard::collective
