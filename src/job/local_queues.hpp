#pragma once

#include <memory>
#include <string>
#include <vector>

#include "job/wire_up.hpp"
#include "messaging/connection.hpp"
#include "transport/queue/link_set.hpp"

namespace halyard::job {

/// Makes a rank's connections to those ranks of its host that it has queues with.
class LocalQueues {
 public:
  /// `on_caller` gets the job's rank of a neighbour that has begun to write. Throws a system error.
  LocalQueues(messaging::Engine& engine, ucx::WorkerPool& ucx_workers,
              const std::vector<WireUp::Neighbour>& neighbours, int local_rank,
              SharedSegment segment, std::function<void(int)> on_caller);

  queues::LinkSet& links() { return *links_; }

  /// Returns a connection that is open. Throws a system error.
  messaging::Connection& connect(int local_rank);

  /// For after a neighbour's death. The ranks share one UCX queue for CUDA IPC, and one that was
  /// killed while it wrote there hides all later entries. `on_blocked` is called if that is so.
  void watch_for_blockage(std::function<void()> on_blocked);

 private:
  void look_for_blockage();
  void prepare_for_devices(ucx::WorkerPool& ucx_workers);

  messaging::Engine& engine_;
  const std::vector<WireUp::Neighbour>& neighbours_;
  std::shared_ptr<queues::LinkSet> links_;
  /// For CUDA IPC. Null if there is an obstacle.
  std::shared_ptr<ucx::Worker> ucx_worker_;
  std::string device_obstacle_;
  std::function<void()> on_blocked_;
  int blocked_looks_ = 0;
  CallbackTimer next_look_{[this] { look_for_blockage(); }};
};

}  // namespace halyard::job
