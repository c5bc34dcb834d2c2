#pragma once

#include <set>

#include "collective/notices.hpp"

namespace halyard::collective {

/// Keeps the trace's clock with that of rank 0, or an arrow between hosts might point backwards.
/// The first rank of each other host asks rank 0 for the time, and its neighbours copy its shift.
class TraceClock final : private Observer, private Notices::JobListener {
 public:
  /// It does nothing unless the worker traces.
  TraceClock(job::Job& job, Notices& notices);

 private:
  void on_beat() override;
  void on_end(const void* /*operation*/, const error_code& /*error*/) override {}
  void on_job_notice(int sender, Notice::Kind kind, std::string_view body) override;
  void on_notices_closed() override;
  void ask();
  void send(int rank, Notice::Kind kind, std::int64_t value);
  void on_time(std::int64_t theirs);

  job::Job& job_;
  Notices& notices_;
  trace::Recorder* recorder_ = job_.engine().recorder();
  /// The rank that this one asks, or `kNobody`.
  int source_ = kNobody;
  /// When the open question left, or zero.
  std::int64_t asked_at_ = 0;
  unsigned answers_ = 0;
  unsigned beats_ = 0;
  /// The neighbours that have this rank's shift, and get an answer when that changes.
  std::set<int> followers_;
};

}  // namespace halyard::collective
