#pragma once

#include <memory>
#include <utility>

#include "collective/inquiry.hpp"
#include "collective/notices.hpp"
#include "collective/on_node/spare_rings.hpp"
#include "collective/scratch.hpp"
#include "collective/trace_clock.hpp"
#include "job/job.hpp"
#include "job/wait_set.hpp"

namespace halyard::collective {

/// What a job's communicators share in this process, so that its cost does not grow with their
/// number. It lasts as long as any of them.
struct JobResources {
  /// The more calls stand still, the less often each one's stall detector asks.
  struct StallLoad {
    std::int64_t stalled_calls = 0;
    /// `burst` counts the stalled calls that have asked their first question since `burst_start`.
    Clock::time_point burst_start;
    unsigned burst = 0;
  };

  JobResources(std::shared_ptr<job::Job> its_job, std::unique_ptr<protocol::Mailbox> notice_mailbox)
      : job{std::move(its_job)}, notices{*job, std::move(notice_mailbox)} {}

  std::shared_ptr<job::Job> job;
  Notices notices;
  job::WaitSet waits{job->engine().loop(), job->control_block()};
  IdleMemory idle_memory{job->engine().poller()};
  ScratchPool scratch{idle_memory};
  StallLoad stall_load;
  SpareRings spare_rings;
  Reporter reporter{*job};
  Inquiry inquiry{*job, notices, reporter};
  TraceClock trace_clock{*job, notices};
  /// Delivers the messages of windows. Null until the first window is made.
  std::shared_ptr<Notices::JobListener> window_directory;
};

}  // namespace halyard::collective
